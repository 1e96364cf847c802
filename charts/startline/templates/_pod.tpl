{{/* What all of Startline's own pods share. */}}

{{- define "startline.podMetadata" -}}
labels:
  {{- merge (include "startline.labels" . | fromYaml) .root.Values.podLabels | toYaml | nindent 2 }}
{{- with dig (.settings | default .component) "podAnnotations" nil .root.Values.AsMap }}
annotations:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}

{{- define "startline.podSpec" -}}
{{- $values := .root.Values -}}
serviceAccountName: startline-{{ .component }}
# Service links would add STARTLINE_* variables of their own.
enableServiceLinks: false
{{- with merge (deepCopy (.podSecurityContext | default dict)) ($values.podSecurityContext | default dict) }}
securityContext:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- range $key := list "imagePullSecrets" "priorityClassName" "nodeSelector" "tolerations" "topologySpreadConstraints" "affinity" }}
{{- with get $values $key }}
{{ dict $key . | toYaml }}
{{- end }}
{{- end }}
{{- if not $values.affinity }}
affinity:
  podAntiAffinity:
    preferredDuringSchedulingIgnoredDuringExecution:
      - weight: 100
        podAffinityTerm:
          topologyKey: kubernetes.io/hostname
          labelSelector:
            matchLabels:
              {{- include "startline.selector" . | nindent 14 }}
{{- end }}
{{- end }}

{{- define "startline.container" -}}
name: {{ .component }}
image: {{ include "startline.image" .root | quote }}
imagePullPolicy: {{ .root.Values.image.pullPolicy }}
{{- with .root.Values.securityContext }}
securityContext:
  {{- toYaml . | nindent 2 }}
{{- end }}
terminationMessagePolicy: FallbackToLogsOnError
{{- end }}

{{- define "startline.env" -}}
- name: STARTLINE_LOG
  value: {{ .Values.logLevel | quote }}
{{- with .Values.extraEnv }}
{{ toYaml . }}
{{- end }}
{{- end }}

{{/* The agent's settings, which the drain hook needs too. */}}
{{- define "startline.agentEnv" -}}
- name: STARTLINE_NAMESPACE
  value: {{ .Release.Namespace | quote }}
- name: STARTLINE_RUNNER_NAMESPACE
  value: {{ include "startline.runnerNamespace" . | quote }}
{{- if .Values.namespaces }}
{{- $names := list }}
{{- range include "startline.teams" . | fromJsonArray }}{{ $names = append $names .name }}{{ end }}
- name: STARTLINE_NAMESPACES
  value: {{ join "," $names | quote }}
{{- end }}
{{- if and (dig "history" "enabled" false .Values.AsMap) (dig "history" "measurePeaks" true .Values.AsMap) }}
- name: STARTLINE_MEASURE_PEAKS
  value: "true"
{{- end }}
{{- if .Values.requireTls }}
- name: STARTLINE_REQUIRE_TLS
  value: "true"
{{- end }}
{{- if eq (toString .Values.runnerDisruptionBudgets) "false" }}
- name: STARTLINE_DISRUPTION_BUDGETS
  value: "false"
{{- end }}
{{- if not (kindIs "invalid" .Values.maxRunners) }}
- name: STARTLINE_MAX_RUNNERS
  value: {{ int64 .Values.maxRunners | quote }}
{{- end }}
{{- range $setting, $duration := .Values.agent.timing }}
- name: STARTLINE_{{ snakecase $setting | upper }}
  value: {{ $duration | quote }}
{{- end }}
{{ include "startline.env" . }}
{{- end }}
