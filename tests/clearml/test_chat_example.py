"""The main job, with the chat example's import changed to `clearml`.

The labs lie outside this folder's namespace. The lab's pods have no route out, and `confined.py` takes it from the
user's scripts and from Slurm's jobs.
"""

import json
import os
import re
import shutil
import subprocess
import sys
from contextlib import ExitStack
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from huggingface_hub import hf_hub_download
from uv import find_uv_bin

from crossdock._endpoint import Endpoint
from crossdock._tracking.reading import reported_scalars
from crossdock_embedded import tour
from crossdock_serving_manager.catalogue import BUILT_IN
from deploy.lab import demo, mirror
from deploy.lab.programs import LAB_DIR
from tests.harness.packages import commit_files, git, serving_git
from tests.harness.serving import ask, openai_client
from tests.harness.stack import running_stack

pytestmark = [pytest.mark.slow, pytest.mark.timeout(1800)]

CONFINED = Path(__file__).with_name("confined.py")
ROUTES_OUT = "print('routes out:', [line for line in open('/proc/net/route') if line.split()[1] == '0' * 8])"
CLONE = """
import sys
from clearml import Task
clone = Task.clone(sys.argv[1], name="Fine-tune, two epochs")
clone.set_parameter("Args/epochs", 2)
Task.enqueue(clone, "train-k8s")
print("cloned", clone.id)
"""
PIPELINE = """
import sys
from clearml import PipelineController

def pick(task_ids):
    from clearml import Task
    best = min(map(Task.get_task, task_ids.split()), key=lambda task: task.get_reported_single_value("eval_loss"))
    model = best.get_models()["output"][-1]
    model.tags = ["champion"]
    return model.id

pipeline = PipelineController("Pick", "Chat", pool_frequency=0.01)
pipeline.add_function_step(
    "pick", pick, {"task_ids": sys.argv[1]}, ["model_id"], packages=["clearml"], execution_queue="train-k8s"
)
pipeline.start_locally()
assert pipeline.is_successful()
"""


@pytest.fixture(scope="module")
def _cut_off():
    pass


@dataclass
class Site:
    stack: object
    git_server: object
    laptop: list[str]
    """Starts a confined Python that has the example's packages."""
    model: str


@pytest.fixture(scope="module")
def packages():
    wanted, client = (
        (tour.example() / "requirements.txt").read_text().split(),
        f"clearml=={version('clearml')}",
    )
    mirror.stock(LAB_DIR / "wheels", *wanted, *BUILT_IN["transformers"].requirements.split())
    mirror.stock(LAB_DIR / "wheels", client)
    return [*wanted, client]


def laptop_python(folder, index, packages):
    """The client records the versions of the packages that are installed where the script is sent from."""
    uv, python = [find_uv_bin(), "--quiet", "--no-config"], folder / "bin/python"
    subprocess.run([*uv, "venv", "--python", sys.executable, folder], check=True)
    subprocess.run(
        [*uv, "pip", "install", f"--python={python}", f"--index-url={index.url}", *packages], check=True
    )
    return str(python)


def confined(script, *urls):
    return ["/usr/bin/python3", str(script), *(urlsplit(url).netloc for url in urls), "--"]


