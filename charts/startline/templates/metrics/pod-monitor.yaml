{{- $agent := dict "root" . "component" "agent" -}}
{{- with .Values.metrics.podMonitor }}
{{- if .enabled -}}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  {{- include "startline.metadataWith" (set $agent "labels" .labels) | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "startline.selector" $agent | nindent 6 }}
  podMetricsEndpoints:
    - port: http
      path: /metrics
      interval: {{ .interval }}
{{- end }}
{{- end }}
