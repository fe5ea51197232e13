# docs/helm.md is the manual. A key that is not known is refused.

image:
  # Where you pushed the images: REGISTRY/crossdock/SERVICE:VERSION.
  registry: ""
  # Of each service that names none. Default: the chart's appVersion.
  version: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# Where people and applications reach them. Default: the ingress's hosts, else `kubectl port-forward`.
urls:
  gateway: ""
  router: ""

# Each takes `enabled`, `version`, `replicas`, `resources`, `service`, `volumes`, `volumeMounts`, and what `pods` takes.
services:
  gateway:
    enabled: true
    replicas: 2
  scheduler:
    enabled: true
    replicas: 1
  metrics-ingest:
    enabled: true
    replicas: 1
  model-registry:
    enabled: true
    replicas: 1
  serving-manager:
    enabled: true
    replicas: 1
  inference-router:
    enabled: true
    replicas: 2
    # Requests' bodies may take 512Mi, and their copies as much again.
    resources: {limits: {memory: 1536Mi}}
  pipeline-controller:
    enabled: true
    replicas: 1
  webhook-dispatcher:
    enabled: true
    replicas: 1
  clearml-bridge:
    enabled: false
    replicas: 1
  k8s-renderer:
    enabled: true
    replicas: 1
  slurm-submitter:
    enabled: false
    replicas: 1
  host-launcher:
    enabled: false
    replicas: 1

# For every service. A service's own settings are merged over these.
pods:
  resources:
    requests: {cpu: 50m, memory: 128Mi}
    limits: {memory: 1Gi}
  # NAME: text, or NAME: {valueFrom: ...}
  env: {}
  annotations: {}
  nodeSelector: {}
  tolerations: []
  affinity: {}
  priorityClassName: ""

stopping:
  # A pod that is replaced takes new requests for this long, while Services and balancers notice.
  delaySeconds: 5
  # Then a router's open requests have this long to end.
  routerSeconds: 120

tasks:
  # Where k8s-renderer may run jobs. Default: the release's namespace with `-tasks`.
  namespaces: []
  # Makes those that are missing, at the `restricted` Pod Security level. They outlast the release.
  createNamespaces: true
  # Each adds to k8s-renderer's permissions.
  kubeflow: false
  kueue: false

setup:
  # Applies `file` after each install and upgrade. Turn it off to use `crossdock apply` yourself.
  enabled: true
  # The set-up file: clusters, queues and teams. Default: one of each, on this cluster.
  file: {}

postgres:
  # One server, with no standby.
  bundled: true
  # Of your own server, with `bundled: false`.
  host: ""
  port: 5432
  image: docker.io/library/postgres:17.9-bookworm
  storage: {size: 20Gi}
  resources:
    requests: {cpu: 100m, memory: 256Mi}

nats:
  # One server.
  bundled: true
  # HOST:PORT of your own servers, with `bundled: false`, and how many of them keep the stream.
  servers: []
  streamReplicas: 1
  image: docker.io/library/nats:2.12.12-alpine
  storage: {size: 5Gi}
  resources:
    requests: {cpu: 50m, memory: 64Mi}

# Models, checkpoints and code go to a volume, unless `s3.store` is set.
files:
  storage: {size: 100Gi, accessMode: ReadWriteOnce}
  s3:
    # s3://bucket/prefix
    store: ""
    endpoint: ""
    publicEndpoint: ""
    region: us-east-1

backup:
  # A PersistentVolumeClaim of yours. With it, a CronJob writes backups there, and removes all but the last `keep`.
  claim: ""
  schedule: "0 3 * * *"
  keep: 7
  # Whether they hold the file store too.
  files: true
  # The Postgres role, whose password is postgres/superuser.password among the credentials.
  user: postgres
  # A file in that claim, to restore into a new installation. No service runs while this is set.
  restore: ""

ingress:
  enabled: false
  className: ""
  # `tlsSecret` defaults to the service's own certificate.
  gateway: {host: "", tlsSecret: ""}
  router: {host: "", tlsSecret: ""}
  # A wildcard, such as "*.workbenches.example.org". It needs a `tlsSecret`.
  workbenches: {host: "", tlsSecret: ""}
  annotations: {}
  # The networks of the controller's pods. The audit log believes their X-Forwarded-For.
  trustedProxies: []

# Single sign-on. The client's secret is the file gateway/oidc.secret among the credentials.
oidc:
  issuer: ""
  clientId: ""

networkPolicies:
  enabled: true
  # Who may call the gateway and the router, besides the services and tasks, as a policy's `from`. Default: anyone.
  clients: []
  # Who may read metrics. Default: nobody.
  scrapers: []

monitoring:
  # For the Prometheus Operator.
  podMonitor: false
  # Makes a PrometheusRule: --set-file monitoring.rules=deploy/prometheus/alerts.yml
  rules: ""
  labels: {}

tracing:
  # A collector that takes OTLP over HTTP, and a trace's page, with {trace_id}.
  otlpEndpoint: ""
  traceUrl: ""
