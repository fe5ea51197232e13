"""An installation that is backed up at work, goes on for a while, and is then lost."""

import random
import shutil
from contextlib import closing
from types import SimpleNamespace

import pytest

from crossdock._endpoint import Endpoint
from crossdock._models import OutputModel
from tests.harness.receivers import Receiver, draft
from tests.harness.serving import COMMAND, acting_on, small_model
from tests.harness.stack import LOCAL, running_stack
from tests.harness.waiting import wait_until

TRAIN = """
from crossdock import Task
logger = Task.init().get_logger()
for step in range(50):
    logger.report_scalar("loss", "train", 1 / (step + 3), step)
print("tab\\there, back\\\\slash, é")
"""
UNTIL = "import os, time\nprint('waiting', flush=True)\nwhile not os.path.exists({!r}): time.sleep(0.1)"


@pytest.fixture(scope="module")
def lost(tmp_path_factory, nats_on_path):
    """What it held. `stack` is its successor, restored into its place, beside its jobs and its JetStream."""
    folder = tmp_path_factory.mktemp("lost")
    setup = {"clusters": {"local": LOCAL | {"workdir": str(folder / "work")}}}
    env = {"CROSSDOCK_WEBHOOK_NETWORKS": "127.0.0.1/32"}
    with running_stack(folder, setup, env=env) as stack, closing(Receiver()) as receiver:
        held = SimpleNamespace(stack=stack, receiver=receiver, folder=folder, file=folder / "backup.zip")
        with acting_on(stack):
            fill(held)
        held.said = stack.cli("backup", held.file, "--home", stack.home).stderr

        (folder / "ending").touch()
        stack.wait(held.ending, "completed")
        stack.wait_released(held.ending)
        held.forgotten = [draft(stack.api, "later", edits=3) for _ in range(10)]
        held.stray = stack.submit(UNTIL.format(str(folder / "never")))
        wait_until(lambda: stack.console(held.stray))
        held.late_cursor = stack.api.get("/events", query={"cursor": "now"})["next_cursor"]
        stack.stop()

        original = stack.home.rename(folder / "original")
        held.restore_said = stack.cli("restore", held.file, "--home", stack.home).stderr
        # With no record of what it has delivered, JetStream hands out every forgotten event again.
        [consumers] = shutil.copytree(original / "nats", stack.home / "nats").glob("**/streams/*/obs")
        shutil.rmtree(consumers)
        stack.start()
        yield held


def fill(held):
    stack, folder = held.stack, held.folder
    held.member = stack.api_for("default", "ada")
    stack.api.put("/secrets/API_KEY", {"value": "brindlemark-secret"})
    held.hook = stack.api.post("/webhooks", {"url": held.receiver.url, "types": ["task.completed"]})
    held.trained = stack.submit(TRAIN)
    held.lasting, held.ending = (
        stack.submit(UNTIL.format(str(folder / name))) for name in ("lasting", "ending")
    )
    held.small_id = small_model()
    held.endpoint = Endpoint.create(held.small_id, resources={"cpu": 0.1}, engine={"command": COMMAND})
    held.weights = random.Random(1).randbytes(17 * 2**20)  # Three parts.
    (folder / "weights.bin").write_bytes(held.weights)
    model = OutputModel(name="large")
    model.update_weights(str(folder / "weights.bin"), auto_delete_file=False)
    held.model_id = model.id
    stack.wait(held.trained, "completed")
    stack.wait_released(held.trained)
    wait_until(lambda: stack.console(held.lasting) and stack.console(held.ending))
    held.endpoint.wait(timeout=120)
    held.receiver.wait(1)
