{{/*
The name of the release's objects. It is the label's, unless another release has that: two
organizations may each have a set `small`. A release keeps the name that it has.

Takes root, values, label, namespace, and objects: an apiVersion, kind, namespace and suffix for
each object beside the ScaleSet. `helm template` sees no cluster, and finds every name free.
*/}}
{{- define "set.name" -}}
{{- $release := .root.Release -}}
{{- $usual := include "set.validName" .label | default $release.Name -}}
{{- $other := printf "%s-%s%s" $usual $release.Name (ternary "" (print "." $release.Namespace) (eq .namespace $release.Namespace)) -}}
{{- $name := $usual -}}
{{- if .values.fullnameOverride | default "" | trim -}}
  {{- $name = include "set.validName" .values.fullnameOverride -}}
  {{- if not $name }}{{ fail "fullnameOverride needs a letter from a to z, or a digit" }}{{ end -}}
{{- else if .root.Capabilities.APIVersions.Has "startline.dev/v1alpha1" -}}
  {{- $ours := printf "%s/%s" $release.Namespace $release.Name -}}
  {{- $set := lookup "startline.dev/v1alpha1" "ScaleSet" .namespace $usual -}}
  {{- if ne (include "set.owner" $set) $ours -}}
    {{- $owners := list (include "set.owner" $set) -}}
    {{- range .objects -}}
      {{- $owners = append $owners (include "set.owner" (lookup .apiVersion .kind .namespace (print $usual .suffix))) -}}
    {{- end -}}
    {{- /* A hand-written set for the same URL is left to `--take-ownership`. */ -}}
    {{- $url := .values.githubConfigUrl | default "" -}}
    {{- $servesOthers := ne (dig "spec" "githubConfigUrl" $url $set | trim | lower | trimSuffix "/") (trim $url | lower | trimSuffix "/") -}}
    {{- $hasOther := eq (include "set.owner" (lookup "startline.dev/v1alpha1" "ScaleSet" .namespace $other)) $ours -}}
    {{- if or $hasOther $servesOthers (without $owners "" $ours) }}{{ $name = $other }}{{ end -}}
  {{- end -}}
{{- end -}}
{{- $name -}}
{{- end }}

{{- define "set.validName" -}}
{{- regexReplaceAll "[^a-z0-9.-]+" (lower .) "-" | trimAll "-." -}}
{{- end }}

{{/* The release that an object belongs to, as namespace/name, or nothing. */}}
{{- define "set.owner" -}}
{{- $annotations := dig "metadata" "annotations" dict . -}}
{{- with get $annotations "meta.helm.sh/release-name" -}}
  {{- get $annotations "meta.helm.sh/release-namespace" }}/{{ . -}}
{{- end -}}
{{- end }}
