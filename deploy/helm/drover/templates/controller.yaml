{{- if include "drover.components" (list . "controller") -}}
{{- $on := .Values.components -}}
{{- $name := include "drover.name" . -}}
{{- $args := list (printf "--image=%s" (include "drover.image" .)) -}}
{{- $ports := dict -}}
{{- $files := dict -}}
{{- with include "drover.gatewayUrl" . -}}
{{- $args = append $args (printf "--gateway-url=%s" .) -}}
{{- end -}}

{{- if $on.models -}}
{{- /* The kubelet creates the cache's folder for root, and the image's user is another. */ -}}
{{- $args = concat $args (list
      "--model-cache-dir" .Values.models.cacheDir
      (printf "--model-cache-size=%s" .Values.models.cacheSize)
      "--model-cache-user=0") -}}
{{- end -}}

{{- if $on.evaluation -}}
{{- with .Values.evaluation -}}
{{- if .image }}{{ $args = append $args (printf "--evaluation-image=%s" .image) }}{{ end -}}
{{- if .allowOnline }}{{ $args = append $args "--evaluation-allow-online" }}{{ end -}}
{{- if .allowCode }}{{ $args = append $args "--evaluation-allow-code" }}{{ end -}}
{{- end -}}
{{- end -}}

{{- with .Values.capacity -}}
{{- if and .catalog .catalogConfigMap -}}
{{- fail "give capacity.catalog or capacity.catalogConfigMap, not both" -}}
{{- end -}}
{{- if and $on.capacity (or .catalog .catalogConfigMap) -}}
{{- $map := .catalogConfigMap | default (printf "%s-catalog" $name) -}}
{{- $_ := set $files "catalog" (dict "configMap" (dict "name" $map)) -}}
{{- $args = append $args "--catalog=/etc/drover/catalog/catalog.json" -}}
{{- end -}}
{{- end -}}

{{- if and $on.console .Values.console.tokenSecret -}}
{{- $_ := set $ports "admin" 8090 -}}
{{- $_ := set $files "admin" (dict "secret" (dict "secretName" .Values.console.tokenSecret)) -}}
{{- $args = concat $args (list "--admin-listen=:8090" "--admin-token-file=/etc/drover/admin/token") -}}
{{- end -}}

{{- include "drover.deployment" (dict "root" . "role" "controller" "args" $args "ports" $ports "files" $files "grace" 30) }}
{{- if and $on.capacity .Values.capacity.catalog }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $name }}-catalog
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "drover.labels" . | nindent 4 }}
data:
  catalog.json: {{ toJson .Values.capacity.catalog }}
{{- end }}
{{- if $ports.admin }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}-console
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "drover.labels" . | nindent 4 }}
spec:
  selector: {{- include "drover.selector" (list . "controller") | nindent 4 }}
  sessionAffinity: ClientIP
  ports:
    - {name: http, port: 8090, targetPort: admin}
{{- end }}
{{- end }}
