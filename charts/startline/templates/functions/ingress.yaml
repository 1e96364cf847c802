{{- $ingress := .Values.webhook.ingress }}
{{- if $ingress.enabled }}
{{- if not .Values.webhook.enabled }}
{{- fail "webhook.ingress.enabled needs webhook.enabled: there would be nothing behind the Ingress" }}
{{- end }}
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  {{- include "startline.metadata" (dict "root" . "component" "webhook") | nindent 2 }}
  {{- with $ingress.annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  {{- with $ingress.className }}
  ingressClassName: {{ . | quote }}
  {{- end }}
  {{- with $ingress.tlsSecretName }}
  tls:
    - hosts: [{{ $ingress.host | quote }}]
      secretName: {{ . | quote }}
  {{- end }}
  rules:
    - host: {{ required "webhook.ingress.enabled needs webhook.ingress.host: the name at which GitHub reaches the webhook" $ingress.host | quote }}
      http:
        paths:
          - path: {{ $ingress.path | quote }}
            pathType: Prefix
            backend:
              service:
                name: startline-webhook
                port: {name: http}
{{- end }}
