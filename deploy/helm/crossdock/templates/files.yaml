{{- if and (get .Values.services "model-registry").enabled (not .Values.files.s3.store) }}
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  {{- include "crossdock.metadata" (list . "files") | nindent 2 }}
  annotations: {helm.sh/resource-policy: keep}
spec: {{- include "crossdock.claim" .Values.files.storage | nindent 2 }}
{{- end }}
