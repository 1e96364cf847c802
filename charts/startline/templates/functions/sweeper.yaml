{{- $sweeper := dict "root" . "component" "sweeper" -}}
# The sweeper keeps its cursors here, wherever it runs. The chart sets no data,
# so an upgrade leaves them alone.
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "startline.metadata" $sweeper | nindent 2 }}
{{- if .Values.sweeper.enabled }}
{{- $secrets := uniq .Values.sweeper.githubSecrets }}
{{- if not $secrets }}
{{- fail "sweeper.enabled needs sweeper.githubSecrets: list the Secrets with GitHub credentials, such as --set 'sweeper.githubSecrets={github}'" }}
{{- end }}
{{- $folders := list }}
{{- range $secrets }}
{{- $folders = append $folders (printf "/etc/startline/github/%s" .) }}
{{- end }}
---
{{ include "startline.serviceAccount" $sweeper }}
---
apiVersion: batch/v1
kind: CronJob
metadata:
  {{- include "startline.metadata" $sweeper | nindent 2 }}
spec:
  schedule: {{ .Values.sweeper.schedule | quote }}
  concurrencyPolicy: Forbid
  startingDeadlineSeconds: 120
  successfulJobsHistoryLimit: 1
  failedJobsHistoryLimit: 1
  jobTemplate:
    spec:
      activeDeadlineSeconds: {{ .Values.sweeper.deadlineSeconds }}
      # The next pass is the retry.
      backoffLimit: 0
      template:
        metadata:
          {{- include "startline.podMetadata" $sweeper | nindent 10 }}
        spec:
          {{- include "startline.podSpec" $sweeper | nindent 10 }}
          restartPolicy: Never
          containers:
            - {{ include "startline.container" $sweeper | indent 14 | trim }}
              command: [/usr/local/bin/startline-sweeper]
              env:
                - name: STARTLINE_NAMESPACES
                  value: {{ .Release.Namespace | quote }}
                - name: STARTLINE_GITHUB_SECRET_DIRS
                  value: {{ join "," $folders | quote }}
                - name: STARTLINE_SWEEP_BUDGET_PERCENT
                  value: {{ .Values.sweeper.budgetPercent | quote }}
                {{- include "startline.env" . | nindent 16 }}
              resources:
                {{- toYaml .Values.sweeper.resources | nindent 16 }}
              volumeMounts:
                {{- range $index, $folder := $folders }}
                - {name: github-{{ $index }}, mountPath: {{ $folder | quote }}, readOnly: true}
                {{- end }}
                {{- with .Values.extraVolumeMounts }}
                {{- toYaml . | nindent 16 }}
                {{- end }}
          volumes:
            {{- range $index, $secret := $secrets }}
            - name: github-{{ $index }}
              secret: {secretName: {{ $secret | quote }}}
            {{- end }}
            {{- with .Values.extraVolumes }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
{{- end }}
