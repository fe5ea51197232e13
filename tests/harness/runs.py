"""Base tasks for pipelines and sweeps."""

import pytest

from crossdock import Task
from crossdock._api import default_api
from tests.harness.serving import acting_on


@pytest.fixture
def signed_in(stack):
    with acting_on(stack):
        yield stack


def base_task(source="pass", *arguments, **fields):
    """A draft that runs the Python source, with its arguments."""
    task = {"name": "base", "command": ["python", "-c", source, *map(str, arguments)], **fields}
    return default_api().post("/tasks", task)["id"]


def script_task(folder, source):
    """A draft that runs the source as a script, so that its argparse takes edits."""
    (folder / "code").mkdir(exist_ok=True)
    (folder / "code" / "train.py").write_text(source)
    return Task.create(repo=str(folder / "code"), script="train.py", packages=[]).id


def declared(**types):
    """The `parameters` that a run of a script with these arguments records."""
    return {"Args": {name: {"value": "1", "type": kind} for name, kind in types.items()}}
