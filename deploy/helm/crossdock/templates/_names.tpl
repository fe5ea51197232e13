{{/* These take (list $ PART). No version is among the labels: a new one would replace every pod. */}}

{{- define "crossdock.selector" -}}
app.kubernetes.io/name: crossdock
app.kubernetes.io/component: {{ index . 1 }}
{{- end }}

{{- define "crossdock.labels" -}}
{{ include "crossdock.selector" . }}
app.kubernetes.io/instance: {{ (first .).Release.Name }}
app.kubernetes.io/managed-by: {{ (first .).Release.Service }}
{{- end }}

{{- define "crossdock.metadata" -}}
name: {{ index . 1 }}
namespace: {{ (first .).Release.Namespace }}
labels: {{- include "crossdock.labels" . | nindent 2 }}
{{- end }}

{{- define "crossdock.image" -}}
{{- $ := first . }}
{{- $name := index . 1 }}
{{- $registry := required "set image.registry to where you pushed Crossdock's images" $.Values.image.registry }}
{{- $version := (get $.Values.services $name).version | default $.Values.image.version | default $.Chart.AppVersion }}
{{- printf "%s/crossdock/%s:%s" (trimSuffix "/" $registry) $name $version }}
{{- end }}

{{- define "crossdock.publicUrl" -}}
{{- $ := first . }}
{{- $door := index . 1 }}
{{- $host := and $.Values.ingress.enabled (get $.Values.ingress $door).host }}
{{- $forwarded := get (dict "gateway" "localhost:8470" "router" "localhost:8471") $door }}
{{- get $.Values.urls $door | default (printf "https://%s" ($host | default $forwarded)) | trimSuffix "/" }}
{{- end }}

{{/* These take $. */}}

{{- define "crossdock.taskNamespaces" -}}
{{ .Values.tasks.namespaces | default (list (printf "%s-tasks" .Release.Namespace)) | toJson }}
{{- end }}

{{/* Each service that listens, and those that call it. The rest are launchers, which only dial out. */}}
{{- define "crossdock.callers" -}}
gateway: [scheduler, inference-router, clearml-bridge, k8s-renderer, slurm-submitter, host-launcher, setup]
scheduler: [gateway, metrics-ingest, model-registry, serving-manager, inference-router, pipeline-controller, webhook-dispatcher]
metrics-ingest: [gateway, scheduler, pipeline-controller]
model-registry: [gateway, scheduler, serving-manager, pipeline-controller]
serving-manager: [gateway, model-registry, inference-router, pipeline-controller]
inference-router: [gateway]
pipeline-controller: [gateway, model-registry]
webhook-dispatcher: [gateway]
clearml-bridge: [gateway]
{{- end }}

{{- define "crossdock.withDatabase" -}}
[gateway, scheduler, metrics-ingest, model-registry, serving-manager, pipeline-controller, webhook-dispatcher, clearml-bridge]
{{- end }}
