{{- /* What k8s-renderer needs in each namespace of tasks. */}}
{{- if (get .Values.services "k8s-renderer").enabled }}
{{- $labels := include "crossdock.labels" (list . "k8s-renderer") }}
{{- $account := list (dict "kind" "ServiceAccount" "name" "k8s-renderer" "namespace" .Release.Namespace) }}
apiVersion: v1
kind: ServiceAccount
metadata: {{- include "crossdock.metadata" (list . "k8s-renderer") | nindent 2 }}
automountServiceAccountToken: false
{{- range $namespace := include "crossdock.taskNamespaces" . | fromJsonArray }}
{{- $found := lookup "v1" "Namespace" "" $namespace }}
{{- $ours := eq (dig "metadata" "annotations" "meta.helm.sh/release-namespace" "" $found) $.Release.Namespace }}
{{- if and $.Values.tasks.createNamespaces (or (not $found) $ours) }}
---
apiVersion: v1
kind: Namespace
metadata:
  name: {{ quote $namespace }}
  labels:
    pod-security.kubernetes.io/enforce: {{ dig "metadata" "labels" "pod-security.kubernetes.io/enforce" "restricted" $found }}
  {{- /* Deleting it would take teams' volumes along. */}}
  annotations: {helm.sh/resource-policy: keep}
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: crossdock-launcher
  namespace: {{ quote $namespace }}
  labels: {{- $labels | nindent 4 }}
rules:
  - {apiGroups: [batch], resources: [jobs], verbs: [create, get, list, watch, delete]}
  - {apiGroups: [""], resources: [pods], verbs: [list, watch, delete]}
  - {apiGroups: [""], resources: [pods/log], verbs: [get]}
  - {apiGroups: [""], resources: [events], verbs: [list, watch]}
  - {apiGroups: [""], resources: [secrets, services], verbs: [create, list, patch, delete]}
  - {apiGroups: [networking.k8s.io], resources: [networkpolicies], verbs: [create, list, patch, delete]}
  {{- if $.Values.tasks.kubeflow }}
  - {apiGroups: [trainer.kubeflow.org], resources: [trainjobs], verbs: [create, get, list, watch, delete]}
  - {apiGroups: [trainer.kubeflow.org], resources: [trainingruntimes], verbs: [get]}
  {{- end }}
  {{- if $.Values.tasks.kueue }}
  - {apiGroups: [kueue.x-k8s.io], resources: [workloads], verbs: [list, watch]}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: crossdock-launcher
  namespace: {{ quote $namespace }}
  labels: {{- $labels | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: crossdock-launcher}
subjects: {{ toJson $account }}
{{- end }}
{{- if .Values.tasks.kubeflow }}
{{- $name := printf "crossdock-runtimes-%s" .Release.Namespace }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}
  labels: {{- $labels | nindent 4 }}
rules:
  - {apiGroups: [trainer.kubeflow.org], resources: [clustertrainingruntimes], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $name }}
  labels: {{- $labels | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $name }}}
subjects: {{ toJson $account }}
{{- end }}
{{- end }}
