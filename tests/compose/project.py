"""`docker compose up` and `stop`, with no engine."""

import shutil
import time
from contextlib import ExitStack, contextmanager

from tests.compose.containers import Container
from tests.compose.networks import Networks
from tests.compose.roots import make_roots


class Project:
    def __init__(self, config, folder, exits):
        self._folder = folder
        roots = make_roots(config, exits)
        self.networks = Networks(config, exits)
        self.containers = {
            name: Container(name, config["services"][name], root, self.networks, folder)
            for name, root in roots.items()
        }
        exits.callback(self.stop, signal="SIGKILL")
        for name, container in self.containers.items():
            for port in container.service.get("ports", ()):
                self.networks.publish(name, port)

    def __getitem__(self, name):
        return self.containers[name]

    def up(self, *names):
        """The named ones, or all, each once those that it depends on are as it asks. Returns when they are healthy."""
        names = names or [name for name, each in self.containers.items() if "profiles" not in each.service]
        for name in sorted(names, key=self._depth):
            for other, need in self[name].service.get("depends_on", {}).items():
                self._await(other, need["condition"])
            self[name].start()
        for name in names:
            if "healthcheck" in self[name].service:
                self._await(name, "service_healthy")

    def stop(self, *names, signal=None):
        """Each one's exit status."""
        for name in names or self.containers:
            self[name].signal(signal)
        return {name: self[name].wait() for name in names or self.containers}

    def remove_volumes(self):
        self.stop(signal="SIGKILL")
        shutil.rmtree(self._folder / "volumes")

    def _depth(self, name):
        return 1 + max(map(self._depth, self[name].service.get("depends_on", ())), default=0)

    def _await(self, name, condition):
        if condition == "service_completed_successfully":
            assert self[name].wait() == 0, self[name].log.read_text()
            return
        deadline = time.monotonic() + 240
        while not self[name].healthy():
            assert time.monotonic() < deadline, (
                f"{name} is not healthy:\n{self[name].log.read_text()[-3000:]}"
            )
            time.sleep(0.5)


@contextmanager
def created(config, folder):
    with ExitStack() as exits:
        yield Project(config, folder, exits)
