"""Parameters keep their types through clone and edit."""

import ast
import re

import pytest

from crossdock import Task
from crossdock.errors import Conflict, Invalid
from tests.harness.packages import write_files
from tests.harness.serving import acting_on

SCRIPT = """
import argparse, dataclasses, pathlib
from typing import Optional
from crossdock import Task

parser = argparse.ArgumentParser()
parser.add_argument("--epochs", type=int, default=1)
parser.add_argument("--lr", type=float, default=1)
parser.add_argument("--fast", action="store_true")
parser.add_argument("--no-cache", dest="cache", action="store_false")
parser.add_argument("--layers", type=int, nargs="+", default=[1, 2])
parser.add_argument("--codes", nargs="*", default=[])
parser.add_argument("--agent", default="007")
parser.add_argument("--resume")
parser.add_argument("--patience", type=int, default=3)
parser.add_argument("--optimizer", choices=["adam", "sgd"], default="adam")
parser.add_argument("--out", type=pathlib.Path, default=pathlib.Path("out"))
args = parser.parse_args()

task = Task.init(project_name="Types", task_name="All kinds")

@dataclasses.dataclass(frozen=True)
class Tuning:
    decay: float = 0
    warmup: Optional[int] = None

config = task.connect({"betas": (0.9, 0.99), "model": {"frozen": True, "id": "0042"}}, name="hparams")
tuning = task.connect(Tuning(), name="tuning")
task.set_resources(cpus=0.5, memory="100Mi", time_limit="10m")
task.set_environment({"MODE": "x"})
task.execute_remotely(queue_name="local")
print({**vars(args), "out": args.out.parts, **config, **vars(tuning)})
"""
UNEDITED = {
    "epochs": 2,
    "lr": 1,
    "fast": True,
    "cache": True,
    "layers": [1, 2],
    "codes": [],
    "agent": "007",
    "resume": None,
    "patience": 3,
    "optimizer": "adam",
    "out": ("out",),
    "betas": (0.9, 0.99),
    "model": {"frozen": True, "id": "0042"},
    "decay": 0,
    "warmup": None,
}


@pytest.fixture(scope="module")
def base(stack, tmp_path_factory):
    folder = write_files(tmp_path_factory.mktemp("script"), {"train.py": SCRIPT})
    sent = stack.python("train.py", "--epochs", "2", "--fast", cwd=folder)
    assert sent.stdout == ""
    with acting_on(stack):
        task = Task.get_task(re.search(r"task (\w+) is queued", sent.stderr)[1])
        task.wait_for_status(timeout=60)
        yield task


def seen_by(stack, task_id):
    stack.wait(task_id, "completed")
    return ast.literal_eval(stack.console(task_id)[-1])


def assert_same(seen, expected):
    assert repr(seen) == repr(expected)  # Equality would take True for 1, and 2 for 2.0.


def test_the_script_runs_on_the_node_with_the_values_that_it_had_at_home(stack, base):
    assert_same(seen_by(stack, base.id), UNEDITED)
    assert [attempt["outcome"] for attempt in base.export_task()["attempts"]] == ["handed_over", "completed"]
    assert len(Task.get_tasks(project_name="Types")) == 1


