"""The task that a workbench's options become."""

import pytest

from crossdock.errors import Forbidden, Invalid
from crossdock_gateway.workbenches.catalogue import task_for
from crossdock_proto.volumes import VolumeView
from crossdock_proto.workbenches import NewWorkbench


def volume(name, read_only=False):
    return VolumeView(name=name, description="", read_only=read_only, clusters={}, queues=["cpu"])


@pytest.mark.parametrize(
    ("fields", "known", "flags", "volumes"),
    [
        ({}, [], ["--idle=3600"], []),
        ({"options": {"idle": "never"}}, [volume("home", read_only=True)], ["--idle=0"], []),
        ({"options": {"idle": "1h30m"}}, [volume("home")], ["--idle=5400", "--home=home"], ["home"]),
        ({"queue": "gpu"}, [volume("home")], ["--idle=3600"], []),
        (
            {"program": "tensorboard", "volumes": [{"name": "runs", "path": "logs"}]},
            [volume("home")],
            ["--idle=3600", "--home=home", "--logdir=logs"],
            ["runs", "home"],
        ),
    ],
)
def test_defaults_come_from_the_teams_volumes(fields, known, flags, volumes):
    task = task_for(NewWorkbench(**{"program": "jupyter", "queue": "cpu"} | fields), known)
    assert (task.command[4:], [use.name for use in task.volumes]) == (flags, volumes)


def test_a_member_starts_one_from_the_catalogue_once(stack):
    programs = {each["name"]: each for each in stack.api.pages("/workbench-programs")}
    assert [name for name in programs if "logdir" in programs[name]["options"]] == ["tensorboard"]
    with pytest.raises(Invalid, match='did you mean "jupyter"'):
        stack.api.post("/workbenches", {"program": "jupiter", "queue": "local"})
    # This path does not exist, so nothing is installed if the task starts before it is aborted.
    wanted = {"id": "b" * 32, "program": "vscode", "queue": "local", "options": {"requirements": "./absent"}}
    with pytest.raises(Forbidden):
        stack.api_for("default", "vera", "viewer").post("/workbenches", wanted)
    task, again = stack.api.post("/workbenches", wanted), stack.api.post("/workbenches", wanted)
    stack.api.post("/tasks/{task_id}/abort", {}, task_id=task["id"])
    assert (task["name"], task["queue"], task["system_tags"]) == ("VS Code", "local", ["workbench"])
    assert task["packages"]["requirements"].endswith("\n./absent")
    assert again["created_at"] == task["created_at"]
