{{- if and .Values.setup.enabled .Values.services.gateway.enabled .Values.services.scheduler.enabled (not .Values.backup.restore) }}
{{- $part := list . "setup" }}
apiVersion: v1
kind: ConfigMap
metadata: {{- include "crossdock.metadata" $part | nindent 2 }}
data:
  setup.yaml: | {{- include "crossdock.setup" . | nindent 4 }}
---
apiVersion: batch/v1
kind: Job
metadata:
  {{- include "crossdock.metadata" $part | nindent 2 }}
  annotations:
    helm.sh/hook: post-install,post-upgrade,post-rollback
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
    helm.sh/hook-output-log-policy: hook-failed,hook-succeeded
spec:
  backoffLimit: 0
  {{- /* Helm removes no hook that failed, not even with its release. */}}
  ttlSecondsAfterFinished: 86400
  template:
    metadata:
      labels: {{- include "crossdock.labels" $part | nindent 8 }}
      annotations: {{ toJson .Values.pods.annotations }}
    spec:
      {{- include "crossdock.pod" (list . 10001 .Values.pods) | nindent 6 }}
      automountServiceAccountToken: false
      restartPolicy: Never
      containers:
        - name: setup
          image: {{ include "crossdock.image" (list . "gateway") | quote }}
          {{- include "crossdock.container" . | nindent 10 }}
          args: [apply, --file, /etc/setup/setup.yaml]
          env:
            - {name: CROSSDOCK_URL, value: "https://gateway"}
            - {name: CROSSDOCK_CA_FILE, value: /etc/crossdock/ca.crt}
            - {name: CROSSDOCK_PATIENCE, value: "600"}
            - {name: CROSSDOCK_TOKEN, valueFrom: {secretKeyRef: {name: crossdock-gateway, key: operator.token}}}
          resources: {{ toJson .Values.pods.resources }}
          volumeMounts:
            - {name: credentials, mountPath: /etc/crossdock, readOnly: true}
            - {name: setup, mountPath: /etc/setup, readOnly: true}
      volumes:
        - {{ include "crossdock.credentials" (list . "ca") | nindent 10 | trim }}
        - {name: setup, configMap: {name: setup}}
{{- end }}
