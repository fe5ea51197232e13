# Crossdock on one machine, with a container for each part. See docs/compose.md.
#   docker compose up --build --detach --wait
name: crossdock

x-container: &container
  user: 10001:10001
  init: true
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: [no-new-privileges:true]
  restart: unless-stopped
  logging: {driver: local}
  networks: [services]
  depends_on: &prepared
    prepare: {condition: service_completed_successfully}

x-check: &check
  interval: 5s
  timeout: 5s
  retries: 6
  start_period: 2m

x-build: &build
  context: .
  dockerfile: deploy/Dockerfile

x-service: &service
  <<: *container
  healthcheck:
    <<: *check
    test:
      - CMD
      - python
      - -ISc
      - import socket; s = socket.create_connection(('127.0.0.1', 9090)); s.sendall(b'GET /readyz HTTP/1.1\r\nHost:localhost\r\n\r\n'); assert s.recv(12) == b'HTTP/1.1 200'
  environment: &launcher-settings
    CROSSDOCK_KEYS_DIR: /etc/crossdock
    CROSSDOCK_CA_FILE: /etc/crossdock/ca.crt
    CROSSDOCK_GATEWAY_URL: https://gateway:8080

x-listener-settings: &listener-settings
  <<: *launcher-settings
  CROSSDOCK_TLS_CERT_FILE: /etc/crossdock/tls.crt
  CROSSDOCK_TLS_KEY_FILE: /etc/crossdock/tls.key
  CROSSDOCK_NATS_PASSWORD_FILE: /etc/crossdock/nats.password
  CROSSDOCK_SCHEDULER_URL: https://scheduler:8080
  CROSSDOCK_METRICS_INGEST_URL: https://metrics-ingest:8080
  CROSSDOCK_MODEL_REGISTRY_URL: https://model-registry:8080
  CROSSDOCK_SERVING_MANAGER_URL: https://serving-manager:8080
  CROSSDOCK_INFERENCE_ROUTER_URL: https://inference-router:8080
  CROSSDOCK_PIPELINE_CONTROLLER_URL: https://pipeline-controller:8080
  CROSSDOCK_WEBHOOK_DISPATCHER_URL: https://webhook-dispatcher:8080
  CROSSDOCK_PUBLIC_URL: https://${CROSSDOCK_PUBLIC_NAME:-localhost}:${CROSSDOCK_GATEWAY_PORT:-8470}
  CROSSDOCK_ROUTER_URL: https://${CROSSDOCK_PUBLIC_NAME:-localhost}:${CROSSDOCK_ROUTER_PORT:-8471}
  OTEL_EXPORTER_OTLP_ENDPOINT: http://jaeger:4318

x-with-database: &with-database
  <<: *service
  networks: [services, database]
  depends_on:
    # It makes the stream, and waits for the servers.
    gateway: {condition: service_healthy}
  environment: &settings
    <<: *listener-settings
    CROSSDOCK_DATABASE_PASSWORD_FILE: /etc/crossdock/database.password

x-store-settings: &store-settings
  CROSSDOCK_STORE: s3://crossdock/store
  CROSSDOCK_S3_ENDPOINT: https://s3:8333
  CROSSDOCK_S3_ACCESS_KEY_FILE: /etc/crossdock/s3.access-key
  CROSSDOCK_S3_SECRET_KEY_FILE: /etc/crossdock/s3.secret-key
  # Clients cannot reach the store, so files pass through the gateway.
  CROSSDOCK_S3_PRESIGN: "false"

