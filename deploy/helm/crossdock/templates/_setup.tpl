{{/* The set-up file, with what the chart knows filled in for each cluster that is this one. Takes $. */}}
{{- define "crossdock.setup" -}}
{{- $namespaces := include "crossdock.taskNamespaces" . | fromJsonArray }}
{{- $file := deepCopy .Values.setup.file | default (include "crossdock.firstSetup" . | fromYaml) }}
{{- range $name, $cluster := $file.clusters }}
{{- if and (eq (toString $cluster.kind) "kubernetes") (not $cluster.kubeconfig) (not $cluster.external) }}
{{- $known := dict
  "namespace" (first $namespaces)
  "gateway_url" (printf "https://gateway.%s.svc" $.Release.Namespace)
  "router" (dict "namespace" $.Release.Namespace "pod_labels" (include "crossdock.selector" (list $ "inference-router") | fromYaml))
}}
{{- range $key, $value := $known }}
{{- if not (hasKey $cluster $key) }}{{ $_ := set $cluster $key $value }}{{ end }}
{{- end }}
{{- range append (values ($cluster.team_namespaces | default dict)) $cluster.namespace }}
{{- if not (has . $namespaces) }}
{{- fail (printf "the cluster %s uses the namespace %s; add it to tasks.namespaces" $name .) }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}
{{- toYaml $file }}
{{- end }}

{{- define "crossdock.firstSetup" -}}
clusters:
  kubernetes: {kind: kubernetes}
queues:
  cpu: {resources: {cpu: 1, memory: 2Gi}, targets: [{cluster: kubernetes}]}
teams:
  default: {queues: [cpu]}
{{- end }}
