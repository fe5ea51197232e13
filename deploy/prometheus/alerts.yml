# Each alert has a page, docs/alerts/NAME.md. The label `namespace` keeps installations apart, where there is one.
groups:
  - name: crossdock-services
    rules:
      - alert: CrossdockServiceDown
        expr: |
          max by (namespace, service) (max_over_time(crossdock_build_info[1d]))
            unless max by (namespace, service) (crossdock_build_info)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "No replica of {{ $labels.service }} answers."
          runbook: docs/alerts/CrossdockServiceDown.md
      - alert: CrossdockReplicaDown
        expr: up{job=~".*crossdock.*"} == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Prometheus cannot scrape {{ $labels.instance }}."
          runbook: docs/alerts/CrossdockReplicaDown.md
      - alert: CrossdockPostgresUnreachable
        expr: count by (namespace) (crossdock_connected{to="postgres"} == 0)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "Replicas that cannot reach Postgres: {{ $value }}."
          runbook: docs/alerts/CrossdockPostgresUnreachable.md
      - alert: CrossdockNatsUnreachable
        expr: count by (namespace) (crossdock_connected{to="nats"} == 0)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "Replicas that cannot reach NATS: {{ $value }}."
          runbook: docs/alerts/CrossdockNatsUnreachable.md
      - alert: CrossdockNoLeader
        expr: |
          max by (namespace, service) (crossdock_leader) == 0
            and max by (namespace, service) (crossdock_connected{to="postgres"}) == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "No replica of {{ $labels.service }} leads."
          runbook: docs/alerts/CrossdockNoLeader.md
      - alert: CrossdockApiErrors
        expr: |
          sum by (namespace, service) (increase(crossdock_http_responses_total{class="5xx"}[5m])) >= 5
            and sum by (namespace, service) (rate(crossdock_http_responses_total{class="5xx"}[5m]))
              / sum by (namespace, service) (rate(crossdock_http_responses_total[5m])) > 0.05
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.service }} fails over 5% of its requests."
          runbook: docs/alerts/CrossdockApiErrors.md
      - alert: CrossdockCertificateExpiring
        expr: min by (namespace, service, certificate) (crossdock_certificate_expiry_timestamp_seconds) - time() < 14 * 86400
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "A certificate of {{ $labels.service }} ({{ $labels.certificate }}) has less than 14 days left."
          runbook: docs/alerts/CrossdockCertificateExpiring.md
      - alert: CrossdockMetricsMissing
        expr: max by (namespace, service) (crossdock_scrape_failures) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.service }} cannot read some of its figures, so their alerts cannot fire."
          runbook: docs/alerts/CrossdockMetricsMissing.md

  - name: crossdock-messages
    rules:
      - alert: CrossdockOutboxStuck
        expr: max by (namespace, service) (crossdock_outbox_age_seconds) > 60
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.service }} does not publish its events."
          runbook: docs/alerts/CrossdockOutboxStuck.md
      - alert: CrossdockConsumerLagging
        expr: max by (namespace, service, consumer) (crossdock_consumer_lag_seconds) > 60
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.consumer }} is over a minute behind {{ $labels.service }}."
          runbook: docs/alerts/CrossdockConsumerLagging.md
      - alert: CrossdockDeadLetters
        expr: max by (namespace, service) (crossdock_dead_letters) > 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "Messages that {{ $labels.service }} could not apply: {{ $value }}."
          runbook: docs/alerts/CrossdockDeadLetters.md
      - alert: CrossdockWebhookBacklog
        expr: max by (namespace, team) (crossdock_webhook_backlog_age_seconds) > 3600
        for: 10m
        labels: {severity: info}
        annotations:
          summary: "A webhook of team {{ $labels.team }} is over an hour behind."
          runbook: docs/alerts/CrossdockWebhookBacklog.md

  - name: crossdock-work
    rules:
      - alert: CrossdockLauncherSilent
        # A cluster that is drained and empty needs no launcher.
        expr: |
          max by (namespace, cluster) (crossdock_cluster_launcher_up) == 0
            unless (
              max by (namespace, cluster) (crossdock_cluster_drained) == 1
                unless max by (namespace, cluster) (crossdock_cluster_allocated) > 0
            )
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "The launcher of cluster {{ $labels.cluster }} is silent."
          runbook: docs/alerts/CrossdockLauncherSilent.md
      - alert: CrossdockClusterDown
        expr: |
          max by (namespace, cluster) (crossdock_cluster_up) == 0
            unless (
              max by (namespace, cluster) (crossdock_cluster_drained) == 1
                unless max by (namespace, cluster) (crossdock_cluster_allocated) > 0
            )
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Cluster {{ $labels.cluster }} does not answer its launcher."
          runbook: docs/alerts/CrossdockClusterDown.md
      - alert: CrossdockLongQueueWait
        expr: max by (namespace, team, queue, stage) (crossdock_queue_longest_wait_seconds) > 12 * 3600
        for: 10m
        labels: {severity: info}
        annotations:
          summary: "A task of team {{ $labels.team }} in queue {{ $labels.queue }} has waited over 12 hours."
          runbook: docs/alerts/CrossdockLongQueueWait.md
      - alert: CrossdockGpusIdle
        expr: |
          sum by (namespace, team) (rate(crossdock_gpu_use_ratio_bucket{le="0.05"}[15m]))
            / sum by (namespace, team) (rate(crossdock_gpu_use_ratio_count[15m])) > 0.5
        for: 2h
        labels: {severity: info}
        annotations:
          summary: "Most of the GPUs that team {{ $labels.team }} holds are idle."
          runbook: docs/alerts/CrossdockGpusIdle.md
      - alert: CrossdockInferenceErrors
        expr: |
          sum by (namespace, team, endpoint) (rate(crossdock_router_errors_total{kind=~"unavailable|engine_.*|internal_error"}[5m]))
            / sum by (namespace, team, endpoint) (rate(crossdock_router_requests_total[5m])) > 0.05
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Endpoint {{ $labels.endpoint }} of team {{ $labels.team }} fails over 5% of its requests."
          runbook: docs/alerts/CrossdockInferenceErrors.md