services:
  prepare:
    <<: *container
    build: {<<: *build, target: scheduler}
    entrypoint: [sh, /prepare.sh]
    user: "0:0"
    cap_add: [CHOWN, DAC_OVERRIDE, FOWNER]
    restart: "no"
    depends_on: {}
    networks: []
    network_mode: none
    environment:
      PUBLIC_NAME: ${CROSSDOCK_PUBLIC_NAME:-localhost}
    volumes:
      - ./deploy/compose/prepare.sh:/prepare.sh:ro
      - authority-credentials:/credentials/authority
      - gateway-credentials:/credentials/gateway
      - scheduler-credentials:/credentials/scheduler
      - metrics-ingest-credentials:/credentials/metrics-ingest
      - model-registry-credentials:/credentials/model-registry
      - serving-manager-credentials:/credentials/serving-manager
      - inference-router-credentials:/credentials/inference-router
      - pipeline-controller-credentials:/credentials/pipeline-controller
      - webhook-dispatcher-credentials:/credentials/webhook-dispatcher
      - clearml-bridge-credentials:/credentials/clearml-bridge
      - slurm-submitter-credentials:/credentials/slurm-submitter
      - k8s-renderer-credentials:/credentials/k8s-renderer
      - host-launcher-credentials:/credentials/host-launcher
      - backup-credentials:/credentials/backup
      - postgres-credentials:/credentials/postgres
      - nats-credentials:/credentials/nats
      - s3-credentials:/credentials/s3
      - grafana-credentials:/credentials/grafana
      - postgres-data:/data/postgres
      - nats-data:/data/nats
      - s3-data:/data/s3
      - jaeger-data:/data/jaeger
      - prometheus-data:/data/prometheus
      - grafana-data:/data/grafana

  gateway:
    <<: *with-database
    build: {<<: *build, target: gateway}
    networks: [services, database, tasks]
    depends_on:
      <<: *prepared
      postgres: {condition: service_healthy}
      nats: {condition: service_healthy}
    ports: ["${CROSSDOCK_LISTEN_ADDRESS:-127.0.0.1}:${CROSSDOCK_GATEWAY_PORT:-8470}:8080"]
    environment:
      <<: *settings
      CROSSDOCK_NATS_URL: tls://gateway@nats:4222
      CROSSDOCK_DATABASE_URL: postgresql://gateway@postgres/crossdock?sslmode=verify-full
      CROSSDOCK_OPERATOR_TOKEN_FILE: /etc/crossdock/operator.token
      CROSSDOCK_CLEARML_BRIDGE_URL: https://clearml-bridge:8080
    volumes: [gateway-credentials:/etc/crossdock:ro]

  scheduler:
    <<: *with-database
    build: {<<: *build, target: scheduler}
    environment:
      <<: *settings
      CROSSDOCK_NATS_URL: tls://scheduler@nats:4222
      CROSSDOCK_DATABASE_URL: postgresql://scheduler@postgres/crossdock?sslmode=verify-full
      CROSSDOCK_TRACE_URL: http://localhost:${CROSSDOCK_JAEGER_PORT:-16686}/trace/{trace_id}
      CROSSDOCK_LOCAL_CLUSTER: >-
        {"kind": "host", "capacity": {"cpu": ${CROSSDOCK_LOCAL_CPUS:-4}}, "node_address": "host-launcher",
        "gateway_url": "https://gateway:8080"}
    volumes: [scheduler-credentials:/etc/crossdock:ro]

  metrics-ingest:
    <<: *with-database
    build: {<<: *build, target: metrics-ingest}
    environment:
      <<: *settings
      CROSSDOCK_NATS_URL: tls://metrics-ingest@nats:4222
      CROSSDOCK_DATABASE_URL: postgresql://metrics_ingest@postgres/crossdock?sslmode=verify-full
    volumes: [metrics-ingest-credentials:/etc/crossdock:ro]

  model-registry:
    <<: *with-database
    build: {<<: *build, target: model-registry}
    networks: [services, database, storage]
    environment:
      <<: [*settings, *store-settings]
      CROSSDOCK_NATS_URL: tls://model-registry@nats:4222
      CROSSDOCK_DATABASE_URL: postgresql://model_registry@postgres/crossdock?sslmode=verify-full
    volumes: [model-registry-credentials:/etc/crossdock:ro]

  serving-manager:
    <<: *with-database
    build: {<<: *build, target: serving-manager}
    environment:
      <<: *settings
      CROSSDOCK_NATS_URL: tls://serving-manager@nats:4222
      CROSSDOCK_DATABASE_URL: postgresql://serving_manager@postgres/crossdock?sslmode=verify-full
    volumes: [serving-manager-credentials:/etc/crossdock:ro]

  pipeline-controller:
    <<: *with-database
    build: {<<: *build, target: pipeline-controller}
    environment:
      <<: *settings
      CROSSDOCK_NATS_URL: tls://pipeline-controller@nats:4222
      CROSSDOCK_DATABASE_URL: postgresql://pipeline_controller@postgres/crossdock?sslmode=verify-full
    volumes: [pipeline-controller-credentials:/etc/crossdock:ro]

  webhook-dispatcher:
    <<: *with-database
    build: {<<: *build, target: webhook-dispatcher}
    environment:
      <<: *settings
      CROSSDOCK_NATS_URL: tls://webhook-dispatcher@nats:4222
      CROSSDOCK_DATABASE_URL: postgresql://webhook_dispatcher@postgres/crossdock?sslmode=verify-full
    volumes: [webhook-dispatcher-credentials:/etc/crossdock:ro]

  # An upload lies in its volume until it is stored.
  clearml-bridge:
    <<: *with-database
    build: {<<: *build, target: clearml-bridge}
    environment:
      <<: *settings
      CROSSDOCK_NATS_URL: tls://clearml-bridge@nats:4222
      CROSSDOCK_DATABASE_URL: postgresql://clearml_bridge@postgres/crossdock?sslmode=verify-full
    volumes: [clearml-bridge-credentials:/etc/crossdock:ro, clearml-bridge-data:/var/lib/crossdock]

  inference-router:
    <<: *service
    build: {<<: *build, target: inference-router}
    networks: [services, tasks]
    ports: ["${CROSSDOCK_LISTEN_ADDRESS:-127.0.0.1}:${CROSSDOCK_ROUTER_PORT:-8471}:8080"]
    stop_grace_period: 30s
    environment:
      <<: *listener-settings
      CROSSDOCK_NATS_URL: tls://inference-router@nats:4222
    volumes: [inference-router-credentials:/etc/crossdock:ro, inference-router-data:/var/lib/crossdock]

  slurm-submitter:
    <<: *service
    build: {<<: *build, target: slurm-submitter}
    volumes: [slurm-submitter-credentials:/etc/crossdock:ro]

  k8s-renderer:
    <<: *service
    build: {<<: *build, target: k8s-renderer}
    volumes: [k8s-renderer-credentials:/etc/crossdock:ro]

  # The queue `local` runs its tasks in this container.
  host-launcher:
    <<: *service
    build: {<<: *build, target: host-launcher}
    networks: [tasks]
    tmpfs: ["/tmp:exec"]
    shm_size: 2gb
    volumes: [host-launcher-credentials:/etc/crossdock:ro, host-launcher-data:/var/lib/crossdock]

  # Only for `docker compose run`.
  backup:
    <<: *container
    profiles: [backup]
    build: {<<: *build, target: model-registry}
    command: [backup, --help]
    restart: "no"
    # The backup leaves by standard output, and must not be copied to a log.
    logging: {driver: none}
    networks: [database, storage]
    depends_on:
      <<: *prepared
      postgres: {condition: service_healthy}
      s3: {condition: service_healthy}
    environment:
      <<: *store-settings
      CROSSDOCK_CA_FILE: /etc/crossdock/ca.crt
      CROSSDOCK_DATABASE_URL: postgresql://postgres@postgres/crossdock?sslmode=verify-full
      CROSSDOCK_DATABASE_PASSWORD_FILE: /etc/backup/superuser.password
    volumes:
      - model-registry-credentials:/etc/crossdock:ro
      - backup-credentials:/etc/backup:ro
      - gateway-credentials:/credentials/gateway
      - scheduler-credentials:/credentials/scheduler
      - webhook-dispatcher-credentials:/credentials/webhook-dispatcher

  postgres:
    <<: *container
    image: docker.io/library/postgres:17.9-bookworm
    entrypoint: [sh, /postgres.sh]
    user: 999:999
    networks: [database]
    shm_size: 256mb
    stop_signal: SIGINT
    stop_grace_period: 1m
    environment: {PGDATA: /var/lib/postgresql/data/17, PGHOST: /tmp}
    healthcheck: {<<: *check, test: [CMD, pg_isready, --host, 127.0.0.1]}
    volumes:
      - ./deploy/compose/postgres.sh:/postgres.sh:ro
      - postgres-credentials:/etc/crossdock:ro
      - postgres-data:/var/lib/postgresql/data

  nats:
    <<: *container
    image: docker.io/library/nats:2.12.12-alpine
    entrypoint: [nats-server, --config, /etc/nats.conf]
    healthcheck: {<<: *check, test: [CMD, wget, -qO/dev/null, "http://127.0.0.1:8222/healthz"]}
    volumes: [./deploy/compose/nats.conf:/etc/nats.conf:ro, nats-credentials:/etc/crossdock:ro, nats-data:/data]

  s3:
    <<: *container
    image: docker.io/chrislusf/seaweedfs:4.18
    entrypoint: [sh, /s3.sh]
    networks: [storage]
    stop_grace_period: 30s
    healthcheck:
      <<: *check
      test: [CMD-SHELL, "wget -qO/dev/null http://127.0.0.1:8888/buckets/crossdock/ && netstat -ltn | grep -q ':8333 '"]
    volumes: [./deploy/compose/s3.sh:/s3.sh:ro, s3-credentials:/etc/crossdock:ro, s3-data:/data]

  jaeger:
    <<: *container
    image: docker.io/jaegertracing/jaeger:2.19.0
    command: [--config, /etc/jaeger.yml]
    # It has no sign-in, and shows every team's traces.
    ports: ["127.0.0.1:${CROSSDOCK_JAEGER_PORT:-16686}:16686"]
    healthcheck: {<<: *check, test: [CMD, wget, -qO/dev/null, "http://127.0.0.1:13133/status"]}
    volumes: [./deploy/compose/jaeger.yml:/etc/jaeger.yml:ro, jaeger-data:/data]

  prometheus:
    <<: *container
    image: docker.io/prom/prometheus:v3.5.0
    entrypoint: [prometheus]
    command:
      - --config.file=/etc/prometheus/prometheus.yml
      - --storage.tsdb.path=/prometheus
      - --storage.tsdb.retention.time=30d
    user: 65534:65534
    networks: [services, tasks]
    healthcheck: {<<: *check, test: [CMD, wget, -qO/dev/null, "http://127.0.0.1:9090/-/ready"]}
    volumes:
      - ./deploy/compose/prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ./deploy/prometheus:/etc/prometheus/rules:ro
      - prometheus-data:/prometheus

  grafana:
    <<: *container
    image: docker.io/grafana/grafana:12.4.14
    user: "472:0"
    ports: ["${CROSSDOCK_LISTEN_ADDRESS:-127.0.0.1}:${CROSSDOCK_GRAFANA_PORT:-3000}:3000"]
    environment:
      GF_SECURITY_ADMIN_PASSWORD__FILE: /etc/crossdock/admin.password
      GF_SECURITY_COOKIE_SECURE: "true"
      GF_SERVER_PROTOCOL: https
      GF_SERVER_CERT_FILE: /etc/crossdock/tls.crt
      GF_SERVER_CERT_KEY: /etc/crossdock/tls.key
      GF_SERVER_ROOT_URL: https://${CROSSDOCK_PUBLIC_NAME:-localhost}:${CROSSDOCK_GRAFANA_PORT:-3000}
      # Each of the rest would call its makers, or Gravatar.
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      GF_ANALYTICS_CHECK_FOR_PLUGIN_UPDATES: "false"
      GF_NEWS_NEWS_FEED_ENABLED: "false"
      GF_PLUGINS_PREINSTALL_DISABLED: "true"
      GF_PLUGINS_PUBLIC_KEY_RETRIEVAL_DISABLED: "true"
      GF_SECURITY_DISABLE_GRAVATAR: "true"
    healthcheck:
      <<: *check
      test: [CMD, curl, -fsS, --cacert, /etc/crossdock/ca.crt, "https://127.0.0.1:3000/api/health"]
    volumes:
      - ./deploy/grafana/provisioning/dashboards:/etc/grafana/provisioning/dashboards:ro
      - ./deploy/grafana/provisioning/datasources:/etc/grafana/provisioning/datasources:ro
      - ./deploy/grafana/dashboards:/etc/grafana/dashboards:ro
      - grafana-credentials:/etc/crossdock:ro
      - grafana-data:/var/lib/grafana

networks:
  services:
  tasks:
  database: {internal: true}
  storage: {internal: true}

volumes:
  authority-credentials:
  gateway-credentials:
  scheduler-credentials:
  metrics-ingest-credentials:
  model-registry-credentials:
  serving-manager-credentials:
  inference-router-credentials:
  pipeline-controller-credentials:
  webhook-dispatcher-credentials:
  clearml-bridge-credentials:
  slurm-submitter-credentials:
  k8s-renderer-credentials:
  host-launcher-credentials:
  backup-credentials:
  postgres-credentials:
  nats-credentials:
  s3-credentials:
  grafana-credentials:
  clearml-bridge-data:
  inference-router-data:
  host-launcher-data:
  postgres-data:
  nats-data:
  s3-data:
  jaeger-data:
  prometheus-data:
  grafana-data:
