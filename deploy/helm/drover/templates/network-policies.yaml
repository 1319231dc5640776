{{- $policies := .Values.networkPolicies -}}
{{- $inSet := dict "key" "leaderworkerset.sigs.k8s.io/name" "operator" "Exists" -}}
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
    {{- with $policies.allowFrom }}
    - from: {{- toYaml . | nindent 8 }}
      ports:
        {{- range $policies.enginePorts }}
        - {protocol: TCP, port: {{ . }}}
        {{- end }}
    {{- end }}
---
# The hosts of one replica talk on ports of their own choice. A policy closes every pod that it
# selects, so this one selects only among the pods of the one above.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ include "drover.name" $ }}-{{ $suffix }}.multi-host
  namespace: {{ quote $namespace }}
  labels: {{- include "drover.labels" $ | nindent 4 }}
spec:
  {{- $terms := append ($selector.matchExpressions | default list) $inSet }}
  podSelector: {{- set (deepCopy $selector) "matchExpressions" $terms | toYaml | nindent 4 }}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchExpressions: [{{ toJson $inSet }}]
{{- end }}
{{- end }}
{{- end }}
