"""A real identity provider, and an installation that uses it."""

import fcntl
import hashlib
import shutil
import subprocess
from contextlib import contextmanager
from pathlib import Path

import urllib3

from crossdock._api import new_id
from crossdock_embedded import addresses
from crossdock_embedded.home import Home
from crossdock_embedded.stack import PARTS
from deploy.lab import programs, web
from tests.harness.lanes import PORTS
from tests.harness.stack import SHARED_SETUP, running_stack
from tests.harness.waiting import wait_until

HERE = Path(__file__).parent
CLIENT_SECRET = "a secret: with + and %, as providers make them"
RULES = {
    "teams": {
        "red": {"admin": ["red-leads"], "member": ["reds"], "viewer": ["guests"]},
        "blue": {"member": ["blues"]},
    },
    "operators": ["platform"],
}
SETUP = SHARED_SETUP | {"single_sign_on": RULES}
USUAL = {"key": "first", "groupsInToken": True, "refreshes": True, "down": False, "forged": None}


class Provider:
    def __init__(self, port):
        self.issuer = f"http://127.0.0.1:{port}"

    def control(self, **ways):
        return urllib3.request("PUT", f"{self.issuer}/control", json=ways, retries=False)

    def person(self, *groups, name=None, subject=None):
        """Adds or changes one, and returns their subject. Unless given, their name is the same."""
        subject = subject or f"p{new_id()[:8]}"
        self.control(changedPeople={subject: {"preferred_username": name or subject, "groups": groups}})
        return subject

    def answers(self):
        try:
            return self.control().status == 200
        except urllib3.exceptions.HTTPError:
            return False


def _installed(env):
    digest = hashlib.sha256((HERE / "package-lock.json").read_bytes()).hexdigest()[:12]
    folder = programs.LAB_DIR / "programs" / f"oidc-provider-{digest}"
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        for name in ("package.json", "package-lock.json", ".npmrc", "serve.mjs"):
            shutil.copy(HERE / name, folder)
        if not (folder / "installed").exists():
            subprocess.run(["npm", "ci"], cwd=folder, env=env, check=True)
            (folder / "installed").touch()
    return folder


@contextmanager
def running_with_provider(folder, **settings):
    """A stack, whose `provider` is running and whose `settings` are its gateway's own."""
    env, port = web.with_node(), next(PORTS)
    home, state = Home(folder / "home"), addresses.State(ports={part: next(PORTS) for part in PARTS})
    home.create()
    addresses.save(home, state)
    (folder / "client-secret").write_text(f"{CLIENT_SECRET}\n")
    provider = Provider(port)
    settings = {
        "CROSSDOCK_OIDC_ISSUER": provider.issuer,
        "CROSSDOCK_OIDC_CLIENT_ID": "crossdock",
        "CROSSDOCK_OIDC_CLIENT_SECRET_FILE": str(folder / "client-secret"),
        "CROSSDOCK_OIDC_LABEL": "Example ID",
        **settings,
    }
    env |= {
        "PORT": str(port),
        "CLIENT_SECRET": CLIENT_SECRET,
        "RETURN_URL": f"{state.url('gateway')}/sign-in/return",
    }
    with (
        (folder / "provider.log").open("w") as log,
        subprocess.Popen(["node", "serve.mjs"], cwd=_installed(env), env=env, stdout=log, stderr=log) as node,
    ):
        try:
            with running_stack(folder, SETUP, env=settings) as stack:
                wait_until(provider.answers)
                stack.provider, stack.settings = provider, settings
                yield stack
        finally:
            node.terminate()
