"""Starts the showcase, fills it the first time, and stops it with all its jobs."""

import json
import os
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

from crossdock._api import Api
from crossdock._credentials import Credentials
from crossdock_embedded import addresses, nats_server
from crossdock_embedded.home import Home
from tests.harness.stack import ENDED, Stack
from tests.harness.waiting import wait_until
from tests.web.showcase import content

SETUP = Path(__file__).with_name("setup.yaml").read_text().replace("PYTHON", json.dumps(sys.executable))
MEMBERS = {
    "ada": {"team": "research", "role": "admin", "operator": True},
    "grace": {"team": "research", "role": "member"},
    "linus": {"team": "research", "role": "viewer"},
    "mira": {"team": "vision", "role": "admin"},
    "tomas": {"team": "speech", "role": "member"},
}
_WEBHOOKS = {"CROSSDOCK_WEBHOOK_NETWORKS": "127.0.0.1/32", "CROSSDOCK_WEBHOOK_RETRY_PERIOD": "5s"}


class Showcase:
    """`tokens` is by user, and `ids` by the names that content.py gives to what it makes."""

    def __init__(self, folder):
        nats = nats_server.program(Path(sys.prefix) / "programs", print)
        env = _WEBHOOKS | {"PATH": f"{os.environ['PATH']}:{nats.parent}"}
        self.folder, self.stack = folder, Stack(folder, env=env)
        self._record = folder / "showcase.json"
        record = json.loads(self._record.read_text()) if self._record.exists() else {}
        self.url, self.tokens, self.ids = record.get("url"), record.get("tokens", {}), record.get("ids", {})

    def start(self):
        if Home(self.stack.home).occupant():
            self.stack.stop()
        self.stack.start()
        self.url = self.stack.url
        if not self.ids:
            self.stack.api.put("/setup", {"text": SETUP})
            for user, member in MEMBERS.items():
                self.tokens[user] = self.stack.api.post("/tokens", {"user": user, **member})["token"]
            with self.acting_as("ada"):
                content.fill(self)
        self._record.touch(0o600)
        self._record.write_text(
            json.dumps({"url": self.url, "tokens": self.tokens, "ids": self.ids}, indent=2)
        )
        self._set_going()

    def stop(self):
        if not (home := Home(self.stack.home)).occupant():
            self.stack.start()
        try:
            for user in self.tokens.keys() & {"ada", "mira", "tomas"}:
                self._end_work(self.api(user))
            self._end_work(operator := Api(Credentials(self.url, addresses.load(home).operator_token)))
            wait_until(lambda: not any(each["used"]["cpu"] for each in operator.pages("/clusters")))
        finally:
            self.stack.stop()

    def api(self, user="ada"):
        return Api(Credentials(self.url, self.tokens[user]), patience=30)

    @contextmanager
    def acting_as(self, user):
        """Points the SDK, and the commands that this process starts, at the showcase."""
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("CROSSDOCK_URL", self.url)
            patch.setenv("CROSSDOCK_TOKEN", self.tokens[user])
            patch.setenv("CROSSDOCK_CACHE", self.stack.env["CROSSDOCK_CACHE"])
            yield

    def _set_going(self):
        self.api().patch(f"/endpoints/{self.ids['endpoint']}", {"replica_count": 1})
        for name, (user, queue) in content.LASTING.items():
            api, task = self.api(user), f"/tasks/{self.ids[name]}"
            if api.get(task)["status"] in ENDED:
                api.post(f"{task}/reset")
            if api.get(task)["status"] == "draft":
                api.post(f"{task}/enqueue", {"queue": queue})
            self.stack.wait(self.ids[name], "queued" if name == "waiting" else "running", api=api)
        wait_until(lambda: self.api().get(f"/endpoints/{self.ids['endpoint']}")["status"] == "active")

    def _end_work(self, api):
        for kind in ("pipelines", "sweeps"):
            for run in list(api.pages(f"/{kind}", {"status": "running"})):
                api.post(f"/{kind}/{run['id']}/abort")
        for endpoint in list(api.pages("/endpoints")):
            api.patch(f"/endpoints/{endpoint['id']}", {"replica_count": 0})
        for status in ("queued", "pending", "running"):
            for task in list(api.pages("/tasks", {"status": status})):
                api.post(f"/tasks/{task['id']}/abort")


@contextmanager
def running_showcase(folder):
    showcase = Showcase(folder)
    try:
        showcase.start()
        yield showcase
    finally:
        showcase.stop()
