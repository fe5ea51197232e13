{{/* The file store, for model-registry and for backups. */}}

{{/* Its variables. Takes $. */}}
{{- define "crossdock.store" -}}
{{- with .Values.files.s3 }}
{{- if .store }}
CROSSDOCK_STORE: {{ quote .store }}
CROSSDOCK_S3_ENDPOINT: {{ quote .endpoint }}
CROSSDOCK_S3_PUBLIC_ENDPOINT: {{ quote .publicEndpoint }}
CROSSDOCK_S3_REGION: {{ quote .region }}
CROSSDOCK_S3_ACCESS_KEY_FILE: /etc/crossdock/s3.access-key
CROSSDOCK_S3_SECRET_KEY_FILE: /etc/crossdock/s3.secret-key
{{- end }}
{{- end }}
{{- end }}

{{- define "crossdock.filesVolume" -}}
{{ ternary "emptyDir: {}" "persistentVolumeClaim: {claimName: files}" (not (empty .Values.files.s3.store)) }}
{{- end }}

{{/* A volume that attaches to one node holds all its pods there. Takes (list $ AFFINITY), and gives JSON. */}}
{{- define "crossdock.besideFiles" -}}
{{- $files := (first .).Values.files }}
{{- $affinity := deepCopy (index . 1) }}
{{- if not (or $files.s3.store (eq $files.storage.accessMode "ReadWriteMany")) }}
{{- $key := "requiredDuringSchedulingIgnoredDuringExecution" }}
{{- $parts := dict "key" "app.kubernetes.io/component" "operator" "In" "values" (list "model-registry" "backup") }}
{{- $beside := dict "topologyKey" "kubernetes.io/hostname" "labelSelector" (dict "matchExpressions" (list $parts)) }}
{{- $terms := append (dig "podAffinity" $key list $affinity) $beside }}
{{- $affinity = mergeOverwrite $affinity (dict "podAffinity" (dict $key $terms)) }}
{{- end }}
{{- toJson $affinity }}
{{- end }}
