{{- $name := include "drover.name" . -}}
{{- $labels := include "drover.labels" . | fromYaml -}}
{{- with .Values.monitoring }}
{{- if .podMonitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: {{ $name }}
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{- merge (dict) $labels .podMonitor.labels | toYaml | nindent 4 }}
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: drover
      app.kubernetes.io/instance: {{ quote $.Release.Name }}
  podMetricsEndpoints:
    - port: metrics
      interval: {{ .podMonitor.interval }}
      # Drover's `pod` and `endpoint` are an engine's.
      honorLabels: true
      relabelings:
        - action: replace
          sourceLabels: [__meta_kubernetes_pod_label_app_kubernetes_io_component]
          targetLabel: job
          replacement: drover-$1
{{- end }}
{{- if .alerts.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ $name }}
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{- merge (dict) $labels .alerts.labels | toYaml | nindent 4 }}
spec:
  groups:
    {{- range ($.Files.Get "monitoring/alerts.yaml" | fromYaml).groups }}
    {{- /* Each group is named as its Deployment's job, and would miss one that is switched off. */}}
    {{- if include "drover.components" (list $ (trimPrefix "drover-" .name)) }}
    {{- list . | toYaml | nindent 4 }}
    {{- end }}
    {{- end }}
{{- end }}
{{- if .dashboard.enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $name }}-dashboard
  namespace: {{ .dashboard.namespace | default $.Release.Namespace | quote }}
  labels: {{- merge (dict) $labels .dashboard.labels | toYaml | nindent 4 }}
data:
  drover.json: {{ $.Files.Get "monitoring/dashboard.json" | toJson }}
{{- end }}
{{- end }}
