{{/* startline.metadata with more `labels`: those by which Prometheus or Grafana finds the object. */}}
{{- define "startline.metadataWith" -}}
{{- $metadata := include "startline.metadata" . | fromYaml -}}
{{- $_ := mergeOverwrite $metadata.labels (.labels | default dict) -}}
{{- toYaml $metadata -}}
{{- end }}
