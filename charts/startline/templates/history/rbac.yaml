{{- define "startline.rules.history" }}
- apiGroups: [startline.dev]
  resources: [scalesets, scaletargets]
  verbs: [list, watch]
{{- end }}

{{- /* The history has no login of its own: whoever may forward a port to it sees every team's jobs. */ -}}
{{- define "startline.rules.historyViewer" }}
- apiGroups: [""]
  resources: [pods]
  resourceNames: [startline-history-0]
  verbs: [get]
- apiGroups: [""]
  resources: [pods/portforward]
  resourceNames: [startline-history-0]
  verbs: [get, create]
{{- end }}

{{- if dig "history" "enabled" false .Values.AsMap }}
{{- $release := .Release.Namespace -}}
{{- $history := dict "root" . "component" "history" -}}
{{- $role := merge (dict "subjects" (include "startline.subject" $history) "rules" (include "startline.rules.history" .)) $history }}
{{ include "startline.serviceAccount" $history }}
{{- range include "startline.teams" . | fromJsonArray }}
{{ include "startline.role" (merge (dict "name" (print "startline-history" (ternary "" (print "-" $release) (eq .name $release))) "namespace" .name) $role) }}
{{- end }}
{{ include "startline.role" (merge (dict "name" "startline-viewer-history" "namespace" $release "rules" (include "startline.rules.historyViewer" .) "subjects" (include "startline.subjects" .Values.history.viewers)) $history) }}
{{- end }}
