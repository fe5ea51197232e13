{{- $callers := include "crossdock.callers" . | fromYaml }}
{{- range $name, $given := .Values.services }}
{{- if $given.enabled }}
{{- $part := list $ $name }}
{{- $own := mergeOverwrite (deepCopy $.Values.pods) (deepCopy $given) }}
{{- $listens := hasKey $callers $name }}
{{- $router := eq $name "inference-router" }}
{{- if eq $name "model-registry" }}
{{- $_ := set $own "affinity" (include "crossdock.besideFiles" (list $ $own.affinity) | fromJson) }}
{{- end }}
---
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "crossdock.metadata" $part | nindent 2 }}
spec:
  replicas: {{ ternary $own.replicas 0 (empty $.Values.backup.restore) }}
  selector:
    matchLabels: {{- include "crossdock.selector" $part | nindent 6 }}
  {{- if eq $name "host-launcher" }}
  {{- /* Each pod would be a host of its own, and take the other's jobs to be gone. */}}
  strategy: {type: Recreate}
  {{- else }}
  strategy: {type: RollingUpdate, rollingUpdate: {maxSurge: 1, maxUnavailable: 0}}
  {{- end }}
  template:
    metadata:
      labels: {{- include "crossdock.labels" $part | nindent 8 }}
      annotations: {{- merge (include "crossdock.fingerprint" $part | fromYaml) $own.annotations | toYaml | nindent 8 }}
    spec:
      {{- include "crossdock.pod" (list $ 10001 $own) | nindent 6 }}
      automountServiceAccountToken: {{ eq $name "k8s-renderer" }}
      {{- if eq $name "k8s-renderer" }}
      serviceAccountName: k8s-renderer
      {{- end }}
      terminationGracePeriodSeconds: {{ add $.Values.stopping.delaySeconds (ternary $.Values.stopping.routerSeconds 0 $router) 20 }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "crossdock.selector" $part | nindent 14 }}
      containers:
        - name: {{ $name }}
          image: {{ include "crossdock.image" $part | quote }}
          {{- include "crossdock.container" $ | nindent 10 }}
          args: [service, {{ $name }}]
          env: {{- include "crossdock.env" (mergeOverwrite (include "crossdock.settings" $part | fromYaml) $own.env) | indent 12 }}
          ports:
            - {name: metrics, containerPort: 9090}
            {{- if $listens }}
            - {name: https, containerPort: 8080}
            {{- end }}
          {{- /* Ten minutes, for a long migration. */}}
          startupProbe: {httpGet: {path: /healthz, port: metrics}, periodSeconds: 2, timeoutSeconds: 5, failureThreshold: 300}
          livenessProbe: {httpGet: {path: /healthz, port: metrics}, periodSeconds: 10, timeoutSeconds: 5, failureThreshold: 6}
          {{- /* A restart of NATS or Postgres must not take every pod out of its Service at once. */}}
          readinessProbe:
            {{- if $router }}
            httpGet: {path: /readyz, port: https, scheme: HTTPS}
            {{- else }}
            httpGet: {path: /readyz, port: metrics}
            {{- end }}
            periodSeconds: 3
            timeoutSeconds: 3
            failureThreshold: 10
          resources: {{ toJson $own.resources }}
          volumeMounts:
            - {name: credentials, mountPath: /etc/crossdock, readOnly: true}
            - {name: data, mountPath: /var/lib/crossdock}
            - {name: tmp, mountPath: /tmp}
            {{- range $own.volumeMounts }}
            - {{ toJson . }}
            {{- end }}
      volumes:
        - {{ include "crossdock.credentials" $part | nindent 10 | trim }}
        {{- if eq $name "model-registry" }}
        - {name: data, {{ include "crossdock.filesVolume" $ }}}
        {{- else }}
        - {name: data, emptyDir: {}}
        {{- end }}
        - {name: tmp, emptyDir: {}}
        {{- range $own.volumes }}
        - {{ toJson . }}
        {{- end }}
{{- end }}
{{- end }}
