{{/*
Everything that the other templates need, worked out once, as JSON:

  values           the values, without the keys that were left empty
  label, name      what `runs-on` says, and the name of the objects
  namespace        of the ScaleSet
  runnerNamespace  of its pods
  mode             containerMode.type in its usual spelling
  secret           the name of the GitHub Secret
  account          the service account that this chart creates, if any
  hooks            whether that account gets the kubernetes modes' Role
*/}}
{{- define "set.read" -}}
{{- $values := toJson .Values | fromJson -}}
{{- include "set.dropNulls" $values -}}
{{- $label := $values.runnerScaleSetName | default "" | trim | default .Release.Name -}}
{{- $namespace := $values.namespaceOverride | default "" | trim | default .Release.Namespace -}}
{{- $runnerNamespace := $values.runnerNamespace | default "" | trim | default $namespace -}}
{{- $mode := dig "containerMode" "type" "" $values | trim | lower | replace "k8s" "kubernetes" -}}
{{- if eq $mode "none" }}{{ $mode = "" }}{{ end -}}

{{- $pod := dig "template" "spec" dict $values -}}
{{- $needsAccount := not (or $pod.serviceAccountName $pod.serviceAccount) -}}
{{- $hooks := and $needsAccount (hasPrefix "kubernetes" $mode) -}}
{{- $hasAccount := or $hooks (and $needsAccount (dig "resourceMeta" "noPermissionServiceAccount" nil $values)) -}}
{{- /* Installs may share a runner namespace, so the name there says whose it is. */ -}}
{{- $accountSuffix := printf "-runner%s" (ternary "" (print "." $namespace) (eq $namespace $runnerNamespace)) -}}

{{- $objects := list -}}
{{- if kindIs "map" $values.githubConfigSecret -}}
  {{- $objects = append $objects (dict "apiVersion" "v1" "kind" "Secret" "namespace" $namespace "suffix" "-github") -}}
{{- end -}}
{{- if $hasAccount -}}
  {{- $objects = append $objects (dict "apiVersion" "v1" "kind" "ServiceAccount" "namespace" $runnerNamespace "suffix" $accountSuffix) -}}
{{- end -}}
{{- $name := include "set.name" (dict "root" . "values" $values "label" $label "namespace" $namespace "objects" $objects) -}}

{{- $secret := printf "%s-github" $name -}}
{{- if kindIs "string" $values.githubConfigSecret -}}
  {{- $secret = trim $values.githubConfigSecret -}}
{{- end -}}
{{- $account := "" -}}
{{- if $hasAccount }}{{ $account = print $name $accountSuffix }}{{ end -}}

{{- $set := dict "values" $values "label" $label "name" $name "mode" $mode "secret" $secret -}}
{{- $_ := merge $set (dict "namespace" $namespace "runnerNamespace" $runnerNamespace) -}}
{{- $_ := merge $set (dict "account" $account "hooks" $hooks "release" .Release.Name) -}}
{{- toJson $set -}}
{{- end }}

{{/* In YAML, a key with nothing after it is null. */}}
{{- define "set.dropNulls" -}}
{{- $parent := . -}}
{{- range $key, $value := $parent -}}
  {{- if kindIs "invalid" $value -}}
    {{- if kindIs "map" $parent }}{{ $_ := unset $parent $key }}{{ end -}}
  {{- else if or (kindIs "map" $value) (kindIs "slice" $value) -}}
    {{- include "set.dropNulls" $value -}}
  {{- end -}}
{{- end -}}
{{- end }}

{{/* Helm reads every number as a float, which would print 12345678 as 1.2345678e+07. */}}
{{- define "set.text" -}}
{{- if kindIs "float64" . }}{{ int64 . }}{{ else }}{{ . }}{{ end -}}
{{- end }}

{{/* A list of maps as one map of strings, in JSON. Later maps win. */}}
{{- define "set.texts" -}}
{{- $texts := dict -}}
{{- range $map := . -}}
  {{- range $key, $value := $map }}{{ $_ := set $texts $key (include "set.text" $value) }}{{ end -}}
{{- end -}}
{{- toJson $texts -}}
{{- end }}

{{/* An object's metadata. Takes set, name, namespace, its key in resourceMeta, and annotations. */}}
{{- define "set.metadata" -}}
{{- $values := .set.values -}}
{{- $own := dig "resourceMeta" .key dict $values -}}
{{- $usual := dict "app.kubernetes.io/name" "startline-scale-set" "app.kubernetes.io/instance" .set.release -}}
name: {{ .name | quote }}
namespace: {{ .namespace | quote }}
labels:
  {{- include "set.texts" (list $usual $values.labels $own.labels) | fromJson | toYaml | nindent 2 }}
{{- with include "set.texts" (list $values.annotations .annotations $own.annotations) | fromJson }}
annotations:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}
