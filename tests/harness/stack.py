"""A real `crossdock up`, driven the way that users drive it."""

import json
import os
import re
import signal
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import pytest

from crossdock._api import Api, new_id
from crossdock._credentials import Credentials
from crossdock._tracking.console_reading import console_lines
from crossdock.errors import CrossdockError
from crossdock_chassis import bus_rights
from crossdock_embedded import addresses, nats_server
from crossdock_embedded.home import Home
from crossdock_embedded.stack import PARTS
from tests.harness.lanes import PORTS
from tests.harness.waiting import wait_until

ENDED = ("completed", "failed", "aborted")
LOCAL = {"kind": "host", "capacity": {"cpu": 64}, "python": sys.executable}
SHARED_SETUP = {
    "clusters": {"local": LOCAL},
    "teams": {"red": {"queues": ["local"]}, "blue": {"queues": ["local"]}},
}


class Stack:
    def __init__(self, folder, split=False, env=None, host=None, options=()):
        self.home = folder / "home"
        self._folder = folder
        self._options = ["--split"] * split + [f"--host={host}"] * bool(host) + list(options)
        self._server_env = env or {}
        self._apis = {}

    def start(self):
        if not self.home.exists():
            Home(self.home).create()
            addresses.save(Home(self.home), addresses.State(ports={part: next(PORTS) for part in PARTS}))
        self.printed = self._crossdock(
            "up", "--detach", "--home", self.home, *self._options, env=self._bare_env | self._server_env
        ).stdout
        state = addresses.load(Home(self.home))
        self.url, self.router_url = state.url("gateway"), state.url("inference-router")
        self.database_url, self.nats_url = state.database_url, state.nats_url
        self.public_nats_url = state.public_nats_url
        self.use(state.operator_token, state.ca_file)

    def use(self, token, ca_file):
        self.token, self.ca_file = token, ca_file
        self.api = Api(Credentials(self.url, token, ca_file), patience=30)
        self.env = self._bare_env | {"CROSSDOCK_URL": self.url, "CROSSDOCK_TOKEN": token}
        self.env |= {"CROSSDOCK_CA_FILE": ca_file} if ca_file else {}

    def stop(self):
        self._crossdock("down", "--home", self.home, env=self._bare_env)

    def service_url(self, service):
        return addresses.load(Home(self.home)).url(service)

    def pid(self, part):
        """Of Postgres, NATS or, in a split stack, a service."""
        return int((self.home / "run" / part).read_text().split()[0])

    def kill(self, part):
        """Returns once `crossdock up` has started it again."""
        pid = self.pid(part)
        os.kill(pid, signal.SIGKILL)
        wait_until(lambda: (self.home / "run" / part).read_text().split()[:1] not in ([], [str(pid)]))

    def apply(self, setup):
        return self.api.put("/setup", {"text": json.dumps(setup)})

    def api_for(self, team, user="ada", role="member"):
        if (team, user, role) not in self._apis:
            token = self.api.post("/tokens", {"team": team, "user": user, "role": role})["token"]
            self._apis[team, user, role] = Api(Credentials(self.url, token, self.ca_file), patience=30)
        return self._apis[team, user, role]

    def cli(self, *args, cwd=None, check=True, input=None, env=None):
        return self._crossdock(*args, env=self.env | (env or {}), cwd=cwd, check=check, input=input)

    def python(self, *args, cwd=None, check=True, env=None):
        """Run a script on the user's own machine."""
        return _run([sys.executable, *args], self.env | (env or {}), cwd, check)

    def submit(self, command, queue="local", api=None, **fields):
        """`command` is a list of words, or Python source."""
        words = ["python", "-c", command] if isinstance(command, str) else command
        task = {"id": new_id(), "name": "test", "command": words, "enqueue": {"queue": queue}} | fields
        return (api or self.api).post("/tasks", task)["id"]

    def task(self, task_id, api=None):
        return (api or self.api).get("/tasks/{task_id}", task_id=task_id)

    def wait(self, task_id, *statuses, timeout=120, api=None):
        """Until the task has one of the statuses or, if none is given, has ended."""
        deadline = time.monotonic() + timeout
        while (task := self.task(task_id, api))["status"] not in (statuses or ENDED):
            if task["status"] in ENDED or time.monotonic() > deadline:
                why = task["failure"] or task["reason"]
                pytest.fail(
                    "\n".join([f"the task is {task['status']}: {why}", *self.console(task_id, api)[-30:]])
                )
            query = {"after": task["version"], "wait": 1}
            (api or self.api).get("/tasks/{task_id}/state", task_id=task_id, query=query)
        return task

    def wait_released(self, task_id, api=None):
        wait_until(lambda: all(attempt["released_at"] for attempt in self.task(task_id, api)["attempts"]))
        return self.task(task_id, api)

    def console(self, task_id, api=None):
        return [line["text"] for line in console_lines(api or self.api, task_id)]

    def local_run(self, api=None):
        api = api or self.api
        task_id = api.post("/tasks", {"name": "test"})["id"]
        run = api.post("/tasks/{task_id}/local-runs", {"node": "laptop"}, task_id=task_id)
        return (
            run["task"],
            run["task"]["attempts"][0]["id"],
            Api(Credentials(self.url, run["token"], self.ca_file), patience=30),
        )

    def wind_up(self):
        """Jobs outlive `crossdock down`, so end them first."""
        if not Home(self.home).occupant():
            self.start()
        teams = self.api.get("/setup")["setup"]["teams"]
        for api in [self.api_for(team, "cleaner") for team in teams]:
            for kind in ("pipelines", "sweeps"):
                for run in list(api.pages(f"/{kind}", {"status": "running"})):
                    api.post(f"/{kind}/{run['id']}/abort")
            for endpoint in list(api.pages("/endpoints")):
                with suppress(CrossdockError):
                    api.delete("/endpoints/{endpoint_id}", endpoint_id=endpoint["id"])
            for task in list(api.pages("/tasks", {"status": ["queued", "pending", "running"]})):
                api.post("/tasks/{task_id}/abort", task_id=task["id"])
        with suppress(AssertionError):
            wait_until(
                lambda: not any(cluster["used"]["cpu"] for cluster in self.api.pages("/clusters")), timeout=20
            )

    @property
    def _bare_env(self):
        env = {name: value for name, value in os.environ.items() if not name.startswith("CROSSDOCK_")}
        env.pop("PYTHONDONTWRITEBYTECODE", None)
        return env | {
            "XDG_CONFIG_HOME": str(self._folder / "config"),
            "CROSSDOCK_CACHE": str(self._folder / "cache"),
        }

    def _crossdock(self, *args, env, cwd=None, check=True, input=None):
        return _run([sys.executable, "-m", "crossdock", *args], env, cwd, check, input)


