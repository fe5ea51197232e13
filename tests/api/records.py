"""Real records of team red, each made when first asked for, in an installation whose cluster `idle` starts nothing."""

import asyncio
import hashlib
import json
import socket
import threading
import zlib
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import cached_property

import asyncpg

from crossdock._api import Api, new_id
from crossdock._credentials import Credentials
from crossdock._tracking import records as spooled
from crossdock.errors import NotFound
from crossdock_chassis.database import schema_of
from crossdock_chassis.keys import Keys
from crossdock_scheduler import running
from tests.gateway.browsers import Browser
from tests.harness.serving import COMMAND, SMALL_ENGINE
from tests.harness.stack import LOCAL, Stack
from tests.harness.waiting import wait_until
from tests.scheduler.puppets import Puppet

MARK = "redsown"
"""In the name or content of every record, so that an answer which gives one away is easy to tell."""
QUEUE = "idle"
_SOURCES = {"scheduler": "serving-manager"}
"""Whose messages a service applies, where that is not the scheduler."""


class Site:
    """With `serving`, it also has a queue that runs programs, and on it an endpoint that answers."""

    def __init__(self, stack, puppet, closed_port, serving):
        self.stack, self.puppet, self.closed_port, self.serving = stack, puppet, closed_port, serving
        self.records = Records(self)
        """For requests that change nothing."""

    @cached_property
    def launcher(self):
        return self.api(self.stack.api.post("/tokens", {"cluster": QUEUE})["token"])

    def keys(self, service):
        return Keys(self.stack.home / "keys", service)

    def api(self, token):
        return Api(Credentials(self.stack.url, token), patience=30)

    def sql(self, service, query, *values):
        async def run():
            settings = {"search_path": schema_of(service)}
            connection = await asyncpg.connect(self.stack.database_url, server_settings=settings)
            try:
                return await connection.fetchval(query, *values)
            finally:
                await connection.close()

        return asyncio.run(run())


def site_setup(serving=False):
    clusters = {QUEUE: {"kind": "host", "capacity": {"cpu": 100_000}, "external": True}}
    clusters |= {"local": LOCAL} if serving else {}
    queues = {name: {"resources": {"cpu": 1}, "targets": [{"cluster": name}]} for name in clusters}
    teams = {team: {"queues": list(queues)} for team in ("default", "red", "blue")}
    return {"clusters": clusters, "queues": queues, "teams": teams}


@contextmanager
def running_site(folder, serving=False, env=None, **options):
    stack = Stack(folder, env={"CROSSDOCK_WEBHOOK_NETWORKS": "127.0.0.1/32"} | (env or {}), **options)
    stack.start()
    try:
        stack.apply(site_setup(serving))
        puppet = Puppet(stack, QUEUE)
        with socket.socket() as held:
            held.bind(("127.0.0.1", 0))  # Ours, and not listening: webhooks go there.
            puppet.send()
            site = Site(stack, puppet, held.getsockname()[1], serving)
            try:
                yield site
            finally:
                site.records.stop_serving()
    finally:
        stack.stop()


def batch_of(*found):
    return zlib.compress(b"".join(map(spooled.encode, found)))


