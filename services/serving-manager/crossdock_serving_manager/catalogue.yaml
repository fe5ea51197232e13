# The built-in engines. Each entry is a `crossdock_proto.engines.Engine`, as one in the set-up file is.

vllm:
  description: vLLM. Batches requests, and shares one copy of the model among its adapters.
  # A flag that takes a list is never last, so that an endpoint's `args` cannot add to it.
  command: [vllm, serve, "{model_dir}", --served-model-name, "{name}", --host, "{host}", --port, "{port}"]
  requirements: |
    vllm
  env:
    DO_NOT_TRACK: "1"
    HF_HUB_DISABLE_TELEMETRY: "1"
    HF_HUB_DISABLE_UPDATE_CHECK: "1"
    VLLM_NO_USAGE_STATS: "1"
    # Its own processes talk without a key, and a replica has one node.
    VLLM_HOST_IP: 127.0.0.1
  key_variable: VLLM_API_KEY
  # `--api-key` wins over the variable, and `--config` can hold it. The others would hide it from the router.
  reserved_flags: [--api-key, --config, --model, --uds, --grpc, --headless, --ssl-certfile, --ssl-keyfile]
  with_adapters:
    command: [vllm, serve, "{model_dir}", --served-model-name, "{name}", --lora-modules, "{adapters}", --enable-lora,
              --host, "{host}", --port, "{port}"]
  options:
    max_model_len:
      type: integer
      minimum: 1
      help: The most tokens in a prompt and its answer. Lower it if the model does not fit.
    gpu_memory_utilization:
      type: number
      minimum: 0.01
      maximum: 1
      default: "{gpu_memory}"
      help: The fraction of each whole GPU's memory to take. Default is 90% of the replica's share.
    kv_cache_memory_bytes:
      type: integer
      minimum: 1
      help: The size of the KV cache on each GPU, in place of what the fraction leaves.
    tensor_parallel_size:
      type: integer
      minimum: 1
      default: "{gpus}"
      default_unless: [pipeline_parallel_size, data_parallel_size]
      help: How many GPUs share each layer. Default is all of the replica's.
    pipeline_parallel_size:
      type: integer
      minimum: 1
      help: How many GPUs the layers are dealt out to.
    data_parallel_size:
      type: integer
      minimum: 1
      help: How many copies of the model one replica runs.
    dtype:
      type: string
      choices: [auto, bfloat16, float16, float32]
      help: The type of the weights and activations.
    quantization:
      type: string
      help: A method such as fp8 or awq. Default is what the model's configuration says.
    kv_cache_dtype:
      type: string
      help: The type of the KV cache, such as fp8.
    max_num_seqs:
      type: integer
      minimum: 1
      help: The most requests in one batch.
    max_num_batched_tokens:
      type: integer
      minimum: 1
      help: The most tokens in one batch.
    enable_prefix_caching:
      type: boolean
      false_flag: --no-enable-prefix-caching
      help: Reuse the work on prompts that begin alike.
    enforce_eager:
      type: boolean
      help: Do not compile the model or record CUDA graphs. It starts sooner and answers more slowly.
    runner:
      type: string
      choices: [auto, generate, pooling]
      help: Whether the model writes text or, with pooling, gives embeddings.
    enable_auto_tool_choice:
      type: boolean
      help: Let the model decide to call tools. Needs tool_call_parser.
    tool_call_parser:
      type: string
      help: How the model writes a tool call, such as hermes or llama3_json.
    reasoning_parser:
      type: string
      help: How the model marks its reasoning, such as qwen3.
    seed:
      type: integer
      minimum: 0
      help: For the random numbers.
    trust_remote_code:
      type: boolean
      help: Run the Python files in the model's folder.
    max_loras:
      type: integer
      minimum: 1
      default: "{adapter_count}"
      help: The most adapters on the GPU at once. Default is all of them.
    max_cpu_loras:
      type: integer
      minimum: 1
      help: The most adapters in the node's memory, at least max_loras. Default is max_loras.
    max_lora_rank:
      type: integer
      choices: [1, 8, 16, 32, 64, 128, 256, 320, 512]
      default: "{adapter_rank}"
      help: The highest rank of an adapter. Default is the least that fits them all.

transformers:
  description: Hugging Face's `transformers serve`. Runs on a CPU too, and suits small models and trials.
  # It knows a model only by the path that it was given, and {name} is also a link to the model's folder.
  command: [transformers, serve, "{name}", --host, "{host}", --port, "{port}"]
  requirements: |
    torch
    transformers[serving]>=5.17,<6
  env:
    DO_NOT_TRACK: "1"
    HF_HUB_DISABLE_TELEMETRY: "1"
    HF_HUB_DISABLE_UPDATE_CHECK: "1"
  with_adapters:
    # Given no model, it loads the one that a request names: here a folder, and never one from the Hub.
    command: [transformers, serve, --model-timeout, "-1", --host, "{host}", --port, "{port}"]
    requirements: |
      peft
    env:
      HF_HUB_OFFLINE: "1"
    loads_on_request: true
  options:
    device:
      type: string
      default: "{device}"
      help: Such as cpu or cuda:0. Default is auto with a GPU, else cpu.
    dtype:
      type: string
      choices: [auto, bfloat16, float16, float32]
      default: "{dtype}"
      help: The type of the weights. Default is auto with a GPU, else float32.
    continuous_batching:
      type: boolean
      help: Answer several requests in one batch.
    cb_max_memory_percent:
      type: number
      minimum: 0.01
      maximum: 1
      default: "{shared_gpu_memory}"
      help: The fraction of the GPU's free memory that continuous batching takes. On a shared GPU, default is 90% of the share.
    attn_implementation:
      type: string
      help: Such as sdpa, eager or flash_attention_2.
    compile:
      type: boolean
      help: Use torch.compile.
    reasoning:
      type: string
      choices: [auto, "on", "off"]
      help: Whether a model that can reason does.
    seed:
      type: integer
      minimum: 0
      flag: --default-seed
      help: For the random numbers.
    trust_remote_code:
      type: boolean
      help: Run the Python files in the model's folder.
