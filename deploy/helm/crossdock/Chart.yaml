apiVersion: v2
name: crossdock
description: An open control plane over Slurm, Kubernetes and plain hosts
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.29.0-0"
