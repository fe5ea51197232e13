{{- /* A budget for a lone pod would either say nothing or block every drain. */}}
{{- range $name, $own := .Values.services }}
{{- if and $own.enabled (gt (int $own.replicas) 1) }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{- include "crossdock.metadata" (list $ $name) | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "crossdock.selector" (list $ $name) | nindent 6 }}
{{- end }}
{{- end }}
