"""From an endpoint's recipe to the command that runs on a node."""

import json

import pytest
from pydantic import ValidationError

from crossdock._serving import placeholders
from crossdock_chassis.problems import Invalid
from crossdock_proto.base import new_id
from crossdock_proto.engines import Engine, EngineOption, Recipe, ServedAdapter
from crossdock_proto.resources import Resources
from crossdock_proto.volumes import VolumeUse
from crossdock_serving_manager import catalogue, engine_options, replica_task
from tests.harness.serving import stored_endpoint

VLLM, TRANSFORMERS = catalogue.BUILT_IN["vllm"], catalogue.BUILT_IN["transformers"]


def recipe(engine=VLLM, options=None, adapters=(), **fields):
    served = [ServedAdapter(name=name, model_id=new_id(), model_name=name) for name in adapters]
    options = engine_options.edited(engine, {}, options or {})
    return Recipe(engine=engine, options=options, adapters=served, **fields)


def task_of(*args, **fields):
    return replica_task.enqueue_replica(stored_endpoint(recipe(*args, **fields)), new_id()).task


def command(engine=VLLM, gpus=1, ranks=None, driver=True, environ=None, **fields):
    ranks = ranks or {}
    plan = json.loads(task_of(engine, adapters=ranks, **fields).command[-1])
    values = {"host": "node", "port": "27000", "model_dir": "/m", "name": plan["name"]}
    values |= placeholders.for_hardware({"CROSSDOCK_GPUS": str(gpus), **(environ or {})}, driver)
    values |= placeholders.for_adapters(list(ranks.values()))
    return " ".join(placeholders.command(plan, values, {name: f"/{name}" for name in ranks}))


def test_the_default_engine_follows_the_gpu_and_a_misspelt_one_is_refused():
    assert catalogue.pick(catalogue.BUILT_IN, None, Resources(gpu=0.5)) is VLLM
    assert catalogue.pick(catalogue.BUILT_IN, None, Resources(gpu=0, cpu=4)) is TRANSFORMERS
    assert catalogue.pick(catalogue.BUILT_IN, "vLLM", Resources()) is VLLM
    with pytest.raises(Invalid, match='did you mean "transformers"'):
        catalogue.pick(catalogue.BUILT_IN, "transformer", Resources())


@pytest.mark.parametrize(
    ("given", "flags"),
    [
        ({"gpus": 0.5}, "--gpu-memory-utilization 0.45 --tensor-parallel-size 1"),
        ({"gpus": 4}, "--gpu-memory-utilization 0.9 --tensor-parallel-size 4"),
        (
            {"gpus": 0.25, "environ": {"CUDA_VISIBLE_DEVICES": "MIG-1f2e"}},
            "--gpu-memory-utilization 0.9 --tensor-parallel-size 1",
        ),
        (
            {"gpus": 4, "options": {"tensor_parallel_size": 2, "gpu_memory_utilization": "0.7"}},
            "--gpu-memory-utilization 0.7 --tensor-parallel-size 2",
        ),
        (
            {"gpus": 2, "options": {"pipeline_parallel_size": 2}},
            "--gpu-memory-utilization 0.9 --pipeline-parallel-size 2",
        ),
        (
            {"gpus": 0.5, "args": ["--gpu_memory_utilization=0.3"]},
            "--tensor-parallel-size 1 --gpu_memory_utilization=0.3",
        ),
    ],
)
def test_the_gpus_set_vllms_share_and_parallelism_unless_the_user_does(given, flags):
    assert command(**given) == f"vllm serve /m --served-model-name chat --host node --port 27000 {flags}"


@pytest.mark.parametrize(
    ("given", "ending"),
    [
        ({"gpus": 0.5}, "--dtype auto --cb-max-memory-percent 0.45"),
        ({"gpus": 1}, "--dtype auto"),
        ({"gpus": 0.25, "environ": {"CUDA_VISIBLE_DEVICES": "MIG-1f2e"}}, "--dtype auto"),
        ({"gpus": 0.5, "options": {"cb_max_memory_percent": 0.2}}, "auto --cb-max-memory-percent 0.2"),
    ],
)
def test_continuous_batching_is_held_to_its_share_only_on_a_shared_gpu(given, ending):
    assert command(TRANSFORMERS, **given).endswith(ending)


@pytest.mark.parametrize(("rank", "limit"), [(1, 1), (4, 8), (16, 16), (17, 32), (600, 600)])
def test_vllms_limits_follow_from_the_adapters(rank, limit):
    words = command(ranks={"a": 1, "b": rank})
    assert "--lora-modules a=/a b=/b --enable-lora" in words
    assert words.endswith(f"--max-loras 2 --max-lora-rank {limit}")


def test_transformers_needs_peft_and_is_kept_off_the_hub_only_with_adapters():
    plain = task_of(TRANSFORMERS)
    assert "peft" not in plain.packages.requirements
    assert "HF_HUB_OFFLINE" not in plain.env
    for task in (task_of(TRANSFORMERS, adapters=["a"]), task_of(TRANSFORMERS, base_id=new_id())):
        assert task.packages.requirements.split() == [*TRANSFORMERS.requirements.split(), "peft"]
        assert task.env["HF_HUB_OFFLINE"] == "1"