def _run(command, env, cwd, check, input=None):
    done = subprocess.run(
        list(map(str, command)), env=env, cwd=cwd, input=input, capture_output=True, text=True
    )
    assert not (check and done.returncode), f"exit status {done.returncode}\n{done.stdout}\n{done.stderr}"
    return done


def refusals_of_services(nats_log):
    refusals = re.findall(
        r'Violation - User "([^"]+)", (Subject "[^"]+")', nats_log.read_text(errors="replace")
    )
    return {(user, subject) for user, subject in refusals if user.partition(".")[0] in bus_rights.SERVICES}


@contextmanager
def running_stack(folder, setup=None, **options):
    stack = Stack(folder, **options)
    stack.start()
    try:
        stack.apply(setup or SHARED_SETUP)
        yield stack
    finally:
        try:
            stack.wind_up()
        finally:
            stack.stop()
    assert not refusals_of_services(stack.home / "logs/nats.log"), "add these to bus_rights.py"


@pytest.fixture(scope="session")
def nats_on_path():
    """Fetched once for all stacks, the way that `crossdock up` fetches it for one."""
    program = nats_server.program(Path(sys.prefix) / "programs", print)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PATH", f"{os.environ['PATH']}:{program.parent}")
        yield


@pytest.fixture(scope="session")
def stack(tmp_path_factory, nats_on_path):
    """Shared by many tests: do not stop it or apply a set-up to it."""
    with running_stack(tmp_path_factory.mktemp("stack")) as shared:
        yield shared


@pytest.fixture(scope="module")
def start_stack(tmp_path_factory, nats_on_path):
    """Starts stacks that last until the module's tests are over."""
    with ExitStack() as exits:
        yield lambda setup=None, **options: exits.enter_context(
            running_stack(tmp_path_factory.mktemp("stack"), setup, **options)
        )


@pytest.fixture
def user(stack, monkeypatch, tmp_path):
    """This process is a user of the shared stack, with an empty cache."""
    monkeypatch.setenv("CROSSDOCK_URL", stack.url)
    monkeypatch.setenv("CROSSDOCK_TOKEN", stack.token)
    monkeypatch.setenv("CROSSDOCK_CACHE", str(tmp_path / "cache"))
