{{/* The pod template, with this chart's labels and service account, in JSON. */}}
{{- define "set.podTemplate" -}}
{{- $template := .values.template | default dict -}}
{{- $own := dig "resourceMeta" "ephemeralRunner" dict .values -}}

{{- $labels := dict -}}
{{- range $key, $value := .values.labels -}}
  {{- /* A GitOps tool would take a pod with its tracking label for its own, and prune it. */ -}}
  {{- if not (regexMatch "^app\\.kubernetes\\.io/(instance|managed-by)$|(argoproj\\.io|fluxcd\\.io|helm\\.sh|k14s\\.io|applyset\\.kubernetes\\.io)/" $key) -}}
    {{- $_ := set $labels $key $value -}}
  {{- end -}}
{{- end -}}

{{- $metadata := $template.metadata | default dict -}}
{{- range $field, $maps := dict "labels" (list $labels $own.labels) "annotations" (list $own.annotations) -}}
  {{- with include "set.texts" $maps | fromJson -}}
    {{- $_ := set $metadata $field (mergeOverwrite . (get $metadata $field | default dict)) -}}
    {{- $_ := set $template "metadata" $metadata -}}
  {{- end -}}
{{- end -}}

{{- with .account -}}
  {{- $_ := set $template "spec" (set ($template.spec | default dict) "serviceAccountName" .) -}}
{{- end -}}
{{- toJson $template -}}
{{- end }}
