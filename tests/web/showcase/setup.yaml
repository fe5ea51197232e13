# Every cluster is this machine, and its GPUs are only counted.
clusters:
  atlas: {kind: host, capacity: {gpu_types: {a100: 8}, cpu: 64, memory: 512Gi}, python: &python PYTHON, env: &env {
    CROSSDOCK_MONITOR_SECONDS: "5", OPENBLAS_NUM_THREADS: "1"}}
  borealis: {kind: host, capacity: {gpu_types: {l4: 6}, cpu: 48, memory: 192Gi}, python: *python, env: *env}
  local: {kind: host, capacity: {cpu: 16}, python: *python, env: *env}
queues:
  train:
    description: Any GPU, A100s first
    resources: {gpu: 1, cpu: 4, memory: 16Gi}
    time_limit: 12h
    grace: 30s
    targets: [{cluster: atlas}, {cluster: borealis}]
  train-a100:
    description: A100s only
    resources: {gpu: 2, cpu: 8, memory: 64Gi}
    time_limit: 2d
    targets: [{cluster: atlas}]
  serve:
    description: Half an L4, for endpoints
    resources: {gpu: 0.5, cpu: 2, memory: 8Gi}
    maximum: {gpu: 1}
    targets: [{cluster: borealis}]
  local:
    description: No GPU
    resources: {cpu: 1}
    targets: [{cluster: local}]
teams:
  research:
    queues: [train, train-a100, serve, local]
    guaranteed: {gpu: 4}
    limit: {gpu: 8}
    weight: 2
  vision:
    queues: [train, train-a100, local]
    guaranteed: {gpu: 6}
    limit: {gpu: 10}
    user_limit: {gpu: 6}
  speech:
    queues: [train, local]
    guaranteed: {gpu: 2}
    limit: {gpu: 4}
    budget: {gpu_hours: 500, period: month}
engines:
  small:
    description: Serves the small question classifier that this project trains
    command: [python, "{model_dir}/engine.py", "{host}", "{port}", "{model_dir}"]
    options:
      word_delay: {type: number, minimum: 0, maximum: 5, help: Seconds between the words of an answer.}