class Records:
    """Each attribute is what `$NAME` stands for in `routes.py`, and `{NAME}` in a path."""

    number = 1

    def __init__(self, site):
        self.site = site
        self.api = site.stack.api_for("red")

    @cached_property
    def name(self):
        return f"{MARK}{new_id()[:8]}"

    @cached_property
    def new_id(self):
        return new_id()

    @cached_property
    def setup_text(self):
        return json.dumps(site_setup(self.site.serving))

    @property
    def cluster(self):
        return self.site.puppet.cluster

    # Members

    @cached_property
    def _issued(self):
        return self.site.stack.api.post("/tokens", {"team": "red", "user": self.name, "label": MARK})

    @cached_property
    def user(self):
        return self._issued["user"]

    @cached_property
    def token_id(self):
        return self._issued["id"]

    @cached_property
    def own_token_id(self):
        return self.api.post("/tokens", {"label": MARK})["id"]

    @cached_property
    def token(self):
        return self._issued["token"]

    @cached_property
    def secret(self):
        self.api.put("/secrets/{name}", {"value": MARK}, name=self.name)
        return self.name

    @cached_property
    def browser(self):
        return Browser(self.site.stack, token=self.api.credentials.token)

    # Tasks

    def _task(self, **fields):
        task = {"name": self.name, "project": self.name, "command": ["true"]} | fields
        return self.api.post("/tasks", task)["id"]

    @cached_property
    def draft_id(self):
        return self._task(parameters={"Args": {self.name: {"value": "1", "type": "int"}}})

    @cached_property
    def project_id(self):
        return self.api.post("/projects", {"name": self.name})["id"]

    @cached_property
    def ended_id(self):
        task_id = self._task(enqueue={"queue": QUEUE})
        return self.api.post("/tasks/{id}/abort", id=task_id)["id"]

    def _assignment(self, task_id):
        """Signed here, since the launcher's list grows too long to read for each."""
        self.site.puppet.send()

        def attempts():
            with suppress(NotFound):  # An endpoint names its replica's task before the scheduler has it.
                return self.site.stack.task(task_id, self.api)["attempts"]

        attempt_id = wait_until(attempts)[0]["id"]
        token = running.token(self.site.keys("scheduler"), attempt_id, task_id, "red", "ada")
        return {"task_id": task_id, "attempt_id": attempt_id, "token": token}

    @cached_property
    def placed(self):
        """An attempt that no runner has claimed."""
        return self._assignment(self._task(enqueue={"queue": QUEUE}, **self._placed_fields))

    @property
    def _placed_fields(self):
        return {"system_tags": ["workbench"], "nodes": 2, "secrets": [self.secret]}

    @cached_property
    def placed_id(self):
        return self.placed["attempt_id"]

    @cached_property
    def attempt_id(self):
        meeting = {"job": "1", "address": "127.0.0.1", "port": self.site.closed_port}
        self.site.puppet.runner(
            self.placed, "claim", {"claimant": new_id(), "node": MARK, "meeting": meeting}
        )
        return self.placed_id

    @cached_property
    def task_id(self):
        assert self.attempt_id
        return self.placed["task_id"]

    @cached_property
    def runner(self):
        return self.site.api(self.placed["token"])

    @cached_property
    def rendered_id(self):
        self.site.puppet.report(self.placed, "running", rendered=MARK)
        wait_until(lambda: self.site.stack.task(self.task_id, self.api)["attempts"][0]["job"])
        return self.task_id

    @cached_property
    def traceparent(self):
        return self.api.get("/pipelines/{id}", id=self.pipeline_id)["traceparent"]

    @cached_property
    def batch(self):
        return batch_of(
            spooled.Lines("stdout", MARK, "\n", 1),
            spooled.Scalars(MARK, "train", [1], [0.5], [1]),
            spooled.PlotPiece(self.new_id, "text", "txt", MARK, "s", 0, 1, 0, len(MARK), 0, MARK.encode()),
        )

    @cached_property
    def reported_id(self):
        """A task with a line, a scalar and a plot."""
        headers, query = {"Content-Type": spooled.BATCH_TYPE}, {"source": new_id(), "number": 1}
        path = f"/attempts/{self.attempt_id}/batches"
        self.runner.request("POST", path, data=self.batch, headers=headers, query=query)
        return self.task_id

    @cached_property
    def plot_id(self):
        return next(self.api.pages("/tasks/{id}/plots", id=self.reported_id))["id"]

    def answer_calls(self):
        for call in self.runner.get(f"/attempts/{self.attempt_id}/calls", query={"wait": 0.1})["items"]:
            self.runner.post("/sessions/{id}/answer", {"host": MARK}, id=call["id"])

    @contextmanager
    def answering(self):
        """Meanwhile the runner answers sessions."""
        assert self.attempt_id
        done = threading.Event()

        def answer():
            while not done.is_set():
                self.answer_calls()

        with ThreadPoolExecutor(1) as thread:
            answered = thread.submit(answer)
            try:
                yield
            finally:
                done.set()
                answered.result()

    @cached_property
    def session_id(self):
        with self.answering():
            return self.api.post("/tasks/{id}/sessions", {"kind": "shell"}, id=self.task_id)["id"]

    # Files, and what is made of them

    @cached_property
    def content(self):
        return self.name.encode()

    @cached_property
    def new_digest(self):
        return hashlib.sha256(self.content).hexdigest()

    @cached_property
    def bundle(self):
        return f"{self.new_digest} {len(self.content)}\n".encode() + self.content

    def _stored(self, path, content):
        digest = hashlib.sha256(content).hexdigest()
        self.api.request("PUT", f"/files/{digest}", data=content)
        return {"path": path, "digest": digest, "size": len(content)}

    @cached_property
    def files(self):
        return [self._stored(MARK, self.content)]

    @cached_property
    def digest(self):
        return self.files[0]["digest"]

    @cached_property
    def upload_id(self):
        return self.api.post("/files/uploads", {"digest": self.new_digest, "size": len(self.content)})["id"]

    @cached_property
    def sent_upload_id(self):
        self.api.request("PUT", f"/files/uploads/{self.upload_id}/parts/1", data=self.content)
        return self.upload_id

    @cached_property
    def model_id(self):
        return self.api.post("/models", {"name": self.name, "files": self.files})["id"]

    @cached_property
    def alias(self):
        self.api.put("/aliases/{alias}", {"model_id": self.model_id}, alias=f"{self.name}@best")
        return f"{self.name}@best"

    @cached_property
    def dataset(self):
        return self.api.post("/datasets", {"name": self.name, "files": self.files})["id"]

    @cached_property
    def used_dataset(self):
        self.api.post("/tasks/{id}/datasets", {"dataset_id": self.dataset}, id=self.task_id)
        return self.dataset

    @cached_property
    def checkpoint_id(self):
        new = {"step": 1, "files": self.files}
        return self.runner.post("/tasks/{id}/checkpoints", new, id=self.task_id)["id"]

    # Serving

    def _endpoint(self, **fields):
        new = {"name": f"{MARK}{new_id()[:8]}", "queue": QUEUE, "engine": {"command": COMMAND}} | fields
        return self.api.post("/endpoints", {"model_id": self.model_id} | new)["id"]

    @cached_property
    def endpoint_id(self):
        return self._endpoint(replica_count=0)

    @cached_property
    def updated_endpoint_id(self):
        self.api.patch("/endpoints/{id}", {"args": ["--second"]}, id=self.endpoint_id)
        return self.endpoint_id

    @cached_property
    def starting_endpoint_id(self):
        return self._endpoint(replica_count=1)

    @cached_property
    def replica_id(self):
        """The task of the starting endpoint's replica, which then is this set's attempt."""
        path = f"/endpoints/{self.starting_endpoint_id}"
        task_id = wait_until(lambda: self.api.get(path)["replicas"])[0]["task_id"]
        self.placed = self._assignment(task_id)
        return task_id

    @cached_property
    def answering_endpoint(self):
        if self is not self.site.records:
            return self.site.records.answering_endpoint
        files = [
            self._stored("engine.py", SMALL_ENGINE.read_bytes()),
            self._stored("answer.txt", MARK.encode()),
        ]
        model_id = self.api.post("/models", {"name": "answers", "files": files})["id"]
        path = f"/endpoints/{self._endpoint(model_id=model_id, queue='local')}"
        wait_until(lambda: self.api.get(path)["status"] == "active")
        return self.api.get(path)

    @cached_property
    def answering_id(self):
        return self.answering_endpoint["id"] if self.site.serving else self.endpoint_id

    def stop_serving(self):
        """A replica outlives `crossdock down`."""
        if self.site.serving:
            for endpoint in list(self.api.pages("/endpoints")):
                if endpoint["queue"] == "local":
                    self.api.delete("/endpoints/{id}", id=endpoint["id"])
            clusters = self.site.stack.api.pages
            with suppress(AssertionError):
                wait_until(
                    lambda: (
                        not any(
                            each["used"]["cpu"] for each in clusters("/clusters") if each["name"] == "local"
                        )
                    ),
                    timeout=20,
                )

    @cached_property
    def key_id(self):
        return self.api.post("/keys", {"name": self.name, "all_endpoints": True})["id"]

    # Pipelines and sweeps

    @cached_property
    def pipeline(self):
        return {"name": self.name, "queue": QUEUE, "steps": [{"name": "one", "base_task_id": self.draft_id}]}

    @cached_property
    def pipeline_id(self):
        return self.api.post("/pipelines", self.pipeline)["id"]

    @cached_property
    def ended_pipeline_id(self):
        return self._ended(f"/pipelines/{self.pipeline_id}")

    @cached_property
    def sweep(self):
        space = {f"Args/{self.name}": {"values": [1, 2]}}
        search = {"space": space, "objective": "loss/train", "max_trials": 1, "queues": [QUEUE]}
        return {"name": self.name, "base_task_id": self.draft_id} | search

    @cached_property
    def sweep_id(self):
        return self.api.post("/sweeps", self.sweep)["id"]

    @cached_property
    def ended_sweep_id(self):
        return self._ended(f"/sweeps/{self.sweep_id}")

    def _ended(self, path):
        self.api.post(f"{path}/abort")
        wait_until(lambda: self.api.get(path)["status"] == "aborted")
        return path.rpartition("/")[2]

    # Webhooks and dead letters

    @cached_property
    def webhook(self):
        url = f"http://127.0.0.1:{self.site.closed_port}/hook"
        return {"url": url, "label": "new", "types": ["session.closed"], "projects": ["none"]}

    @cached_property
    def webhook_id(self):
        return self.api.post("/webhooks", self.webhook | {"label": self.name})["id"]

    @cached_property
    def delivery_id(self):
        return self.api.post("/webhooks/{id}/ping", id=self.webhook_id)["id"]

    def dead_letter(self, service):
        """Put there by hand, since no message is known to fail. Its type is one that a replay passes over."""
        message = {"id": "1", "source": "/crossdock/test", "type": MARK, "subject": MARK, "data": {}}
        message["time"] = "2020-01-01T00:00:00Z"
        insert = "INSERT INTO dead_letters (source, message, error) VALUES ($1, $2, $3) RETURNING id"
        return self.site.sql(service, insert, _SOURCES.get(service, "scheduler"), json.dumps(message), MARK)
