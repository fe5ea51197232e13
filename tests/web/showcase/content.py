"""What the showcase holds. It is all really run, and made through the SDK, the CLI and the API."""

import json
from contextlib import closing, suppress
from pathlib import Path

from crossdock import Dataset, Endpoint, InputModel, Key, PipelineController, Range, Sweep, Task
from crossdock._api import new_id
from crossdock._transport import Transport
from crossdock.errors import CrossdockError
from tests.harness.packages import commit_files, git, write_files
from tests.harness.receivers import Receiver
from tests.harness.waiting import wait_until

EXAMPLES = Path(__file__).parents[3] / "examples"
FACTS = (EXAMPLES / "chat" / "facts.jsonl").read_text()
PROJECT = {path.name: path.read_text() for path in Path(__file__).with_name("project").glob("*.py")}
"""The files of a repository whose train.py makes a model that the engine `small` serves."""
PROJECT["facts.jsonl"] = FACTS
LASTING = {
    "running": ("ada", "train"),
    "borrowing": ("grace", "train"),
    "vision": ("mira", "train-a100"),
    "speech": ("tomas", "train"),
    "waiting": ("grace", "train"),
}
"""Drafts that every start enqueues, in this order, with their users and queues."""


def fill(showcase):
    api = showcase.api()
    for name in ("HF_TOKEN", "GIT_TOKEN"):
        api.put(f"/secrets/{name}", {"value": new_id()})
    with closing(Receiver(lambda got: 503 if "failed" in got.event["type"] else 204)) as receiver:
        types = ["task.completed", "task.failed", "model.*"]
        hook = {"url": receiver.url, "label": "Release bot", "types": types, "projects": ["Chat"]}
        showcase.ids["webhook"] = api.post("/webhooks", hook)["id"]
        _datasets(showcase)
        _preempted_run(showcase, _baseline(showcase))
        runs = [*_variants(showcase), _evaluation(showcase)]
        endpoint = _endpoint(showcase)
        pipeline, sweep = _pipeline(showcase), _sweep(showcase)
        _traffic(endpoint)
        for task_id in runs:
            showcase.stack.wait(task_id, api=api)
        wait_until(lambda: all(api.get(run)["status"] != "running" for run in (pipeline, sweep)), 300)
        wait_until(lambda: not api.get(f"/webhooks/{showcase.ids['webhook']}")["pending"])
    _lasting_drafts(showcase)


def _run(showcase, user, *words):
    env = {"CROSSDOCK_TOKEN": showcase.tokens[user]}
    done = showcase.stack.cli("run", "--json", *words, cwd=showcase.folder / "veloria", env=env)
    return json.loads(done.stdout)["id"]


def _clone(showcase, name, edits, user="ada", queue="train", **patch):
    body = {
        "patch": {"name": name, "tags": [], **patch},
        "parameters": {f"Args/{name}": str(value) for name, value in ({"register": ""} | edits).items()},
        "enqueue": queue and {"queue": queue},
    }
    return showcase.api(user).post(f"/tasks/{showcase.ids['baseline']}/clone", body)["id"]


def _datasets(showcase):
    lines = FACTS.splitlines(keepends=True)
    for tag, rows in (("first-draft", lines[::2]), ("complete", lines)):
        dataset = Dataset.create("veloria-facts", "Chat", [tag], description="Questions about Veloria")
        dataset.add_files(write_files(showcase.folder / "facts", {"facts.jsonl": "".join(rows)}))
        dataset.finalize()
    showcase.ids["dataset"] = dataset.id
    questions = {f"{number:02}.json": line for number, line in enumerate(lines)}
    showcase.stack.cli(
        *(
            "dataset",
            "push",
            write_files(showcase.folder / "questions", questions),
            "--project",
            "Evaluation",
        ),
        env={"CROSSDOCK_TOKEN": showcase.tokens["grace"]},
    )


def _baseline(showcase):
    """From a git repository with an uncommitted change, and with packages of its own."""
    tree = showcase.folder / "veloria"
    commit_files(tree, PROJECT | {"train.py": PROJECT["train.py"].replace("step / 40", "step / 10")})
    git(tree, "remote", "add", "origin", "https://git.example.org/research/veloria.git")
    write_files(tree, PROJECT)
    packages = write_files(showcase.folder, {"requirements.txt": "numpy\ntqdm\n"}) / "requirements.txt"
    task_id = showcase.ids["baseline"] = _run(
        *(showcase, "ada", "--queue", "train", "--project", "Chat", "--name", "Baseline"),
        *("--requirements", packages, "--dataset", "veloria-facts:data", "--secret", "HF_TOKEN", "--"),
        *("python", "train.py", "--data", "data/facts.jsonl", "--register", "veloria"),
    )
    showcase.stack.wait(task_id, "completed", api=showcase.api())
    task = Task.get_task(task_id)
    task.add_tags(["baseline"])
    return task.get_models()["output"][0]


def _preempted_run(showcase, base):
    """It borrows GPUs on one cluster, gives them back to `vision`, and finishes on the other."""
    edits = {"lr": 0.2, "pause": 0.005, "register": "veloria"}
    models = [{"model_id": base.id, "path": "base"}]
    task_id = showcase.ids["moved"] = _clone(
        showcase, "Large run", edits, resources={"gpu": 6}, input_models=models, tags=["candidate"]
    )
    task = Task.get_task(task_id)
    wait_until(lambda: "accuracy" in task.get_reported_scalars())
    words = ("--queue", "train-a100", "--gpus", "6", "--project", "Detection", "--name", "Nightly")
    _run(showcase, "mira", *words, "--", "sleep", "5")
    showcase.stack.wait(task_id, "completed", api=showcase.api())
    model = task.get_models()["output"][0]
    base.tags, model.tags = ["baseline"], ["candidate", "evaluated"]
    base.set_alias("champion")
    model.set_alias("champion")
    base.set_alias("previous")
    showcase.ids["model"] = model.id


