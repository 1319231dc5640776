{{- /*
Each file of rights/ has the rules of one component: `cluster` for all namespaces, and `home` for
the release's. `drover up` and the tests read the same files.
*/ -}}
{{- $root := . -}}
{{- range $role := list "router" "controller" }}
{{- $components := include "drover.components" (list $root $role) }}
{{- if $components }}
{{- $account := include "drover.account" (list $root $role) }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $account }}
  namespace: {{ $root.Release.Namespace | quote }}
  labels: {{- include "drover.labels" $root | nindent 4 }}
{{- range $part := eq $role "router" | ternary (list "router") (splitList "," $components) }}
{{- $rights := $root.Files.Get (printf "rights/%s.yaml" $part) | fromYaml }}
{{- $home := $rights.home }}
{{- if and (eq $part "router") $root.Values.components.gateway $root.Values.gateway.apiKeysSecret }}
{{- $home = append $home (dict
      "apiGroups" (list "") "resources" (list "secrets") "verbs" (list "get")
      "resourceNames" (list $root.Values.gateway.apiKeysSecret)) }}
{{- end }}
{{- $name := printf "%s-%s" (include "drover.name" $root) $part }}
{{- range $kind, $rules := dict "ClusterRole" $rights.cluster "Role" $home }}
{{- $metadata := dict "name" $name "labels" (include "drover.labels" $root | fromYaml) }}
{{- if eq $kind "Role" }}{{ $_ := set $metadata "namespace" $root.Release.Namespace }}{{ end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata: {{- toYaml $metadata | nindent 2 }}
rules: {{- toYaml $rules | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata: {{- toYaml $metadata | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ $account }}, namespace: {{ $root.Release.Namespace | quote }}}
{{- end }}
{{- end }}
{{- end }}
{{- end }}
