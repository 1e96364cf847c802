{{/* The pod template, with this chart's labels and service account, in JSON. */}}
{{- define "set.podTemplate" -}}
{{- $template := .values.template | default dict -}}
{{- $ofSet := dig "resourceMeta" "ephemeralRunnerSet" dict .values -}}
{{- $own := dig "resourceMeta" "ephemeralRunner" dict .values -}}

{{- $labels := include "set.inheritedLabels" . | fromJson -}}
{{- range include "set.trackingLabels" . | fromJsonArray }}{{ $_ := unset $labels . }}{{ end -}}

{{- $metadata := $template.metadata | default dict -}}
{{- range $field, $maps := dict "labels" (list $labels $own.labels) "annotations" (list $ofSet.annotations $own.annotations) -}}
  {{- with include "set.texts" $maps | fromJson -}}
    {{- $_ := set $metadata $field (mergeOverwrite . (get $metadata $field | default dict)) -}}
    {{- $_ := set $template "metadata" $metadata -}}
  {{- end -}}
{{- end -}}

{{- /* As in ARC, a mode puts the runner first. */ -}}
{{- if and .mode (dig "spec" "containers" list $template) (not (include "set.runnerWaitsFor" .)) -}}
  {{- $runner := list -}}
  {{- $others := list -}}
  {{- range $template.spec.containers -}}
    {{- if eq (toString .name) "runner" }}{{ $runner = append $runner . }}{{ else }}{{ $others = append $others . }}{{ end -}}
  {{- end -}}
  {{- $_ := set $template.spec "containers" (concat $runner $others) -}}
{{- end -}}

{{- with .account -}}
  {{- $_ := set $template "spec" (set ($template.spec | default dict) "serviceAccountName" .) -}}
{{- end -}}
{{- toJson $template -}}
{{- end }}

{{/* The labels that ARC hands down from the set to its pods, in JSON. */}}
{{- define "set.inheritedLabels" -}}
{{- $meta := .values.resourceMeta | default dict -}}
{{- include "set.texts" (list (dig "ephemeralRunnerSet" "labels" dict $meta) .values.labels (dig "autoscalingRunnerSet" "labels" dict $meta)) -}}
{{- end }}

{{/* Those of them by which a GitOps tool would take a pod for its own, and prune it. */}}
{{- define "set.trackingLabels" -}}
{{- $keys := list -}}
{{- range $key, $_ := include "set.inheritedLabels" . | fromJson -}}
  {{- if regexMatch "^app\\.kubernetes\\.io/(instance|managed-by)$|(argoproj\\.io|fluxcd\\.io|helm\\.sh|k14s\\.io|applyset\\.kubernetes\\.io)/" $key -}}
    {{- $keys = append $keys $key -}}
  {{- end -}}
{{- end -}}
{{- toJson $keys -}}
{{- end }}

{{/* A container before the runner whose postStart hook holds the runner back, as a mesh's does. */}}
{{- define "set.runnerWaitsFor" -}}
{{- $before := "" -}}
{{- range dig "template" "spec" "containers" list .values -}}
  {{- if eq (toString .name) "runner" }}{{ $before }}{{ end -}}
  {{- if dig "lifecycle" "postStart" "" . }}{{ $before = .name }}{{ end -}}
{{- end -}}
{{- end }}
