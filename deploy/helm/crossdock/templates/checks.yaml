{{- /* What values.schema.json cannot say in clear words. */}}
{{- if has .Release.Namespace (include "crossdock.taskNamespaces" . | fromJsonArray) }}
{{- fail (printf "tasks.namespaces must not hold %s: whoever makes pods there can read every service's Secret" .Release.Namespace) }}
{{- end }}
{{- if eq .Values.postgres.bundled (not (empty .Values.postgres.host)) }}
{{- fail "for your own Postgres, set both postgres.host and postgres.bundled=false" }}
{{- end }}
{{- if eq .Values.nats.bundled (not (empty .Values.nats.servers)) }}
{{- fail "for your own NATS, set both nats.servers and nats.bundled=false" }}
{{- end }}
{{- if and .Values.nats.bundled (gt (int .Values.nats.streamReplicas) 1) }}
{{- fail "the bundled NATS is one server, so nats.streamReplicas must be 1" }}
{{- end }}
{{- if ne (empty .Values.files.s3.store) (empty .Values.files.s3.endpoint) }}
{{- fail "for S3, set both files.s3.store and files.s3.endpoint" }}
{{- end }}
{{- if ne (empty .Values.oidc.issuer) (empty .Values.oidc.clientId) }}
{{- fail "for single sign-on, set both oidc.issuer and oidc.clientId" }}
{{- end }}
{{- if and .Values.backup.restore (not .Values.backup.claim) }}
{{- fail "backup.restore needs backup.claim, the volume that holds that file" }}
{{- end }}
{{- if and .Values.backup.claim (not (get .Values.services "model-registry").enabled) }}
{{- fail "backup.claim needs model-registry, whose image and files a backup uses" }}
{{- end }}
{{- with .Values.ingress }}
{{- if and .enabled (not .gateway.host) }}
{{- fail "ingress.enabled needs ingress.gateway.host" }}
{{- end }}
{{- if and .gateway.host (eq .gateway.host .router.host) }}
{{- fail "ingress.router.host must differ from ingress.gateway.host" }}
{{- end }}
{{- if and .workbenches.host (not .workbenches.tlsSecret) }}
{{- fail "ingress.workbenches.host needs ingress.workbenches.tlsSecret, with a certificate for that wildcard" }}
{{- end }}
{{- end }}
{{- if and .Values.monitoring.podMonitor .Values.networkPolicies.enabled (not .Values.networkPolicies.scrapers) }}
{{- fail "monitoring.podMonitor needs networkPolicies.scrapers, or the policies shut Prometheus out" }}
{{- end }}
