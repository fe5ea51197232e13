global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [/etc/prometheus/rules/alerts.yml]

scrape_configs:
  - job_name: crossdock
    static_configs:
      - targets:
          - gateway:9090
          - scheduler:9090
          - metrics-ingest:9090
          - model-registry:9090
          - serving-manager:9090
          - inference-router:9090
          - pipeline-controller:9090
          - webhook-dispatcher:9090
          - clearml-bridge:9090
          - slurm-submitter:9090
          - k8s-renderer:9090
          - host-launcher:9090
