{{- if dig "history" "enabled" false .Values.AsMap }}
{{- /* `helm upgrade --reuse-values` from a release without the history brings none of its defaults. */ -}}
{{- $values := .Values.history -}}
{{- $history := dict "root" . "component" "history" -}}
{{- $secret := dig "database" "secretName" "" $values -}}
{{- $claim := dig "volume" "existingClaim" "" $values -}}
{{- $names := list -}}
{{- range include "startline.teams" . | fromJsonArray }}{{ $names = append $names .name }}{{ end -}}
{{- if not (or $secret $claim) }}
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  {{- include "startline.metadata" $history | nindent 2 }}
  annotations:
    helm.sh/resource-policy: keep
    argocd.argoproj.io/sync-options: Delete=false,Prune=false
spec:
  accessModes: [ReadWriteOnce]
  {{- with dig "volume" "storageClassName" "" $values }}
  storageClassName: {{ . | quote }}
  {{- end }}
  resources:
    requests:
      storage: {{ dig "volume" "size" "10Gi" $values | quote }}
---
{{- end }}
# A StatefulSet never runs two pods on one file, and its pod has a name that a Role can name.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  {{- include "startline.metadata" $history | nindent 2 }}
spec:
  replicas: 1
  serviceName: startline-history
  # Otherwise a pod that does not start would hold up the upgrade that repairs it.
  podManagementPolicy: Parallel
  selector:
    matchLabels:
      {{- include "startline.selector" $history | nindent 6 }}
  template:
    metadata:
      {{- include "startline.podMetadata" $history | nindent 6 }}
    spec:
      {{- $group := dig "volume" "fsGroup" 65532 $values }}
      {{- $ownsVolume := ternary (dict "fsGroup" (int64 $group)) dict (and (not $secret) (not (empty $group))) }}
      {{- include "startline.podSpec" (merge (dict "podSecurityContext" $ownsVolume) $history) | nindent 6 }}
      containers:
        # It listens only on loopback, so it has no Service and no probe.
        - {{ include "startline.container" $history | indent 10 | trim }}
          command: [/usr/local/bin/startline-history]
          env:
            - name: STARTLINE_HISTORY_URL
              {{- if $secret }}
              valueFrom:
                secretKeyRef: {name: {{ $secret | quote }}, key: {{ dig "database" "secretKey" "url" $values | quote }}}
              {{- else }}
              value: sqlite:///data/history.db
              {{- end }}
            - name: STARTLINE_NAMESPACES
              value: {{ join "," $names | quote }}
            - name: STARTLINE_KEEP_COMPLETED
              value: {{ dig "agent" "timing" "keepCompleted" "15m" .Values.AsMap | quote }}
            {{- $optional := dict "CLUSTER" $values.cluster "HISTORY_RETENTION" $values.retentionDays }}
            {{- $_ := set $optional "PRICE_CORE_HOUR" (dig "prices" "coreHour" nil $values) }}
            {{- $_ := set $optional "PRICE_GIB_HOUR" (dig "prices" "gibHour" nil $values) }}
            {{- if not (kindIs "invalid" .Values.maxRunners) }}{{ $_ := set $optional "MAX_RUNNERS" (int64 .Values.maxRunners) }}{{ end }}
            {{- range $name, $value := $optional }}
            {{- if and (not (kindIs "invalid" $value)) (ne (toString $value) "") }}
            - name: STARTLINE_{{ $name }}
              value: {{ $value | quote }}
            {{- end }}
            {{- end }}
            {{- if not $secret }}
            # For SQLite's sorting, since the root file system is read-only.
            - name: SQLITE_TMPDIR
              value: /data
            {{- end }}
            {{- include "startline.env" . | nindent 12 }}
          resources:
            {{- toYaml ($values.resources | default dict) | nindent 12 }}
          {{- with concat (ternary (list (dict "name" "data" "mountPath" "/data")) list (not $secret)) (.Values.extraVolumeMounts | default list) }}
          volumeMounts:
            {{- toYaml . | nindent 12 }}
          {{- end }}
      {{- $data := dict "name" "data" "persistentVolumeClaim" (dict "claimName" ($claim | default "startline-history")) }}
      {{- with concat (ternary (list $data) list (not $secret)) (.Values.extraVolumes | default list) }}
      volumes:
        {{- toYaml . | nindent 8 }}
      {{- end }}
{{- end }}
