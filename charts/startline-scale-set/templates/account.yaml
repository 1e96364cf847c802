{{- $set := include "set.read" . | fromJson -}}
{{- /* Jobs that still run after `helm uninstall` would fail without these. */ -}}
{{- $keep := dict "helm.sh/resource-policy" "keep" -}}
{{- $object := dict "set" $set "name" $set.account "namespace" $set.runnerNamespace "annotations" $keep -}}

{{- if $set.account -}}
{{- $key := ternary "kubernetesModeServiceAccount" "noPermissionServiceAccount" $set.hooks -}}
{{- $annotations := merge (dig "containerMode" "kubernetesModeServiceAccount" "annotations" dict $set.values) $keep -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "set.metadata" (merge (dict "key" $key "annotations" $annotations) $object) | nindent 2 }}
{{- end }}

{{- if $set.hooks }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "set.metadata" (set $object "key" "kubernetesModeRole") | nindent 2 }}
# What GitHub's container hooks need to run a job's containers as pods.
rules:
  - apiGroups: [""]
    resources: [pods, secrets]
    verbs: [get, list, create, delete]
  - apiGroups: [""]
    resources: [pods/exec]
    verbs: [get, create]
  - apiGroups: [""]
    resources: [pods/log]
    verbs: [get, list, watch]
  {{- if eq $set.mode "kubernetes" }}
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [get, list, create, delete]
  {{- end }}
  {{- with $set.values.containerMode.kubernetesModeAdditionalRoleRules }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "set.metadata" (set $object "key" "kubernetesModeRoleBinding") | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $set.account | quote }}}
subjects:
  - kind: ServiceAccount
    name: {{ $set.account | quote }}
    namespace: {{ $set.runnerNamespace | quote }}
{{- end }}
