{{- $set := include "set.read" . | fromJson -}}
{{- /* A Secret that we were only told the name of is someone else's. */ -}}
{{- if kindIs "map" $set.values.githubConfigSecret -}}
apiVersion: v1
kind: Secret
metadata:
  {{- include "set.metadata" (dict "set" $set "name" $set.secret "namespace" $set.namespace "key" "githubConfigSecret") | nindent 2 }}
data:
  {{- range $key, $value := $set.values.githubConfigSecret }}
  {{- if $value }}
  {{ $key }}: {{ include "set.text" $value | b64enc | quote }}
  {{- end }}
  {{- end }}
{{- end }}
