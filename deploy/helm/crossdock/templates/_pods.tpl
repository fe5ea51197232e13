{{/* What every pod has, for the `restricted` Pod Security level. Takes (list $ UID SETTINGS). */}}
{{- define "crossdock.pod" -}}
{{- $ := first . }}
{{- $uid := index . 1 }}
{{- /* A link for the Service `nats` or `postgres` would set variables that their programs read. */ -}}
enableServiceLinks: false
securityContext:
  runAsNonRoot: true
  runAsUser: {{ $uid }}
  runAsGroup: {{ $uid }}
  fsGroup: {{ $uid }}
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: {type: RuntimeDefault}
{{- with $.Values.image.pullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ quote . }}
  {{- end }}
{{- end }}
{{- range $key, $value := pick (index . 2) "nodeSelector" "tolerations" "affinity" "priorityClassName" }}
{{- if $value }}
{{ $key }}: {{ toJson $value }}
{{- end }}
{{- end }}
{{- end }}

{{- define "crossdock.container" -}}
imagePullPolicy: {{ .Values.image.pullPolicy }}
terminationMessagePolicy: FallbackToLogsOnError
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end }}

{{/* Takes a mapping of NAME to text, or to {valueFrom: ...}. Empty text sets nothing. */}}
{{- define "crossdock.env" -}}
{{- range $name, $value := . }}
{{- if kindIs "map" $value }}
- {{ merge (dict "name" $name) $value | toJson }}
{{- else if $value }}
- {name: {{ quote $name }}, value: {{ quote $value }}}
{{- end }}
{{- end }}
{{- end }}

{{/* These take (list $ PART). */}}

{{- define "crossdock.credentials" -}}
name: credentials
secret: {secretName: crossdock-{{ index . 1 }}, defaultMode: 0440}
{{- end }}

{{/* Changes with the part's Secret, so that an upgrade restarts the pods whose credentials were renewed. */}}
{{- define "crossdock.fingerprint" -}}
{{- $namespace := (first .).Release.Namespace }}
{{- $name := printf "crossdock-%s" (index . 1) }}
{{- $secret := lookup "v1" "Secret" $namespace $name }}
{{- if and (not $secret) (lookup "v1" "Namespace" "" "default") }}
{{- fail (printf "the namespace %s has no Secret %s; run `deploy/helm/secrets.sh DIR %s` first" $namespace $name $namespace) }}
{{- end -}}
crossdock/credentials: {{ $secret.data | toJson | sha256sum | trunc 16 | quote }}
{{- end }}

{{/* Takes a `storage` value. */}}
{{- define "crossdock.claim" -}}
accessModes: [{{ .accessMode | default "ReadWriteOnce" }}]
resources: {requests: {storage: {{ quote .size }}}}
{{- with .className }}
storageClassName: {{ quote . }}
{{- end }}
{{- end }}
