{{- $functions := dict "root" . "component" "functions" -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "startline.metadata" $functions | nindent 2 }}
rules:
  - apiGroups: [startline.dev]
    resources: [scalesets]
    verbs: [list]
  - apiGroups: [startline.dev]
    resources: [scaletargets]
    verbs: [get, list, create, patch]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [startline-sweeper]
    verbs: [get, patch, update]
{{- if or .Values.functions.group .Values.webhook.enabled .Values.sweeper.enabled }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "startline.metadata" $functions | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: startline-functions}
subjects:
  {{- with .Values.functions.group }}
  - apiGroup: rbac.authorization.k8s.io
    kind: Group
    name: {{ . | quote }}
  {{- end }}
  {{- range $component := list "webhook" "sweeper" }}
  {{- if (get $.Values $component).enabled }}
  {{- include "startline.subject" (dict "root" $ "component" $component) | nindent 2 }}
  {{- end }}
  {{- end }}
{{- end }}
