{{/* Short enough for the longest suffix. */}}
{{- define "drover.name" -}}
{{- $plain := contains "drover" .Release.Name | ternary .Release.Name (printf "%s-drover" .Release.Name) -}}
{{- .Values.fullnameOverride | default $plain | trunc 50 | trimSuffix "-" -}}
{{- end }}

{{- define "drover.image" -}}
{{- $image := .Values.image -}}
{{- if not $image.repository -}}
{{- fail "image.repository is empty: push the image that `./dev package` makes, and name it here" -}}
{{- else if $image.digest -}}
{{- printf "%s@%s" $image.repository $image.digest -}}
{{- else if and (not $image.tag) .Chart.Annotations.imageDigest -}}
{{- printf "%s:%s@%s" $image.repository .Chart.AppVersion .Chart.Annotations.imageDigest -}}
{{- else -}}
{{- printf "%s:%s" $image.repository ($image.tag | default .Chart.AppVersion) -}}
{{- end -}}
{{- end }}

{{- define "drover.labels" -}}
app.kubernetes.io/name: drover
app.kubernetes.io/instance: {{ .Release.Name | quote }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{/* Takes the root and "router", "controller" or "crds". */}}
{{- define "drover.selector" -}}
app.kubernetes.io/name: drover
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{/* Takes the root and "router" or "controller". Gives its components that are on, with commas. */}}
{{- define "drover.components" -}}
{{- $all := dict
      "router" (list "gateway" "picker")
      "controller" (list "pools" "models" "adapters" "actuation" "evaluation" "capacity" "console") -}}
{{- $switches := (first .).Values.components -}}
{{- $on := list -}}
{{- range get $all (last .) -}}
{{- if get $switches . }}{{ $on = append $on . }}{{ end -}}
{{- end -}}
{{- join "," $on -}}
{{- end }}

{{/* The controller's has the plain name, which examples/dual-pods-admission.yaml expects. */}}
{{- define "drover.account" -}}
{{- include "drover.name" (first .) }}{{ if eq (last .) "router" }}-router{{ end -}}
{{- end }}

{{- define "drover.gatewayUrl" -}}
{{- $gateway := .Values.gateway -}}
{{- if $gateway.url -}}
{{- $gateway.url -}}
{{- else if .Values.components.gateway -}}
{{- $scheme := empty $gateway.tlsSecret | ternary "http" "https" -}}
{{- printf "%s://%s.%s.svc:%d" $scheme (include "drover.name" .) .Release.Namespace (int $gateway.service.port) -}}
{{- end -}}
{{- end }}

{{/* Takes the root and the values of the router or the controller. */}}
{{- define "drover.podSettings" -}}
{{- $values := (first .).Values -}}
enableServiceLinks: false
securityContext: {{- toYaml $values.podSecurityContext | nindent 2 }}
{{- with $values.imagePullSecrets }}
imagePullSecrets: {{- toYaml . | nindent 2 }}
{{- end }}
nodeSelector: {{- merge (dict) (last .).nodeSelector (dict "kubernetes.io/os" "linux" "kubernetes.io/arch" "amd64") | toYaml | nindent 2 }}
{{- range $key, $value := pick (last .) "tolerations" "affinity" "priorityClassName" }}
{{- if $value }}
{{ dict $key $value | toYaml }}
{{- end }}
{{- end }}
{{- end }}

{{- define "drover.containerSettings" -}}
image: {{ include "drover.image" . | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
securityContext: {{- toYaml .Values.securityContext | nindent 2 }}
terminationMessagePolicy: FallbackToLogsOnError
{{- end }}
