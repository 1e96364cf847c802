{{- define "startline.rules.sets" }}
- apiGroups: [startline.dev]
  resources: [scalesets]
  verbs: [list, watch]
- apiGroups: [startline.dev]
  resources: [scalesets/status]
  verbs: [patch]
# It records each job's pod there, and creates the target of a job that only a listener knew.
- apiGroups: [startline.dev]
  resources: [scaletargets]
  verbs: [list, watch, create, patch, delete]
- apiGroups: [""]
  resources: [secrets, configmaps]
  verbs: [get, list, watch]
- apiGroups: [events.k8s.io]
  resources: [events]
  verbs: [create]
{{- end }}

{{- define "startline.rules.release" }}
{{- include "startline.rules.sets" . }}
- apiGroups: [""]
  resources: [secrets]
  resourceNames: [startline-agent]
  verbs: [patch]
{{- if .Values.namespaces }}
# The leader's Lease, and those by which a key runs once among the teams.
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [get, list, watch, create, update, delete]
{{- else }}
# RBAC cannot limit `create` to one name. `list` finds the claims that are left here once
# runnerNamespace is set.
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [create, list]
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  resourceNames: [startline-agent]
  verbs: [get, update]
{{- end }}
{{- end }}

{{- define "startline.rules.team" }}
{{- include "startline.rules.sets" . }}
# To see whether the namespace still has an agent of its own.
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [get, list, watch]
{{- end }}

{{- define "startline.rules.runners" }}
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
# The volumes of spec.caches.
- apiGroups: [""]
  resources: [persistentvolumeclaims]
  verbs: [list, watch, create, patch, delete]
{{- if dig "snapshots" false (.Values.caches | default dict) }}
- apiGroups: [snapshot.storage.k8s.io]
  resources: [volumesnapshots]
  verbs: [list, watch, create, delete]
{{- end }}
# The claims that make one key one set.
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [get, list, watch, create, update, delete]
- apiGroups: [policy]
  resources: [poddisruptionbudgets]
  verbs: {{ ternary "[list, watch, delete]" "[get, list, watch, create, update]" (eq (toString .Values.runnerDisruptionBudgets) "false") }}
{{- end }}

{{- $release := .Release.Namespace -}}
{{- $agent := dict "root" . "component" "agent" -}}
{{- $subjects := include "startline.subject" $agent -}}
{{- if .Values.drain.enabled -}}
{{- $subjects = printf "%s\n%s" $subjects (include "startline.subject" (dict "root" . "component" "drain")) -}}
{{- end -}}
{{- $role := merge (dict "subjects" $subjects) $agent -}}
{{ include "startline.serviceAccount" $agent }}
{{ include "startline.role" (merge (dict "name" "startline-agent" "namespace" $release "rules" (include "startline.rules.release" .)) $role) }}
{{- range include "startline.teams" . | fromJsonArray | rest }}
{{ include "startline.role" (merge (dict "name" (print "startline-agent-" $release) "namespace" .name "rules" (include "startline.rules.team" $)) $role) }}
{{- end }}
{{- range include "startline.runnerNamespaces" . | fromJsonArray }}
{{ include "startline.role" (merge (dict "name" (print "startline-runners-" $release) "namespace" . "rules" (include "startline.rules.runners" $)) $role) }}
{{- end }}