def test_edits_typed_as_text_arrive_with_the_scripts_types_and_outlast_another_clone(stack, base):
    edits = {
        "Args/epochs=3": {"epochs": 3},
        "lr=2": {"lr": 2.0},
        "Args/fast=False": {"fast": False},
        "Args/cache=no": {"cache": False},
        "Args/layers=4,8,16": {"layers": [4, 8, 16]},
        "Args/codes=007 010": {"codes": ["007", "010"]},
        "Args/agent=008": {"agent": "008"},
        "Args/resume=123": {"resume": "123"},
        "Args/patience=None": {"patience": None},
        "Args/out=a/b": {"out": ("a", "b")},
        "hparams/betas=[0.5, 1]": {"betas": (0.5, 1.0)},
        "hparams/model/frozen=FALSE": {"model": {"frozen": False, "id": "0042"}},
        "tuning/decay=0.1": {"decay": 0.1},
        "tuning/warmup=5": {"warmup": 5},
    }
    expected = UNEDITED | {name: value for change in edits.values() for name, value in change.items()}
    clone = stack.cli(
        "task", "clone", base.id, "--queue", "local", *(f"--set={edit}" for edit in edits)
    ).stdout.strip()
    assert_same(seen_by(stack, clone), expected)
    assert stack.task(clone)["warnings"] == []

    again = Task.clone(clone)
    again.set_parameter("Args/resume", None)
    again.set_parameter("Args/layers", [7])
    assert_same(seen_by(stack, Task.enqueue(again, "local").id), expected | {"resume": None, "layers": [7]})
    assert again.get_parameter("Args/epochs", cast=True) == 3


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("Args/epochs", "abc", 'Args/epochs: "abc" is not a whole number'),
        ("Args/epochs", 2.5, "not a whole number"),
        ("Args/fast", "maybe", "not true or false"),
        ("Args/layers", "1,x", '"x" is not a whole number'),
        ("Args/optimizer", "adan", "not one of adam, sgd"),
    ],
)
def test_an_edit_of_the_wrong_type_is_refused(base, name, value, message):
    with pytest.raises(Invalid, match=re.escape(message)):
        Task.clone(base).set_parameter(name, value)


def test_a_refused_edit_makes_no_clone(stack, base):
    refused = stack.cli("task", "clone", base.id, "--name", "never", "--set", "Args/epochs=abc", check=False)
    assert refused.returncode == 1
    assert '"abc" is not a whole number' in refused.stderr
    assert Task.get_tasks(task_name="never") == []


def test_an_edit_that_the_script_never_read_is_reported(stack, base):
    done = stack.cli("task", "clone", base.id, "--set", "Args/epoch=9", "--queue", "local", "--wait")
    assert 'Args/epoch was set, but the script never read it; did you mean "Args/epochs"?' in done.stderr


def test_a_clone_keeps_resources_and_variables_and_its_edits_outrank_the_scripts(stack, base):
    clone = stack.cli("task", "clone", base.id, "--cpus", "0.25", "--queue", "local").stdout.strip()
    task = stack.wait(clone, "completed")

    assert (
        task["resources"]
        == task["attempts"][0]["resources"]
        == {"gpu": None, "cpu": 0.25, "memory": 100 * 2**20}
    )
    assert (task["time_limit"], task["env"], task["parent"]) == (600, {"MODE": "x"}, base.id)


def test_only_a_draft_can_be_edited(base):
    with pytest.raises(Conflict, match="task clone"):
        base.set_parameter("Args/epochs", 5)


def test_a_bad_value_for_a_script_that_never_ran_stops_it_before_it_trains(stack, base, tmp_path):
    write_files(tmp_path, {"train.py": SCRIPT})
    task = Task.create(repo=str(tmp_path), script="train.py", argparse_args={"epochs": "abc"})
    failure = stack.wait(Task.enqueue(task, "local").id, "failed")["failure"]
    assert '"abc" is not a whole number' in failure["last_lines"][-1]


def test_the_sdk_sets_a_drafts_scheduling_checkpoints_image_and_packages(stack):
    draft = stack.api.post("/tasks", {"name": "draft", "command": ["true"]})
    with acting_on(stack):
        task = Task.get_task(draft["id"])
        task.set_scheduling(priority=5, preemptible=False, requeue=False)
        task.set_scheduling(retries=2)
        task.set_checkpoints(keep=7, volume="/shared")
        task.set_base_docker("python:3.12")
        task.set_packages(["six==1.16.0"])
    stored = stack.task(draft["id"])
    names = ("priority", "preemptible", "requeue", "retries", "keep_checkpoints", "checkpoint_volume")
    assert [stored[name] for name in names] == [5, False, False, 2, 7, "/shared"]
    assert stored["container"]["image"] == "python:3.12"
    assert stored["packages"]["requirements"].split() == ["six==1.16.0"]
