{{- if dig "createPriorityClass" false (.Values.headroom | default dict) }}
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: startline-headroom
  labels:
    {{- include "startline.labels" (dict "root" . "component" "headroom") | nindent 4 }}
description: Placeholders that keep nodes ready for GitHub Actions runners, and give way to any pod.
# The lowest for which cluster-autoscaler still adds a node.
value: -10
preemptionPolicy: Never
{{- end }}
