{{/*
A Deployment and its disruption budget. Takes `root`, `role`, `args`, `ports` by name, `files` as
volumes by name, which are mounted under /etc/drover, and `grace` in seconds.
*/}}
{{- define "drover.deployment" -}}
{{- $root := .root -}}
{{- $who := list $root .role -}}
{{- $own := get $root.Values .role -}}
{{- $name := printf "%s-%s" (include "drover.name" $root) .role -}}
{{- $selector := include "drover.selector" $who | fromYaml -}}
{{- $args := list
      (printf "--components=%s" (include "drover.components" $who))
      (printf "--namespace=%s" $root.Release.Namespace)
      (printf "--log-level=%s" $root.Values.logLevel) -}}
{{- $volumes := $own.volumes -}}
{{- $mounts := $own.volumeMounts -}}
{{- range $volume, $source := .files -}}
{{- $volumes = append $volumes (merge (dict "name" $volume) $source) -}}
{{- $mounts = append $mounts (dict "name" $volume "mountPath" (printf "/etc/drover/%s" $volume) "readOnly" true) -}}
{{- end -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
  namespace: {{ $root.Release.Namespace | quote }}
  labels: {{- include "drover.labels" $root | nindent 4 }}
spec:
  {{- if not (kindIs "invalid" $own.replicas) }}
  replicas: {{ $own.replicas }}
  {{- end }}
  strategy:
    type: RollingUpdate
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels: {{- toYaml $selector | nindent 6 }}
  template:
    metadata:
      labels: {{- merge (dict) $selector $own.podLabels | toYaml | nindent 8 }}
      {{- with $own.podAnnotations }}
      annotations: {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ include "drover.account" $who }}
      terminationGracePeriodSeconds: {{ .grace }}
      {{- include "drover.podSettings" (list $root $own) | nindent 6 }}
      topologySpreadConstraints:
        {{- with $own.topologySpreadConstraints }}
        {{- toYaml . | nindent 8 }}
        {{- else }}
        {{- range list "kubernetes.io/hostname" "topology.kubernetes.io/zone" }}
        - topologyKey: {{ . }}
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- toYaml $selector | nindent 14 }}
          matchLabelKeys: [pod-template-hash]
        {{- end }}
        {{- end }}
      containers:
        - name: drover
          {{- include "drover.containerSettings" $root | nindent 10 }}
          command: [drover, run]
          args: {{- concat $args .args $own.extraArgs | toYaml | nindent 12 }}
          env:
            - name: POD_IP
              valueFrom: {fieldRef: {fieldPath: status.podIP}}
            {{- with $own.env }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          ports:
            - {name: metrics, containerPort: 9090}
            {{- range $port, $number := .ports }}
            - {name: {{ $port }}, containerPort: {{ $number }}}
            {{- end }}
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 2
            timeoutSeconds: 5
          # A restart cuts every stream, so only a minute of silence causes one.
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          resources: {{- toYaml $own.resources | nindent 12 }}
          {{- with $mounts }}
          volumeMounts: {{- toYaml . | nindent 12 }}
          {{- end }}
      {{- with $volumes }}
      volumes: {{- toYaml . | nindent 8 }}
      {{- end }}
{{- if $own.disruptionBudget.enabled }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ $name }}
  namespace: {{ $root.Release.Namespace | quote }}
  labels: {{- include "drover.labels" $root | nindent 4 }}
spec:
  maxUnavailable: {{ toJson $own.disruptionBudget.maxUnavailable }}
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- toYaml $selector | nindent 6 }}
{{- end }}
{{- end }}
