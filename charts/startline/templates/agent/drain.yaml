{{- if .Values.drain.enabled }}
{{- $drain := dict "root" . "component" "drain" -}}
{{ include "startline.serviceAccount" $drain }}
---
# The hook has the agent's Roles too. This one lets it stop the agent, which
# would otherwise replace the runners that the hook retires.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "startline.metadata" $drain | nindent 2 }}
rules:
  - apiGroups: [apps]
    resources: [deployments/scale]
    resourceNames: [startline-agent]
    verbs: [patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "startline.metadata" $drain | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: startline-drain}
subjects:
  {{- include "startline.subject" $drain | nindent 2 }}
---
apiVersion: batch/v1
kind: Job
metadata:
  {{- include "startline.metadata" $drain | nindent 2 }}
  annotations:
    helm.sh/hook: pre-delete
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  activeDeadlineSeconds: {{ .Values.drain.deadlineSeconds }}
  backoffLimit: 2
  # A failed hook stays long enough for its log to be read.
  ttlSecondsAfterFinished: 3600
  template:
    metadata:
      # The agent's annotations, since the hook needs the same way out to GitHub.
      {{- include "startline.podMetadata" (merge (dict "settings" "agent") $drain) | nindent 6 }}
    spec:
      {{- include "startline.podSpec" $drain | nindent 6 }}
      restartPolicy: Never
      containers:
        - {{ include "startline.container" $drain | indent 10 | trim }}
          command: [/usr/local/bin/startline-agent, drain]
          env:
            - name: STARTLINE_AGENT_DEPLOYMENT
              value: startline-agent
            {{- include "startline.agentEnv" . | nindent 12 }}
          resources:
            {{- toYaml .Values.agent.resources | nindent 12 }}
          {{- with .Values.extraVolumeMounts }}
          volumeMounts:
            {{- toYaml . | nindent 12 }}
          {{- end }}
      {{- with .Values.extraVolumes }}
      volumes:
        {{- toYaml . | nindent 8 }}
      {{- end }}
{{- end }}
