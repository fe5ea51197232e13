"""A second gateway for a running stack."""

import subprocess
import sys
from contextlib import contextmanager

import urllib3

from crossdock_embedded import addresses, wiring
from crossdock_embedded.home import Home
from crossdock_embedded.stack import SERVICES
from tests.harness.lanes import PORTS
from tests.harness.waiting import wait_until


def _is_ready(url):
    try:
        return urllib3.request("GET", f"{url}/readyz", retries=False).status == 200
    except urllib3.exceptions.HTTPError:
        return False


@contextmanager
def another_gateway(stack, log_file, settings):
    """Yields its URL and its process."""
    home, port = Home(stack.home), next(PORTS)
    env = wiring.environments(home, addresses.load(home), SERVICES)["gateway"] | {"CROSSDOCK_PORT": str(port)}
    command, url = [sys.executable, "-m", "crossdock", "service", "gateway"], f"http://127.0.0.1:{port}"
    with (
        log_file.open("w") as log,
        subprocess.Popen(command, env=stack.env | env | settings, stdout=log, stderr=log) as gateway,
    ):
        try:
            wait_until(lambda: gateway.poll() is not None or _is_ready(url), timeout=120)
            assert gateway.poll() is None, log_file.read_text()
            yield url, gateway
        finally:
            gateway.terminate()
