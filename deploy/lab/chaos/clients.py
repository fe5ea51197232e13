"""The users: they send tasks and pipelines through the SDK's client, and note what they were told."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any

from crossdock._api import Api, new_id
from deploy.lab.chaos.evidence import Witnessed
from deploy.lab.chaos.plan import UNIT, Job

PROJECT = "Chaos"
_COMMAND = ["python", "-c", Path(__file__).with_name("job.py").read_text()]


class Clients:
    """No call waits for its answer."""

    def __init__(self, apis: dict[str, Api], witnessed: Witnessed) -> None:
        """`apis` is by user."""
        self._apis = apis
        self._witnessed = witnessed
        self._pool = ThreadPoolExecutor(8)
        draft = {"name": "step", "project": "Drafts", "command": _COMMAND}
        self._bases = {user: api.post("/tasks", draft | {"id": new_id()})["id"] for user, api in apis.items()}
        self._aborted: set[str] = set()
        self._asked: list[Future[None]] = []

    @property
    def idle(self) -> bool:
        return all(each.done() for each in self._asked)

    def submit(self, job: Job) -> None:
        body = {"project": PROJECT, "command": _COMMAND, "enqueue": {"queue": job.cluster}, **_fields(job)}
        self._create(job.user, "/tasks", body)

    def start_pipeline(self, jobs: list[Job]) -> None:
        base = {"base_task_id": self._bases[jobs[0].user]}
        steps = [
            base | {"name": job.name, "parents": job.parents, "queue": job.cluster, "patch": _fields(job)}
            for job in jobs
        ]
        self._create(
            jobs[0].user, "/pipelines", {"name": jobs[0].pipeline, "project": PROJECT, "steps": steps}
        )

    def abort(self, job: Job) -> None:
        """Once, and only when its id is known."""
        if job.name not in self._aborted and (task_id := self._witnessed.accepted.get(job.name)):
            self._aborted.add(job.name)
            self.do(f"abort {job.name}", lambda: self._apis[job.user].post("/tasks/{id}/abort", id=task_id))

    def do(self, what: str, request: Callable[[], object]) -> None:
        def ask() -> None:
            try:
                request()
            except Exception as error:
                self._witnessed.troubles.append(f"a client could not {what}: {error!r}")

        self._asked.append(self._pool.submit(ask))

    def close(self) -> None:
        self._pool.shutdown(cancel_futures=True)

    def _create(self, user: str, path: str, body: dict[str, Any]) -> None:
        def create() -> None:
            self._witnessed.accepted[body["name"]] = self._apis[user].post(path, body | {"id": new_id()})[
                "id"
            ]

        self.do(f"send {body['name']}", create)


def _fields(job: Job) -> dict[str, Any]:
    return {
        "name": job.name,
        "resources": {"cpu": round(job.units * UNIT, 3)},
        "priority": job.priority,
        "retries": int(job.fate == "fail once"),
        "env": {"CHAOS_JOB": job.model_dump_json()},
    }
