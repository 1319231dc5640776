{{- /*
A job decides, since it sees the cluster even when `helm template` or Argo CD renders the chart.
The CRDs are no part of the release, so nothing that Helm does can delete them.
*/ -}}
{{- define "drover.hook" -}}
name: {{ include "drover.name" (first .) }}-crds
labels: {{- include "drover.labels" (first .) | nindent 2 }}
annotations:
  helm.sh/hook: pre-install,pre-upgrade
  helm.sh/hook-weight: {{ last . | quote }}
  helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
{{- end }}

{{- if .Values.crds.install }}
{{- $name := printf "%s-crds" (include "drover.name" .) }}
apiVersion: v1
kind: ServiceAccount
metadata:
  namespace: {{ .Release.Namespace | quote }}
  {{- include "drover.hook" (list . 0) | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {{- include "drover.hook" (list . 0) | nindent 2 }}
rules:
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    verbs: [get, create, patch]
    resourceNames:
      - backendruntimes.inference.llmaz.io
      - inferencemodelrewrites.inference.networking.x-k8s.io
      - inferencemodelrewrites.llm-d.ai
      - inferenceobjectives.inference.networking.x-k8s.io
      - inferenceobjectives.llm-d.ai
      - inferencepools.inference.networking.k8s.io
      - inferenceserverconfigs.fma.llm-d.ai
      - launcherconfigs.fma.llm-d.ai
      - launcherpopulationpolicies.fma.llm-d.ai
      - lmevaljobs.trustyai.opendatahub.io
      - modeladapters.model.aibrix.ai
      - openmodels.llmaz.io
      - playgrounds.inference.llmaz.io
      - qualitygates.drover.dev
      - services.inference.llmaz.io
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {{- include "drover.hook" (list . 1) | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}, namespace: {{ .Release.Namespace | quote }}}
---
apiVersion: batch/v1
kind: Job
metadata:
  namespace: {{ .Release.Namespace | quote }}
  {{- include "drover.hook" (list . 2) | nindent 2 }}
spec:
  backoffLimit: 3
  activeDeadlineSeconds: 600
  template:
    metadata:
      labels:
        {{- include "drover.selector" (list . "crds") | nindent 8 }}
        sidecar.istio.io/inject: "false" # It would keep the job from ending.
    spec:
      serviceAccountName: {{ $name }}
      restartPolicy: Never
      {{- include "drover.podSettings" (list . .Values.controller) | nindent 6 }}
      containers:
        - name: drover
          {{- include "drover.containerSettings" . | nindent 10 }}
          command: [drover, crds, --install]
          {{- with .Values.crds.skipGroups }}
          args: ["--skip-groups={{ join "," . }}"]
          {{- end }}
          resources: {{- toYaml .Values.controller.resources | nindent 12 }}
{{- end }}
