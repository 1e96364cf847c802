{{- $set := include "set.read" . | fromJson -}}
{{- $values := $set.values -}}
{{- include "set.check" $set -}}

{{- $spec := pick $values "additionalGithubConfigSecrets" "minRunners" "maxRunners" "schedules" "priority" "suspend" "waitForNetwork" "retry" "hardened" "allowHttp" -}}
{{- range list "githubApiUrl" "runnerGroup" "scaleDownDelay" "overflow" "headroom" "sizes" "caches" "repositories" "proxy" "githubServerTLS" -}}
  {{- if get $values . }}{{ $_ := set $spec . (get $values .) }}{{ end -}}
{{- end -}}
{{- $_ := set $spec "githubConfigUrl" (trim $values.githubConfigUrl) -}}
{{- $_ := set $spec "githubConfigSecret" $set.secret -}}
{{- $_ := set $spec "labels" (prepend ($values.scaleSetLabels | default list) $set.label | uniq) -}}
{{- if hasKey $values "githubScaleSet" -}}
  {{- $_ := set $spec "githubScaleSet" (dict "name" ($values.githubScaleSet.name | default "" | trim | default $set.label)) -}}
{{- end -}}
{{- if $set.mode -}}
  {{- $mode := dict "type" $set.mode -}}
  {{- range $key, $value := pick $values.containerMode "dind" "kubernetesModeWorkVolumeClaim" -}}
    {{- if $value }}{{ $_ := set $mode $key $value }}{{ end -}}
  {{- end -}}
  {{- $_ := set $spec "containerMode" $mode -}}
{{- end -}}
{{- with include "set.podTemplate" $set | fromJson }}{{ $_ := set $spec "template" . }}{{ end -}}

apiVersion: startline.dev/v1alpha1
kind: ScaleSet
metadata:
  {{- include "set.metadata" (dict "set" $set "name" $set.name "namespace" $set.namespace "key" "autoscalingRunnerSet") | nindent 2 }}
spec:
  {{- toYaml $spec | nindent 2 }}
