{{- $policies := .Values.networkPolicies -}}
{{- range $namespace := $policies.namespaces }}
{{- range $suffix, $selector := $policies.podSelectors }}
{{- if $selector }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ include "drover.name" $ }}-{{ $suffix }}
  namespace: {{ quote $namespace }}
  labels: {{- include "drover.labels" $ | nindent 4 }}
spec:
  podSelector: {{- toYaml $selector | nindent 4 }}
  policyTypes: [Ingress]
  ingress:
    - from:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: {{ quote $.Release.Namespace }}}
          podSelector:
            matchLabels:
              app.kubernetes.io/name: drover
              app.kubernetes.io/instance: {{ quote $.Release.Name }}
        # The hosts of one replica talk on ports of their own choice.
        - podSelector:
            matchExpressions: [{key: leaderworkerset.sigs.k8s.io/name, operator: Exists}]
    {{- with $policies.allowFrom }}
    - from: {{- toYaml . | nindent 8 }}
      ports:
        {{- range $policies.enginePorts }}
        - {protocol: TCP, port: {{ . }}}
        {{- end }}
    {{- end }}
{{- end }}
{{- end }}
{{- end }}
