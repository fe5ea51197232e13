"""Pipelines and deleted models."""

from crossdock import InputModel, PipelineController
from crossdock._api import new_id

MAKE = """
from pathlib import Path
from crossdock import OutputModel
Path("weights").write_text("tuned")
OutputModel(name="made in a step").update_weights("weights")
"""


def test_a_step_whose_model_was_deleted_runs_again(stack, user):
    base = stack.api.post("/tasks", {"name": "train", "command": ["python", "-c", MAKE]})["id"]
    pipe = PipelineController(new_id())
    for name in ("kept", "deleted"):
        pipe.add_step(name, base)
    pipe.start("local").wait(120)
    assert InputModel.remove(pipe.get_task("deleted").get_models()["output"][-1])

    again = pipe.rerun()
    again.wait(120)

    statuses = {name: step["status"] for name, step in again.steps.items()}
    assert statuses == {"kept": "reused", "deleted": "completed"}