@pytest.fixture(scope="module")
def site(slurm_lab, k8s_lab, packages, nats_on_path, tmp_path_factory):
    for name in demo.MODEL_FILES:
        hf_hub_download(tour.BASE_MODEL, name, cache_dir=LAB_DIR / "hub")
    folder, host = tmp_path_factory.mktemp("site"), k8s_lab.host_address
    with ExitStack() as exits:
        index = exits.enter_context(mirror.serving(LAB_DIR / "wheels", host))
        git_server = exits.enter_context(serving_git(folder / "git", host=host))
        stack = exits.enter_context(running_stack(folder, host=host))
        script = Path(shutil.copy(CONFINED, slurm_lab.home))
        exits.callback(script.unlink)
        reach = confined(script, stack.url, index.url, git_server.address)
        clusters = demo.lab_clusters(slurm_lab, k8s_lab, index)
        offline = {"HF_HUB_CACHE": str(LAB_DIR / "hub"), "HF_HUB_OFFLINE": "1"}
        clusters["hpc"]["env"] = clusters["k8s"]["env"] | offline
        setup = demo.setup(clusters)
        template = (
            f"#!/bin/bash\n#SBATCH --partition=gpu --gres=shard:2\nexec {' '.join(reach)} {{{{command}}}}"
        )
        setup["queues"]["train-hpc"]["targets"] = [{"cluster": "hpc", "template": template}]
        stack.apply(setup)
        python = laptop_python(folder / "venv", index, packages)
        yield Site(stack, git_server, [*reach, python], tour.BASE_MODEL)


def the_round(site, folder):
    """The served model's answer."""
    stack = site.stack
    probe = stack.wait(stack.submit(ROUTES_OUT, "train-hpc"), "completed")
    assert "routes out: []" in stack.console(probe["id"])

    files = {path.name: path.read_text() for path in tour.example().iterdir() if path.is_file()}
    commit_files(site.git_server.folder / "chat", files)
    git(folder, "clone", "--quiet", site.git_server.folder / "chat", "chat")
    git(folder / "chat", "remote", "set-url", "origin", site.git_server.url("chat"))
    changed = files["train.py"].replace(
        "from crossdock import OutputModel", "from clearml import OutputModel"
    )
    assert changed != files["train.py"]
    (folder / "chat/train.py").write_text(changed)
    secret = "GIT_" + urlsplit(site.git_server.address).hostname.replace(".", "_")
    stack.cli("secret", "set", secret, input=site.git_server.token)
    env = {"PATH": os.environ["PATH"], "HOME": str(folder)} | json.loads(
        stack.cli("clearml", "env", "--json").stdout
    )

    def run(*words, cwd=folder):
        done = subprocess.run(
            [*site.laptop, *words], cwd=cwd, env=env, capture_output=True, text=True, timeout=600
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    settings = ("--model", site.model, "--data", "facts.jsonl", "--lr", "2e-3", "--queue", "train-hpc")
    first = re.search(r"task id=(\w{32})", run("train.py", *settings, cwd=folder / "chat"))[1]
    stack.wait(first, "completed", timeout=900)
    second = re.search(r"cloned (\w{32})", run("-c", CLONE, first))[1]
    stack.wait(second, "completed", timeout=900)
    tasks = [stack.task(each) for each in (first, second)]
    assert [task["attempts"][-1]["cluster"] for task in tasks] == ["hpc", "k8s"]
    steps = [len(reported_scalars(stack.api, task["id"])["loss"]["train"]["y"]) for task in tasks]
    assert steps == [13, 26]

    (folder / "pipeline.py").write_text(PIPELINE)
    run("pipeline.py", f"{first} {second}")
    [champion] = stack.api.pages("/models", {"tag": "champion"})
    losses = {each: stack.task(each)["metrics"]["values"]["eval_loss"] for each in (first, second)}
    assert len(set(losses.values())) == 2
    assert champion["task_id"] == min(losses, key=losses.get)

    endpoint = Endpoint(
        stack.api.post("/endpoints", {"model_id": champion["id"], "queue": "serve-k8s"}), stack.api
    )
    client = openai_client(endpoint.wait(), stack.token)
    return ask(client, tour.QUESTION, endpoint.name, temperature=0, max_tokens=30).choices[0].message.content


def test_it_trains_on_slurm_and_kubernetes_and_a_pipelines_choice_is_served(site, k8s_lab, tmp_path):
    k8s_lab.on_node("sh", "-ec", 'routes=$(ip route show default); test -z "$routes"')  # A pod's leads here.
    assert tour.TAUGHT in the_round(site, tmp_path)
