"""`make lab-pipeline`: examples/chat/pipeline.py across a real Slurm, a real Kubernetes and a real S3 server."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from crossdock import Endpoint, InputModel, PipelineController, Task
from crossdock._api import default_api
from crossdock_embedded import tour
from deploy.lab import demo

_SETTINGS = (f"model={tour.BASE_MODEL}", "data=facts.jsonl", "lr=2e-3", f"ask={tour.QUESTION}")


def main() -> None:
    with demo.installation(_setup), tempfile.TemporaryDirectory() as scratch:
        folder = shutil.copytree(tour.example(), Path(scratch, "chat"))
        try:
            _tour(folder)
        finally:
            _wind_up()


def _tour(folder: Path) -> None:
    def run(*words: str) -> None:
        print("$", subprocess.list2cmdline(words), flush=True)
        program = [sys.executable] if words[0] == "python" else [sys.executable, "-m", words[0]]
        subprocess.run([*program, *words[1:]], cwd=folder, check=True)

    tour.step("Training on Slurm and on Kubernetes at once, and serving the better model")
    run("python", "pipeline.py", "--queue", "cpu-hpc", *(f"--set={each}" for each in _SETTINGS))
    pipeline = next(default_api().pages("/pipelines"))["id"][:8]
    run("crossdock", "pipeline", "show", pipeline)
    run("crossdock", "task", "logs", PipelineController.get(pipeline).get_task("pick").id[:8])

    tour.step("Asking the champion")
    [champion], endpoint = InputModel.query_models(tags=["champion"]), Endpoint.get("chat")
    maker, served = Task.get_task(champion.task).name, endpoint.record["model_id"]
    print(f"Model {champion.id} of {maker} is the champion, and the endpoint serves {served}")
    tour.ask(endpoint, os.environ["CROSSDOCK_TOKEN"])

    tour.step("Running it again, with nothing changed")
    run("crossdock", "pipeline", "rerun", pipeline, "--wait")

    tour.step("The first run's journey")
    run("crossdock", "pipeline", "journey", pipeline)


def _wind_up() -> None:
    api = default_api()
    for pipeline in api.pages("/pipelines", {"status": "running"}):
        api.post("/pipelines/{pipeline_id}/abort", pipeline_id=pipeline["id"])
    for record in list(api.pages("/endpoints")):
        tour.remove(Endpoint(record, api))


def _setup(clusters: dict[str, Any]) -> dict[str, Any]:
    """Both fine-tunes share this machine's cores, and more threads than cores would make each wait for the other."""
    threads = {"OMP_NUM_THREADS": str(max(1, (os.cpu_count() or 2) // 2))}
    return demo.setup(
        {name: cluster | {"env": cluster["env"] | threads} for name, cluster in clusters.items()}
    )


if __name__ == "__main__":
    main()
