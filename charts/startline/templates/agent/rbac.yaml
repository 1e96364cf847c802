{{- $agent := dict "root" . "component" "agent" -}}
{{- $subjects := include "startline.subject" $agent -}}
{{- if .Values.drain.enabled -}}
{{- $subjects = printf "%s\n%s" $subjects (include "startline.subject" (dict "root" . "component" "drain")) -}}
{{- end -}}
{{- /* Installs may share a runner namespace, so the name there says whose it is. */ -}}
{{- $runnerRole := printf "startline-runners-%s" .Release.Namespace -}}
{{ include "startline.serviceAccount" $agent }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "startline.metadata" $agent | nindent 2 }}
rules:
  - apiGroups: [startline.dev]
    resources: [scalesets]
    verbs: [list, watch]
  - apiGroups: [startline.dev]
    resources: [scalesets/status]
    verbs: [patch]
  - apiGroups: [startline.dev]
    resources: [scaletargets]
    verbs: [list, watch, delete]
  - apiGroups: [""]
    resources: [secrets, configmaps]
    verbs: [get, list, watch]
  # RBAC cannot limit `create` to one name. `list` finds the claims that are left here once
  # runnerNamespace is set.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create, list]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [startline-agent]
    verbs: [get, update]
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "startline.metadata" $agent | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: startline-agent}
subjects:
  {{- $subjects | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $runnerRole }}
  namespace: {{ include "startline.runnerNamespace" . | quote }}
  labels:
    {{- include "startline.labels" $agent | nindent 4 }}
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list, watch, create, patch, delete]
  # Only its log tells why a runner exited without a job.
  - apiGroups: [""]
    resources: [pods/log]
    verbs: [get]
  # It creates each runner's single-use config, and deletes the Secrets and Jobs that a runner in
  # a kubernetes container mode leaves behind if it dies.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [create, deletecollection]
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [deletecollection]
  # The claims that make one key one set.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, list, watch, create, update, delete]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [get, list, watch, create, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ $runnerRole }}
  namespace: {{ include "startline.runnerNamespace" . | quote }}
  labels:
    {{- include "startline.labels" $agent | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $runnerRole }}}
subjects:
  {{- $subjects | nindent 2 }}
