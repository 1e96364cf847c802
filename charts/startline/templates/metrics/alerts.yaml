{{- if .Values.metrics.alerts.enabled -}}
{{- $namespace := .Release.Namespace -}}
{{- $settings := .Values.metrics.alerts -}}
{{- $file := .Files.Get "files/alerts.yaml" | replace `namespace=~".*"` (printf "namespace=%q" $namespace) | fromYaml -}}

{{- $names := list -}}
{{- $rules := list -}}
{{- range (first $file.groups).rules -}}
  {{- $names = append $names .alert -}}
  {{- $_ := set .labels "namespace" $namespace -}}
  {{- if not (has .alert $settings.without) }}{{ $rules = append $rules . }}{{ end -}}
{{- end -}}
{{- range $settings.without -}}
  {{- if not (has . $names) -}}
    {{- fail (printf "metrics.alerts.without: %q is none of %s" . (join ", " $names)) -}}
  {{- end -}}
{{- end -}}

apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "startline.metadataWith" (dict "root" . "component" "alerts" "labels" $settings.labels) | nindent 2 }}
spec:
  groups:
    - name: startline
      rules:
        {{- toYaml $rules | nindent 8 }}
{{- end }}
