{{- if .Values.ingress.enabled }}
{{- range $door, $service := dict "gateway" "gateway" "router" "inference-router" "workbenches" "gateway" }}
{{- $own := get $.Values.ingress $door }}
{{- if and $own.host (get $.Values.services $service).enabled }}
{{- /* Answers and files stream both ways, long polls stay open, and the pod's certificate is checked. */}}
{{- $annotations := dict }}
{{- range $key, $value := dict
  "proxy-buffering" "off"
  "proxy-request-buffering" "off"
  "proxy-http-version" "1.1"
  "proxy-body-size" "0"
  "proxy-read-timeout" "3600"
  "proxy-send-timeout" "3600"
  "backend-protocol" "HTTPS"
  "proxy-ssl-verify" "on"
  "proxy-ssl-server-name" "on"
  "proxy-ssl-name" $service
  "proxy-ssl-secret" (printf "%s/crossdock-ca" $.Release.Namespace)
}}
{{- $_ := set $annotations (printf "nginx.ingress.kubernetes.io/%s" $key) $value }}
{{- end }}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: {{ $door }}
  namespace: {{ $.Release.Namespace }}
  labels: {{- include "crossdock.labels" (list $ $service) | nindent 4 }}
  annotations: {{- mergeOverwrite $annotations $.Values.ingress.annotations | toYaml | nindent 4 }}
spec:
  {{- with $.Values.ingress.className }}
  ingressClassName: {{ quote . }}
  {{- end }}
  tls:
    - hosts: [{{ quote $own.host }}]
      secretName: {{ $own.tlsSecret | default (printf "crossdock-%s" $service) | quote }}
  rules:
    - host: {{ quote $own.host }}
      http:
        paths:
          - {path: /, pathType: Prefix, backend: {service: {name: {{ $service }}, port: {name: https}}}}
{{- end }}
{{- end }}
{{- end }}
