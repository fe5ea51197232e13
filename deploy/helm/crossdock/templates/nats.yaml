{{- if .Values.nats.bundled }}
{{- $part := list . "nats" }}
{{- $own := mergeOverwrite (deepCopy (omit .Values.pods "env" "resources")) (deepCopy .Values.nats) }}
apiVersion: v1
kind: ConfigMap
metadata: {{- include "crossdock.metadata" $part | nindent 2 }}
data:
  nats.conf: |
    port: 4222
    http_port: 8222
    tls {cert_file: /etc/crossdock/tls.crt, key_file: /etc/crossdock/tls.key}
    jetstream {store_dir: /data}
    include ../crossdock/users.conf
---
apiVersion: v1
kind: Service
metadata: {{- include "crossdock.metadata" $part | nindent 2 }}
spec:
  selector: {{- include "crossdock.selector" $part | nindent 4 }}
  ports: [{name: nats, port: 4222}]
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {{- include "crossdock.metadata" $part | nindent 2 }}
spec:
  serviceName: nats
  selector:
    matchLabels: {{- include "crossdock.selector" $part | nindent 6 }}
  template:
    metadata:
      labels: {{- include "crossdock.labels" $part | nindent 8 }}
      annotations: {{- merge (include "crossdock.fingerprint" $part | fromYaml) $own.annotations | toYaml | nindent 8 }}
    spec:
      {{- include "crossdock.pod" (list . 65534 $own) | nindent 6 }}
      automountServiceAccountToken: false
      containers:
        - name: nats
          image: {{ quote $own.image }}
          {{- include "crossdock.container" . | nindent 10 }}
          command: [nats-server, --config, /etc/nats/nats.conf]
          ports:
            - {name: nats, containerPort: 4222}
            - {name: monitor, containerPort: 8222}
          readinessProbe: {httpGet: {path: /healthz, port: monitor}, periodSeconds: 3, timeoutSeconds: 5, failureThreshold: 10}
          livenessProbe: {tcpSocket: {port: monitor}, periodSeconds: 10, timeoutSeconds: 5, failureThreshold: 6}
          resources: {{ toJson $own.resources }}
          volumeMounts:
            - {name: credentials, mountPath: /etc/crossdock, readOnly: true}
            - {name: config, mountPath: /etc/nats, readOnly: true}
            - {name: data, mountPath: /data}
      volumes:
        - {{ include "crossdock.credentials" $part | nindent 10 | trim }}
        - {name: config, configMap: {name: nats}}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec: {{- include "crossdock.claim" $own.storage | nindent 8 }}
{{- end }}