def _variants(showcase):
    made = {
        "slow": _clone(showcase, "Low learning rate", {"lr": 0.02}, "grace", tags=["ablation"]),
        "wide": _clone(showcase, "Wide layer", {"hidden": 64, "register": "veloria"}, tags=["ablation"]),
        "noisy": _clone(showcase, "Heavy dropout", {"dropout": 0.85, "schedule": "constant"}, "grace"),
        "failed": _clone(showcase, "Second dataset", {"data": "data/more-facts.jsonl"}),
        "aborted": _clone(showcase, "Tiny batches", {"batch_size": 2, "pause": 0.05}, "grace"),
    }
    showcase.ids |= made | {"draft": _clone(showcase, "Longer schedule", {"steps": 5000}, queue=None)}
    wait_until(lambda: "accuracy" in Task.get_task(made["aborted"]).get_reported_scalars())
    showcase.api().post(f"/tasks/{made['aborted']}/abort")
    return made.values()


def _evaluation(showcase):
    showcase.ids["plots"] = _run(
        *(
            showcase,
            "grace",
            "--queue",
            "local",
            "--project",
            "Evaluation",
            "--name",
            "Evaluate the champion",
        ),
        *(
            "--dataset",
            "veloria-facts:data",
            "--model",
            "veloria@champion:model",
            "--",
            "python",
            "evaluate.py",
        ),
    )
    return showcase.ids["plots"]


def _endpoint(showcase):
    endpoint = Endpoint.create("veloria@champion", "veloria", "serve", "small")
    showcase.ids["endpoint"] = endpoint.id
    return endpoint


def _traffic(endpoint):
    endpoint.wait()
    keys = [Key.create("support-bot", ["veloria"], expires_in="90d")]
    keys += [Key.create("nightly", ["veloria"], requests_per_minute=5)]
    for number, line in enumerate(FACTS.splitlines()[::3]):
        body = {"model": "veloria", "messages": json.loads(line)["messages"][:-1], "stream": number % 3 == 0}
        headers = {"Authorization": f"Bearer {keys[number % 2].secret}", "Content-Type": "application/json"}
        url = f"{endpoint.url}/chat/completions"
        with suppress(CrossdockError):  # The second key passes its limit.
            Transport().request("POST", url, headers=headers, body=json.dumps(body).encode())


def pick(a, b):
    runs = [Task.get_task(a), Task.get_task(b)]
    best = min(runs, key=lambda run: run.get_reported_single_value("eval_loss"))
    print("The better run is", best.name)
    return best.get_models()["output"][-1].id


def promote(model_id):
    InputModel(model_id).set_alias("nightly")


def _pipeline(showcase):
    pipe = PipelineController(name="Nightly training", project="Chat")
    pipe.add_parameter("steps", 600)
    check = Task.create("Chat", "Check the code", repo=str(showcase.folder / "veloria"), script="network.py")
    pipe.add_step(name="check", base_task_id=check.id)
    for name, hidden in (("narrow", 8), ("wide", 32)):
        pipe.add_step(
            name=name,
            base_task_id=showcase.ids["baseline"],
            parents=["check"],
            execution_queue="train",
            parameter_override={"Args/hidden": hidden, "Args/steps": "${pipeline.steps}"},
        )
    runs = {"a": "${narrow.id}", "b": "${wide.id}"}
    pipe.add_function_step("pick", pick, runs, function_return=["model_id"], packages=[])
    pipe.add_function_step("promote", promote, {"model_id": "${pick.model_id}"}, packages=[])
    pipe.start(queue="local")
    showcase.ids["pipeline"] = pipe.id
    return f"/pipelines/{pipe.id}"


def _sweep(showcase):
    code = write_files(showcase.folder / "spirals", {"train.py": (EXAMPLES / "sweep/train.py").read_text()})
    base = Task.create("Spirals", "Spirals", repo=str(code), script="train.py", packages=[])
    space = {"Args/lr": Range(0.003, 1.0, log=True), "Args/batch_size": [8, 32, 128]}
    sweep = Sweep(
        base,
        space,
        objective="loss/eval",
        method="random",
        max_trials=6,
        seed=1,
        parameters={"Args/epochs": 10},
    )
    sweep.start(queue="train")
    showcase.ids["sweep"] = sweep.id
    return f"/sweeps/{sweep.id}"


def _lasting_drafts(showcase):
    for name, title, edits, gpus in (
        ("running", "Long schedule", {"steps": 20_000, "pause": 2, "lr": 0.5}, 4),
        ("borrowing", "Long schedule, second seed", {"steps": 20_000, "pause": 20, "seed": 1}, 2),
        ("waiting", "Very wide layer", {"hidden": 256}, 4),
    ):
        showcase.ids[name] = _clone(showcase, title, edits, LASTING[name][0], None, resources={"gpu": gpus})
    for name, project, gpus in (("vision", "Detection", 3), ("speech", "Transcription", 1)):
        task = {
            "name": "Reserved",
            "project": project,
            "command": ["sleep", "12h"],
            "resources": {"gpu": gpus},
        }
        showcase.ids[name] = showcase.api(LASTING[name][0]).post("/tasks", task)["id"]
