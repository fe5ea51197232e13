{{- /* A Job's pod, which runs a shell script. Takes (list $ SCRIPT). */}}
{{- define "crossdock.backupPod" -}}
{{- $ := first . }}
{{- $registry := mergeOverwrite (deepCopy $.Values.pods) (deepCopy (get $.Values.services "model-registry")) }}
{{- $_ := set $registry "affinity" (include "crossdock.besideFiles" (list $ $registry.affinity) | fromJson) -}}
metadata:
  labels: {{- include "crossdock.labels" (list $ "backup") | nindent 4 }}
  annotations: {{ toJson $.Values.pods.annotations }}
spec:
  {{- include "crossdock.pod" (list $ 10001 $registry) | nindent 2 }}
  automountServiceAccountToken: false
  restartPolicy: Never
  containers:
    - name: backup
      image: {{ include "crossdock.image" (list $ "model-registry") | quote }}
      {{- include "crossdock.container" $ | nindent 6 }}
      command: [sh, -euc, {{ index . 1 | quote }}]
      workingDir: /backups
      env:
        - {name: CROSSDOCK_DATABASE_URL, value: {{ include "crossdock.databaseUrl" (list $ $.Values.backup.user) | quote }}}
        - {name: CROSSDOCK_DATABASE_PASSWORD_FILE, value: /etc/crossdock/superuser.password}
        - {name: CROSSDOCK_CA_FILE, value: /etc/crossdock/ca.crt}
        - {name: CROSSDOCK_DATA_DIR, value: /var/lib/crossdock}
        {{- include "crossdock.env" (include "crossdock.store" $ | fromYaml) | indent 8 }}
      resources: {{ toJson $registry.resources }}
      volumeMounts:
        - {name: credentials, mountPath: /etc/crossdock, readOnly: true}
        - {name: data, mountPath: /var/lib/crossdock}
        - {name: backups, mountPath: /backups}
        - {name: tmp, mountPath: /tmp}
  volumes:
    - name: credentials
      projected:
        defaultMode: 0440
        sources:
          {{- range $part, $files := dict
            "postgres" (list "ca.crt" "superuser.password")
            "model-registry" (list "s3.access-key" "s3.secret-key")
            "gateway" (list "gateway/secrets.key")
            "scheduler" (list "scheduler/scheduler.key" "scheduler/scheduler.pub")
            "webhook-dispatcher" (list "webhook-dispatcher/webhooks.key")
          }}
          - secret:
              name: crossdock-{{ $part }}
              items:
                {{- range $files }}
                - {key: {{ base . }}, path: {{ . }}}
                {{- end }}
          {{- end }}
    - {name: data, {{ include "crossdock.filesVolume" $ }}}
    - {name: backups, persistentVolumeClaim: {claimName: {{ quote $.Values.backup.claim }}}}
    - {name: tmp, emptyDir: {}}
{{- end }}

{{- with .Values.backup }}
{{- if .restore }}
apiVersion: batch/v1
kind: Job
metadata:
  name: restore
  namespace: {{ $.Release.Namespace }}
  labels: {{- include "crossdock.labels" (list $ "backup") | nindent 4 }}
spec:
  {{- /* Postgres may still be starting, and a restore that fails changes nothing. */}}
  backoffLimit: 3
  template: {{- include "crossdock.backupPod" (list $ (printf "exec crossdock restore ./%s --credentials /etc/crossdock" .restore)) | nindent 4 }}
{{- else if .claim }}
{{- $take := printf "crossdock backup crossdock-$(date -u +%%Y%%m%%dT%%H%%M%%SZ).zip --credentials /etc/crossdock%s" (ternary "" " --no-files" .files) }}
{{- $prune := printf "ls crossdock-*Z.zip | head -n -%d | xargs -r rm -v" (int .keep) }}
apiVersion: batch/v1
kind: CronJob
metadata: {{- include "crossdock.metadata" (list $ "backup") | nindent 2 }}
spec:
  schedule: {{ quote .schedule }}
  timeZone: Etc/UTC
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 1
      template: {{- include "crossdock.backupPod" (list $ (printf "%s; %s" $take $prune)) | nindent 8 }}
{{- end }}
{{- end }}
