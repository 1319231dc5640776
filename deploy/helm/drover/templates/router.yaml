{{- if include "drover.components" (list . "router") -}}
{{- $router := .Values.router -}}
{{- $args := list
      "--without-pools"
      (printf "--drain-delay=%ds" (int $router.drainDelaySeconds))
      (printf "--drain-timeout=%ds" (int $router.drainTimeoutSeconds)) -}}
{{- $ports := dict -}}
{{- $files := dict -}}
{{- /* An empty list would leave the default, so it becomes a name that no namespace can have. */ -}}
{{- $args = append $args (printf "--bare-names=%s" (join "," .Values.gateway.bareNames | default "_")) -}}

{{- if .Values.components.gateway -}}
{{- $_ := set $ports "gateway" 8080 -}}
{{- with .Values.gateway.apiKeysSecret -}}
{{- $args = append $args (printf "--api-keys-secret=%s" .) -}}
{{- end -}}
{{- with .Values.gateway.tlsSecret -}}
{{- $_ := set $files "gateway-tls" (dict "secret" (dict "secretName" .)) -}}
{{- $args = concat $args (list "--tls-cert=/etc/drover/gateway-tls/tls.crt" "--tls-key=/etc/drover/gateway-tls/tls.key") -}}
{{- end -}}
{{- end -}}

{{- if .Values.components.picker -}}
{{- $_ := set $ports "picker" 9002 -}}
{{- with .Values.picker.tlsSecret -}}
{{- $_ := set $files "picker-tls" (dict "secret" (dict "secretName" .)) -}}
{{- $args = append $args "--cert-path=/etc/drover/picker-tls" -}}
{{- end -}}
{{- end -}}

{{- $grace := add $router.drainDelaySeconds $router.drainTimeoutSeconds 10 -}}
{{- include "drover.deployment" (dict "root" . "role" "router" "args" $args "ports" $ports "files" $files "grace" $grace) }}
{{- end }}
