{{- if .Values.postgres.bundled }}
{{- $part := list . "postgres" }}
{{- $own := mergeOverwrite (deepCopy (omit .Values.pods "env" "resources")) (deepCopy .Values.postgres) }}
apiVersion: v1
kind: ConfigMap
metadata: {{- include "crossdock.metadata" $part | nindent 2 }}
data: {{- (.Files.Glob "postgres/*").AsConfig | nindent 2 }}
---
apiVersion: v1
kind: Service
metadata: {{- include "crossdock.metadata" $part | nindent 2 }}
spec:
  selector: {{- include "crossdock.selector" $part | nindent 4 }}
  ports: [{name: postgres, port: 5432}]
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {{- include "crossdock.metadata" $part | nindent 2 }}
spec:
  serviceName: postgres
  selector:
    matchLabels: {{- include "crossdock.selector" $part | nindent 6 }}
  template:
    metadata:
      labels: {{- include "crossdock.labels" $part | nindent 8 }}
      annotations: {{- merge (include "crossdock.fingerprint" $part | fromYaml) $own.annotations | toYaml | nindent 8 }}
    spec:
      {{- /* initdb needs a user with a name, and every image has `nobody`. */}}
      {{- include "crossdock.pod" (list . 65534 $own) | nindent 6 }}
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 120
      containers:
        - name: postgres
          image: {{ quote $own.image }}
          {{- include "crossdock.container" . | nindent 10 }}
          command: [sh, /etc/postgres/start.sh]
          env:
            - {name: PGDATA, value: /var/lib/postgresql/data/crossdock}
            - {name: PGHOST, value: /tmp}
            - {name: PGUSER, value: postgres}
          ports: [{name: postgres, containerPort: 5432}]
          readinessProbe: {exec: {command: [pg_isready, --host=127.0.0.1]}, periodSeconds: 3, timeoutSeconds: 5, failureThreshold: 10}
          {{- /* On SIGTERM it would wait for the services to hang up, which they never do. */}}
          lifecycle: {preStop: {exec: {command: [pg_ctl, stop, --mode=fast]}}}
          resources: {{ toJson $own.resources }}
          volumeMounts:
            - {name: credentials, mountPath: /etc/crossdock, readOnly: true}
            - {name: config, mountPath: /etc/postgres, readOnly: true}
            - {name: data, mountPath: /var/lib/postgresql/data}
            - {name: tmp, mountPath: /tmp}
            - {name: shm, mountPath: /dev/shm}
      volumes:
        - {{ include "crossdock.credentials" $part | nindent 10 | trim }}
        - {name: config, configMap: {name: postgres}}
        - {name: tmp, emptyDir: {}}
        - {name: shm, emptyDir: {medium: Memory}}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec: {{- include "crossdock.claim" $own.storage | nindent 8 }}
{{- end }}
