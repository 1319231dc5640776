{{- $gateway := .Values.gateway -}}
{{- $name := include "drover.name" . -}}
{{- $timeout := int $gateway.timeoutSeconds -}}
{{- if .Values.components.gateway }}
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "drover.labels" . | nindent 4 }}
  {{- $usual := dict }}
  {{- if $gateway.tlsSecret }}
  {{- $_ := set $usual "projectcontour.io/upstream-protocol.tls" "https" }}
  {{- end }}
  {{- with mergeOverwrite $usual ($gateway.service.annotations | default dict) }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  type: {{ $gateway.service.type }}
  selector: {{- include "drover.selector" (list . "router") | nindent 4 }}
  ports:
    {{- $scheme := empty $gateway.tlsSecret | ternary "http" "https" }}
    - {name: {{ $scheme }}, appProtocol: {{ $scheme }}, port: {{ $gateway.service.port }}, targetPort: gateway}
{{- else if or $gateway.ingress.enabled $gateway.httpRoute.enabled }}
{{- fail "an Ingress or an HTTPRoute needs components.gateway" }}
{{- end }}

{{- with $gateway.ingress }}
{{- if .enabled }}
{{- /* Ingress has no timeouts of its own, so each controller is told in its own words. */}}
{{- $usual := dict
      "nginx.ingress.kubernetes.io/proxy-read-timeout" (toString $timeout)
      "nginx.ingress.kubernetes.io/proxy-send-timeout" (toString $timeout)
      "nginx.ingress.kubernetes.io/proxy-buffering" "off"
      "nginx.ingress.kubernetes.io/proxy-body-size" "64m"
      "nginx.ingress.kubernetes.io/backend-protocol" (empty $gateway.tlsSecret | ternary "HTTP" "HTTPS")
      "nginx.org/proxy-read-timeout" (printf "%ds" $timeout)
      "nginx.org/proxy-buffering" "False"
      "nginx.org/client-max-body-size" "64m"
      "haproxy.org/timeout-server" (printf "%ds" $timeout)
      "haproxy.router.openshift.io/timeout" (printf "%ds" $timeout)
      "projectcontour.io/response-timeout" (printf "%ds" $timeout) }}
{{- if $gateway.tlsSecret }}
{{- /* Contour reads this from the Service. */}}
{{- $usual = merge $usual (dict
      "nginx.org/ssl-services" $name
      "haproxy.org/server-ssl" "true"
      "route.openshift.io/termination" "reencrypt") }}
{{- end }}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: {{ $name }}
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{- include "drover.labels" $ | nindent 4 }}
  annotations: {{- mergeOverwrite $usual .annotations | toYaml | nindent 4 }}
spec:
  {{- with .className }}
  ingressClassName: {{ quote . }}
  {{- end }}
  {{- with .tls }}
  tls: {{- toYaml . | nindent 4 }}
  {{- end }}
  rules:
    {{- range .hosts | default (list "") }}
    - http:
        paths:
          - path: /
            pathType: Prefix
            backend:
              service: {name: {{ $name }}, port: {number: {{ $gateway.service.port }}}}
      {{- with . }}
      host: {{ quote . }}
      {{- end }}
    {{- end }}
{{- end }}
{{- end }}

{{- with $gateway.httpRoute }}
{{- if .enabled }}
{{- if not .parentRefs }}{{ fail "gateway.httpRoute.parentRefs must name a Gateway" }}{{ end }}
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata:
  name: {{ $name }}
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{- include "drover.labels" $ | nindent 4 }}
  {{- with .annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  parentRefs: {{- toYaml .parentRefs | nindent 4 }}
  {{- with .hostnames }}
  hostnames: {{- toYaml . | nindent 4 }}
  {{- end }}
  rules:
    - matches:
        - path: {type: PathPrefix, value: /}
      backendRefs:
        - {name: {{ $name }}, port: {{ $gateway.service.port }}}
      timeouts: {request: {{ $timeout }}s, backendRequest: {{ $timeout }}s}
{{- end }}
{{- end }}
