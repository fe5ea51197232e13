"""Scripts that never mention Crossdock, sent with `crossdock run`; and one on its author's machine."""

import json
import re
import time

from crossdock._tracking.reading import reported_scalars
from tests.harness.packages import write_files
from tests.harness.waiting import wait_until

UNCHANGED = """
held = b"x" * 200 * 2**20
import os, subprocess, time, click, tensorboardX

@click.command()
@click.option("--steps", default=2)
@click.argument("shared")
def train(steps, shared):
    with tensorboardX.SummaryWriter(flush_secs=0.1) as writer:
        for step in range(steps):
            writer.add_scalar("train/loss", 1 / 2**step, step)
        while not os.path.exists(f"{shared}/seen"):
            sum(range(50_000))
            time.sleep(0.005)
    subprocess.run(["sh", "-c", 'echo 1,0.75 >> "$0"/metrics.csv', shared])

train()
"""
LOCAL = """
import os, time, click, tensorboardX
writer = tensorboardX.SummaryWriter()
from crossdock import Task

@click.command()
@click.option("--lr", default=0.5)
@click.option("--password", hide_input=True)
def train(lr, password):
    task = Task.init()
    print(task.id, password)
    writer.add_scalar("Loss/val", lr, 7)
    os.environ["CUDA_VISIBLE_DEVICES"] = "2"
    while not task._api.get("/tasks/{id}/scalars", id=task.id, query={"machine": "true"})["items"]:
        time.sleep(0.2)

train()
"""


def machine(stack, task_id):
    page = stack.api.get("/tasks/{task_id}/scalars", task_id=task_id, query={"machine": "true"})
    return {(part["title"], part["series"]): part for part in page["items"]}


def curves(stack, task_id):
    charts = reported_scalars(stack.api, task_id)
    return {(title, name): each["y"] for title in charts for name, each in charts[title].items()}


def test_an_unchanged_script_has_its_parameters_curves_and_machine_recorded(stack, tmp_path):
    write_files(tmp_path, {"code/train.py": UNCHANGED, "shared/metrics.csv": "step,val_acc\n0,0.5\n"})
    shared, began = tmp_path / "shared", time.time()
    options = ["--json", "--queue=local", "--metrics-dir", shared]
    sent = stack.cli("run", *options, "--", "python", "train.py", shared, cwd=tmp_path / "code")
    task_id, memory = json.loads(sent.stdout)["id"], (":monitor:machine", "node0/memory_gib")

    wait_until(lambda: curves(stack, task_id) == {("loss", "train"): [1, 0.5]})
    wait_until(lambda: max(machine(stack, task_id).get(memory, {"values": [0]})["values"]) > 0.2)
    (shared / "seen").touch()
    assert stack.wait(task_id, "completed")["parameters"]["Args"]["steps"]["value"] == "2"
    assert curves(stack, task_id) == {("loss", "train"): [1, 0.5], ("acc", "val"): [0.75]}
    cpu = machine(stack, task_id)[":monitor:machine", "node0/cpu_cores"]
    assert 0 < max(cpu["values"]) < 64
    assert began <= cpu["steps"][0] <= time.time()

    clone = stack.cli("task", "clone", task_id, "--set=Args/steps=3", "--queue=local", "--json")
    clone_id = stack.wait(json.loads(clone.stdout)["id"], "completed")["id"]
    assert curves(stack, clone_id) == {("loss", "train"): [1, 0.5, 0.25], ("acc", "val"): [0.75]}


def test_a_local_run_follows_what_it_imported_earlier_and_hides_a_password(stack, tmp_path, nvml_library):
    write_files(tmp_path, {"train.py": LOCAL})
    driver = {"LD_LIBRARY_PATH": str(nvml_library.parent)}
    done = stack.python("train.py", "--password=opensesame", cwd=tmp_path, env=driver)

    task = stack.wait(re.match(r"\w+", done.stdout)[0], "completed")
    assert curves(stack, task["id"]) == {("Loss", "val"): [0.5]}
    assert list(task["parameters"]["Args"]) == ["lr"]
    assert "opensesame" not in json.dumps([task, stack.console(task["id"])])
    samples = machine(stack, task["id"])
    assert {
        name: part["values"][0] for (title, name), part in samples.items() if title == ":monitor:gpu"
    } == {
        "node0/gpu0/use_percent": 30,
        "node0/gpu0/memory_gib": 40,
        "node0/gpu0/memory_percent": 50,
    }


def test_a_script_names_a_folder_and_turns_the_rest_off(stack, tmp_path):
    script = """
import argparse, tensorboardX
from crossdock import Task

parser = argparse.ArgumentParser()
parser.add_argument("--lr")
parser.add_argument("--key")
parser.parse_args()
task = Task.init(auto_connect_frameworks=False, auto_connect_arg_parser={"key": False})
task.watch_metrics("named")
for folder in ("named", "other"):
    with tensorboardX.SummaryWriter(folder) as writer:
        writer.add_scalar(folder, 1, 1)
print(task.id)
"""
    write_files(tmp_path, {"train.py": script})
    task_id = stack.python("train.py", cwd=tmp_path).stdout.split()[0]

    assert list(stack.wait(task_id, "completed")["parameters"]["Args"]) == ["lr"]
    assert curves(stack, task_id) == {("named", "named"): [1]}


def test_a_password_that_is_parsed_after_task_init_is_never_recorded(stack, tmp_path):
    script = """
import time, click
from crossdock import Task

task = Task.init()

@click.group()
def app():
    time.sleep(1)  # Long enough for the code to be stored.

@app.command()
@click.option("--password", hide_input=True)
def train(password):
    while not task._local_run._stored:
        time.sleep(0.05)

app()
"""
    write_files(tmp_path, {"train.py": script})
    env = {"CROSSDOCK_OFFLINE": "1", "CROSSDOCK_OFFLINE_DIR": str(tmp_path / ".runs")}
    stack.python("train.py", "train", "--password", "opensesame", cwd=tmp_path, env=env)

    [journal] = (path.read_text() for path in tmp_path.glob(".runs/*/journal.jsonl"))
    assert '["python", "train.py", "train", "--password", "***"]' in journal
    assert "opensesame" not in journal