def test_a_node_with_no_gpu_computes_in_float32_and_other_braces_stay():
    assert command(TRANSFORMERS, gpus=0.5, driver=False).endswith("--device cpu --dtype float32")
    filled = placeholders.fill(['{"a": 1}', "{other}", "{model_dir}"], {"model_dir": "/{port}", "port": "1"})
    assert filled == ['{"a": 1}', "{other}", "/{port}"]


def test_the_endpoints_image_wins_over_the_engines():
    engine = VLLM.model_copy(update={"image": "site/vllm:1"})
    assert task_of().container.image is None
    assert task_of(engine).container.image == "site/vllm:1"
    assert task_of(engine, image="mine/vllm:2").container.image == "mine/vllm:2"


def test_options_are_read_as_their_types_and_passed_as_flags():
    given = {"--max-model-len": "4096", "enforce_eager": "True", "enable_prefix_caching": "no", "seed": 1.0}
    options = engine_options.edited(VLLM, {}, given | {"trust_remote_code": False})
    assert json.dumps(options) == (
        '{"enable_prefix_caching": false, "enforce_eager": true, "max_model_len": 4096, "seed": 1, '
        '"trust_remote_code": false}'
    )
    words = " ".join(engine_options.words(VLLM, options))
    assert words == "--no-enable-prefix-caching --enforce-eager --max-model-len 4096 --seed 1"
    assert engine_options.words(TRANSFORMERS, {"seed": 0}) == ["--default-seed", "0"]


@pytest.mark.parametrize(
    ("name", "value", "words"),
    [
        ("max_model_len", "4k", 'a whole number of at least 1, not "4k"'),
        ("max_model_len", 0, "at least 1"),
        ("max_model_len", 1.5, "a whole number"),
        ("max_model_len", True, "a whole number"),
        ("max_model_len", 10**400, "a whole number"),
        ("gpu_memory_utilization", 90, "a number of at least 0.01 and at most 1"),
        ("gpu_memory_utilization", "nan", "a number"),
        ("enforce_eager", "maybe", "true or false"),
        ("dtype", "bfloat", 'one of auto, bfloat16, float16, float32, not "bfloat"; did you mean "bfloat16"'),
        ("max_lora_rank", 24, "one of 1, 8, 16"),
        ("quantization", "--api-key=mine", "does not start with a hyphen"),
        ("max_len", None, 'no option "max_len"; did you mean "max_model_len"'),
    ],
)
def test_a_bad_option_is_refused_with_what_it_takes(name, value, words):
    with pytest.raises(Invalid, match=words):
        engine_options.edited(VLLM, {}, {name: value})


def test_an_edit_keeps_the_other_options_and_another_engine_must_know_them():
    earlier = {"max_model_len": 512, "seed": 1}
    assert engine_options.edited(VLLM, earlier, {"seed": None}) == {"max_model_len": 512}
    assert engine_options.edited(TRANSFORMERS, earlier, {"max_model_len": None}) == {"seed": 1}
    with pytest.raises(Invalid, match='"max_model_len", which the transformers engine lacks'):
        engine_options.edited(TRANSFORMERS, earlier, {})


@pytest.mark.parametrize(
    "word",
    [
        "--port",
        "--host=elsewhere",
        "--served_model_name",
        "--api-k",
        "--api-key.a",
        "--config",
        "--lora-modules",
    ],
)
def test_arguments_cannot_move_rename_or_unlock_vllm(word):
    with pytest.raises(Invalid, match="that the router relies on"):
        engine_options.require_harmless(VLLM, ["--max-logprobs", "3", word, "1"])


def test_arguments_that_only_look_reserved_pass_and_a_custom_commands_own_flags_do_not():
    engine_options.require_harmless(VLLM, ["--model-impl", "vllm", "--config-format=hf", "port", "-tp", "2"])
    own = Engine(command=["serve", "-p", "{port}", "--listen={host}", "{model_dir}", "--threads", "2"])
    engine_options.require_harmless(own, ["--threads", "4"])
    for word in ("-p", "--listen"):
        with pytest.raises(Invalid, match=f"cannot have {word}"):
            engine_options.require_harmless(own, [word, "1"])


@pytest.mark.parametrize(
    "option",
    [
        {"type": "integer", "choices": ["a"]},
        {"type": "string", "minimum": 1},
        {"type": "boolean", "default": "true"},
        {"type": "string", "flag": "two words"},
    ],
)
def test_an_option_that_contradicts_itself_cannot_be_declared(option):
    with pytest.raises(ValidationError):
        EngineOption(**option)


def test_a_volume_cannot_lie_where_an_adapter_does():
    endpoint = stored_endpoint(recipe(adapters=["north"]), volumes=[VolumeUse(name="data", path="north/x")])
    with pytest.raises(Invalid, match='would lie at "north"'):
        replica_task.require_room_for_model(endpoint)
