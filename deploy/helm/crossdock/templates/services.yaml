{{- range $name, $_ := include "crossdock.callers" . | fromYaml }}
{{- $own := get $.Values.services $name }}
{{- if $own.enabled }}
{{- $service := $own.service | default dict }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "crossdock.metadata" (list $ $name) | nindent 2 }}
  {{- with $service.annotations }}
  annotations: {{ toJson . }}
  {{- end }}
spec:
  type: {{ $service.type | default "ClusterIP" }}
  selector: {{- include "crossdock.selector" (list $ $name) | nindent 4 }}
  ports:
    - name: https
      port: 443
      targetPort: https
      appProtocol: https
      {{- with $service.nodePort }}
      nodePort: {{ . }}
      {{- end }}
{{- end }}
{{- end }}
