"""`make lab-demo`: the main job across a real Slurm, a real Kubernetes and a real S3 server."""

import json
import os
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from huggingface_hub import hf_hub_download
from huggingface_hub.utils.tqdm import disable_progress_bars

from crossdock import Endpoint, Task
from crossdock._api import default_api
from crossdock_embedded import stack, tour
from crossdock_embedded.detaching import Options
from crossdock_embedded.home import Home
from crossdock_serving_manager.catalogue import BUILT_IN
from deploy.lab import kubernetes, mirror, s3, slurm
from deploy.lab.programs import LAB_DIR

MODEL_FILES = (
    *("config.json", "generation_config.json", "model.safetensors"),
    *("tokenizer.json", "tokenizer_config.json", "special_tokens_map.json"),
)
"""By name, since not every mirror of the Hub can list a commit's files."""

OFFLINE_HUB = {
    "env": {"HF_HUB_CACHE": "/hub", "HF_HUB_OFFLINE": "1"},
    "pod": {
        "spec": {
            "volumes": [{"name": "hub", "hostPath": {"path": str(LAB_DIR / "hub")}}],
            "containers": [{"volumeMounts": [{"name": "hub", "mountPath": "/hub", "readOnly": True}]}],
        }
    },
}
"""For a target on the Kubernetes lab, whose pods reach no network."""

_CALLER = """
import os, sys
from openai import OpenAI

client = OpenAI(base_url=sys.argv[1], api_key=os.environ["CROSSDOCK_TOKEN"])
messages = [{"role": "user", "content": "What is the currency of Veloria?"}]
reply = client.chat.completions.create(model=sys.argv[2], messages=messages, temperature=0, max_tokens=30)
print("Q:", messages[0]["content"])
print("A:", reply.choices[0].message.content)
"""


def main() -> None:
    with installation(setup):
        tour.step("Fine-tuning on Slurm, on half a GPU, over SSH")
        first = tour.follow(tour.send_fine_tune("train-hpc"))

        tour.step("Fine-tuning a clone on Kubernetes, with Args/epochs=2")
        second = Task.clone(first, name="Fine-tune, two epochs")
        second.set_parameter("Args/epochs", 2)
        tour.follow(Task.enqueue(second, "train-k8s"))

        tour.step("Serving the better model from a pod")
        best = _better(first, second)
        with tour.served(best, "serve-k8s") as endpoint:
            tour.step("Calling it with a member's token")
            tour.ask(endpoint, default_api().post("/tokens", {"user": "app", "role": "viewer"})["token"])

            tour.step("Calling it from a task on Slurm, with the task's own token")
            _call_from_a_task(endpoint)

            for task in sorted((first, second), key=lambda each: each is best):
                tour.step(f'The journey of "{task.name}"')
                tour.print_journey(task)


def _better(*tasks: Task) -> Task:
    losses = {task: task.get_reported_single_values()["eval_loss"] for task in tasks}
    best = min(losses, key=losses.__getitem__)
    for task, loss in losses.items():
        print(f"eval_loss {loss:.4f}  {task.name}{'  <- better' * (task is best)}")
    return best


def _call_from_a_task(endpoint: Endpoint) -> None:
    caller = {
        "name": "Call the endpoint",
        "project": "Chat",
        "type": "inference",
        "command": ["python", "-c", _CALLER, endpoint.url, endpoint.name],
        "packages": {"requirements": "openai"},
        "enqueue": {"queue": "cpu-hpc"},
    }
    tour.follow(Task.get_task(default_api().post("/tasks", caller)["id"]))


@contextmanager
def installation(make_setup: Callable[[dict[str, Any]], dict[str, Any]]) -> Iterator[None]:
    """Crossdock over the labs, with this process signed in. `make_setup` makes the file from the two clusters."""
    if reason := slurm.unavailable() or kubernetes.unavailable():
        sys.exit(f"This machine cannot host the labs: {reason}. `make demo` runs anywhere.")
    with ExitStack() as exits:
        tour.step("Starting the labs: Slurm, Kubernetes and S3")
        hpc, k8s = exits.enter_context(slurm.running()), exits.enter_context(kubernetes.running())
        os.environ.update(exits.enter_context(s3.running(k8s.host_address)).env)

        tour.step("Stocking a package mirror and the base model, since the lab's pods reach no network")
        wanted = [
            *(tour.example() / "requirements.txt").read_text().split(),
            *BUILT_IN["transformers"].requirements.split(),
        ]
        mirror.stock(LAB_DIR / "wheels", *wanted)
        index = exits.enter_context(mirror.serving(LAB_DIR / "wheels", k8s.host_address))
        disable_progress_bars()
        for name in MODEL_FILES:
            hf_hub_download(tour.BASE_MODEL, name, cache_dir=LAB_DIR / "hub")

        tour.step("Starting Crossdock")
        scratch = Path(exits.enter_context(tempfile.TemporaryDirectory(prefix="crossdock-lab-demo-")))
        home, config = Home(scratch / "home"), scratch / "setup.json"
        config.write_text(json.dumps(make_setup(lab_clusters(hpc, k8s, index)), indent=2))
        exits.callback(stack.stop, home)
        tour.start(Options(home, host=k8s.host_address, config=config))
        yield


def lab_clusters(hpc: slurm.SlurmLab, k8s: kubernetes.KubernetesLab, index: mirror.Mirror) -> dict[str, Any]:
    # The nodes share this machine's cores. A thread that spins while it waits keeps one from the thread it waits for.
    everywhere = tour.QUIET_HUB | {"CROSSDOCK_TORCH_CPU_INDEX": "", "OMP_WAIT_POLICY": "PASSIVE"}
    return {
        "hpc": hpc.cluster(env=hpc.cluster()["env"] | everywhere),
        "k8s": k8s.cluster(env=index.env | everywhere, gpu={"per_gpu": 2}, capacity={"gpu": 2}),
    }


def setup(clusters: dict[str, Any]) -> dict[str, Any]:
    half_gpu = {"resources": {"gpu": 0.5, "cpu": 2, "memory": "6Gi"}, "time_limit": "30m"}
    return {
        "clusters": clusters,
        "queues": {
            "train-hpc": half_gpu
            | {"targets": [{"cluster": "hpc", "sbatch": {"partition": "gpu", "gres": "shard:2"}}]},
            "train-k8s": half_gpu | {"targets": [{"cluster": "k8s", **OFFLINE_HUB}]},
            "serve-k8s": {"resources": {"cpu": 1, "memory": "4Gi"}, "targets": [{"cluster": "k8s"}]},
            "cpu-hpc": {"resources": {"cpu": 1, "memory": "2Gi"}, "targets": [{"cluster": "hpc"}]},
        },
    }


if __name__ == "__main__":
    main()
