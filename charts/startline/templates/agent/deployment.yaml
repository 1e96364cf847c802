{{- $agent := dict "root" . "component" "agent" -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "startline.metadata" $agent | nindent 2 }}
spec:
  replicas: {{ .Values.agent.replicas }}
  selector:
    matchLabels:
      {{- include "startline.selector" $agent | nindent 6 }}
  template:
    metadata:
      {{- include "startline.podMetadata" $agent | nindent 6 }}
    spec:
      {{- include "startline.podSpec" $agent | nindent 6 }}
      containers:
        - {{ include "startline.container" $agent | indent 10 | trim }}
          command: [/usr/local/bin/startline-agent]
          env:
            {{- include "startline.agentEnv" . | nindent 12 }}
          ports:
            - {name: http, containerPort: 8080}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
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
{{- if gt (int .Values.agent.replicas) 1 }}
---
{{ include "startline.disruptionBudget" $agent }}
{{- end }}
