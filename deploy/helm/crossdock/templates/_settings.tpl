{{/* A service's variables, as a mapping. Takes (list $ SERVICE). */}}
{{- define "crossdock.settings" -}}
{{- $ := first . }}
{{- $name := index . 1 }}
{{- $values := $.Values }}
{{- $keys := "/etc/crossdock" }}
{{- $callers := include "crossdock.callers" $ | fromYaml }}
CROSSDOCK_KEYS_DIR: {{ $keys }}
CROSSDOCK_CA_FILE: {{ $keys }}/ca.crt
CROSSDOCK_DATA_DIR: /var/lib/crossdock
CROSSDOCK_PROMETHEUS_HOST: 0.0.0.0
CROSSDOCK_PROMETHEUS_PORT: "9090"
OTEL_EXPORTER_OTLP_ENDPOINT: {{ quote $values.tracing.otlpEndpoint }}

{{- if has $name (include "crossdock.withDatabase" $ | fromYamlArray) }}
CROSSDOCK_DATABASE_URL: {{ include "crossdock.databaseUrl" (list $ (replace "-" "_" $name)) | quote }}
CROSSDOCK_DATABASE_PASSWORD_FILE: {{ $keys }}/database.password
{{- end }}

{{- if hasKey $callers $name }}
CROSSDOCK_HOST: 0.0.0.0
CROSSDOCK_PORT: "8080"
CROSSDOCK_TLS_CERT_FILE: {{ $keys }}/tls.crt
CROSSDOCK_TLS_KEY_FILE: {{ $keys }}/tls.key
CROSSDOCK_STOP_DELAY: {{ quote $values.stopping.delaySeconds }}
{{- $servers := list }}
{{- range ternary (list "nats:4222") $values.nats.servers $values.nats.bundled }}
{{- $servers = append $servers (printf "tls://%s@%s" $name .) }}
{{- end }}
CROSSDOCK_NATS_URL: {{ join "," $servers | quote }}
CROSSDOCK_NATS_PASSWORD_FILE: {{ $keys }}/nats.password
CROSSDOCK_NATS_REPLICAS: {{ quote $values.nats.streamReplicas }}
{{- end }}

{{- /* The gateway expects every service whose address it has. No other is restarted by a service's switch. */}}
{{- range $callee, $_ := $callers }}
{{- if or (ne $name "gateway") (get $values.services $callee).enabled }}
CROSSDOCK_{{ replace "-" "_" $callee | upper }}_URL: https://{{ $callee }}
{{- end }}
{{- end }}

{{- if eq $name "gateway" }}
CROSSDOCK_PUBLIC_URL: {{ include "crossdock.publicUrl" (list $ "gateway") | quote }}
CROSSDOCK_OPERATOR_TOKEN_FILE: {{ $keys }}/operator.token
CROSSDOCK_TRUSTED_PROXIES: {{ join "," $values.ingress.trustedProxies | quote }}
{{- with $values.oidc.issuer }}
CROSSDOCK_OIDC_ISSUER: {{ quote . }}
CROSSDOCK_OIDC_CLIENT_ID: {{ quote $values.oidc.clientId }}
CROSSDOCK_OIDC_CLIENT_SECRET_FILE: {{ $keys }}/oidc.secret
{{- end }}
{{- with and $values.ingress.enabled $values.ingress.workbenches.host }}
CROSSDOCK_WORKBENCH_URL: "https://{{ . }}"
{{- end }}

{{- else if eq $name "scheduler" }}
CROSSDOCK_TRACE_URL: {{ quote $values.tracing.traceUrl }}

{{- else if eq $name "serving-manager" }}
CROSSDOCK_ROUTER_URL: {{ include "crossdock.publicUrl" (list $ "router") | quote }}

{{- else if eq $name "inference-router" }}
CROSSDOCK_STOP_TIMEOUT: "{{ $values.stopping.routerSeconds }}s"

{{- else if eq $name "model-registry" }}
{{- include "crossdock.store" $ }}
{{- end }}
{{- end }}

{{/* Takes (list $ ROLE). */}}
{{- define "crossdock.databaseUrl" -}}
{{- $postgres := (first .).Values.postgres }}
{{- $server := ternary "postgres:5432" (printf "%s:%v" $postgres.host $postgres.port) $postgres.bundled }}
{{- printf "postgresql://%s@%s/crossdock?sslmode=verify-full" (index . 1) $server }}
{{- end }}
