{{- if .Values.networkPolicies.enabled }}
{{- $policies := .Values.networkPolicies }}
{{- $on := list }}
{{- range $name, $own := .Values.services }}
{{- if $own.enabled }}{{ $on = append $on $name }}{{ end }}
{{- end }}
{{- $callers := include "crossdock.callers" . | fromYaml }}
{{- $ports := dict }}
{{- $parts := $on }}
{{- if .Values.nats.bundled }}
{{- $parts = append $parts "nats" }}
{{- $_ := set $callers "nats" (include "crossdock.callers" . | fromYaml | keys | sortAlpha) }}
{{- $_ = set $ports "nats" 4222 }}
{{- end }}
{{- if .Values.postgres.bundled }}
{{- $parts = append $parts "postgres" }}
{{- $_ := set $callers "postgres" (append (include "crossdock.withDatabase" . | fromYamlArray) "backup") }}
{{- $_ = set $ports "postgres" 5432 }}
{{- end }}
{{- range $name := $parts }}
{{- $port := get $ports $name | default 8080 }}
{{- $present := list }}
{{- range get $callers $name | default list }}
{{- if or (has . $on) (eq . "setup" "backup") }}{{ $present = append $present . }}{{ end }}
{{- end }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "crossdock.metadata" (list $ $name) | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{- include "crossdock.selector" (list $ $name) | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    {{- with $present }}
    - ports: [{port: {{ $port }}}]
      from:
        - podSelector:
            matchLabels: {app.kubernetes.io/name: crossdock}
            matchExpressions: [{key: app.kubernetes.io/component, operator: In, values: {{ toJson . }}}]
    {{- end }}
    {{- if has $name (list "gateway" "inference-router") }}
    - ports: [{port: {{ $port }}}]
      {{- with $policies.clients }}
      from:
        - namespaceSelector:
            matchExpressions:
              - {key: kubernetes.io/metadata.name, operator: In, values: {{ include "crossdock.taskNamespaces" $ }}}
        {{- toYaml . | nindent 8 }}
      {{- end }}
    {{- end }}
    {{- with and (has $name $on) $policies.scrapers }}
    - ports: [{port: 9090}]
      from: {{ toJson . }}
    {{- end }}
{{- end }}
{{- end }}
