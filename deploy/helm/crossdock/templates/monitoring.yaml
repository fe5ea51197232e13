{{- $labels := merge (include "crossdock.labels" (list . "monitoring") | fromYaml) .Values.monitoring.labels }}
{{- if .Values.monitoring.podMonitor }}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: crossdock
  namespace: {{ .Release.Namespace }}
  labels: {{ toJson $labels }}
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: crossdock}
  {{- /* The operator's label `endpoint`, the port's name, would displace the router's own. */}}
  podMetricsEndpoints: [{port: metrics, relabelings: [{action: labeldrop, regex: endpoint}]}]
{{- end }}
{{- with .Values.monitoring.rules }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: crossdock
  namespace: {{ $.Release.Namespace }}
  labels: {{ toJson $labels }}
spec:
  groups: {{ (fromYaml .).groups | required "give the rules with --set-file monitoring.rules=deploy/prometheus/alerts.yml" | toYaml | nindent 4 }}
{{- end }}
