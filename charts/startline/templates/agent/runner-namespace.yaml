{{- if .Values.createRunnerNamespace }}
{{- if eq (include "startline.runnerNamespace" .) .Release.Namespace }}
{{- fail "createRunnerNamespace needs a runnerNamespace other than the release's own: set one, or leave createRunnerNamespace off" }}
{{- end }}
apiVersion: v1
kind: Namespace
metadata:
  name: {{ .Values.runnerNamespace | quote }}
  labels:
    {{- include "startline.labels" (dict "root" . "component" "runners") | nindent 4 }}
  annotations:
    # Jobs may outlast the release.
    helm.sh/resource-policy: keep
    argocd.argoproj.io/sync-options: Delete=false
{{- end }}
