{{- if .Values.metrics.dashboard.enabled -}}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "startline.metadataWith" (dict "root" . "component" "dashboard" "labels" .Values.metrics.dashboard.labels) | nindent 2 }}
data:
  startline.json: |
    {{- .Files.Get "files/dashboard.json" | trim | nindent 4 }}
{{- end }}
