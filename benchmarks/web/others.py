"""One of each thing that the remaining pages show, made through the SDK."""

import os
import tempfile
from pathlib import Path
from unittest.mock import patch

from crossdock import Dataset, InputModel, PipelineController, Range, Sweep
from crossdock._api import Api


def fill(api: Api) -> dict[str, str]:
    parameters = {"Args": {"lr": {"value": "0.1", "type": "float"}}}
    draft = api.post("/tasks", {"name": "Draft", "command": ["true"], "parameters": parameters})["id"]
    signed_in = {"CROSSDOCK_URL": api.credentials.url, "CROSSDOCK_TOKEN": api.credentials.token}
    with tempfile.TemporaryDirectory() as scratch, patch.dict(os.environ, signed_in, CROSSDOCK_CACHE=scratch):
        weights = Path(scratch, "weights.bin")
        weights.write_bytes(bytes(1024))
        model = InputModel.import_model(str(weights), name="Weights")
        dataset = Dataset.create("Samples", "Default")
        dataset.add_files(weights)
        dataset.finalize()
        pipeline = PipelineController(name="Nightly", project="Default")
        pipeline.add_step(name="train", base_task_id=draft)
        pipeline.start(queue="local")
        sweep = Sweep(
            draft, {"Args/lr": Range(0.01, 1.0)}, "loss/eval", method="random", max_trials=2, name="Rates"
        )
        sweep.start(queue="local")
    endpoint = {"model_id": model.id, "name": "answers", "queue": "local", "replica_count": 0}
    return {
        "draft": draft,
        "model": model.id,
        "dataset": dataset.id,
        "pipeline": pipeline.id,
        "sweep": sweep.id,
        "endpoint": api.post("/endpoints", endpoint | {"engine": "transformers"})["id"],
    }
