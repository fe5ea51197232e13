import json
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest
import urllib3

from crossdock_embedded import addresses, wiring
from crossdock_embedded.home import Home
from crossdock_embedded.stack import SERVICES
from tests.gateway.browsers import request
from tests.harness.lanes import PORTS
from tests.harness.waiting import wait_until


class _Echo(BaseHTTPRequestHandler):
    """Shows what a service is sent, and answers with headers that none should."""

    def do_GET(self):
        body = json.dumps(
            {"path": self.path, "headers": {k.lower(): v for k, v in self.headers.items()}}
        ).encode()
        self.send_response(200)
        self.send_header("Content-Type", "text/html")
        self.send_header("Content-Security-Policy", "default-src *")
        self.send_header("Cache-Control", "public, max-age=60")
        self.send_header("Set-Cookie", "planted=1")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


def _is_ready(url):
    try:
        return request("GET", f"{url}/readyz").status == 200
    except urllib3.exceptions.HTTPError:
        return False


@pytest.fixture(scope="module")
def replica(stack, tmp_path_factory):
    """A second gateway of the shared stack: public under https, with its UI in `ui` and an echo for /pipelines."""
    folder, home, port = tmp_path_factory.mktemp("replica"), Home(stack.home), next(PORTS)
    found = SimpleNamespace(
        url=f"http://127.0.0.1:{port}",
        public="https://crossdock.example.org",
        api=stack.api,
        ui=folder / "ui",
        log=folder / "log",
    )
    with ThreadingHTTPServer(("127.0.0.1", 0), _Echo) as echo, found.log.open("w") as log:
        threading.Thread(target=echo.serve_forever, args=(0.05,), daemon=True).start()
        env = wiring.environments(home, addresses.load(home), SERVICES)["gateway"] | {
            "CROSSDOCK_PORT": str(port),
            "CROSSDOCK_PUBLIC_URL": found.public,
            "CROSSDOCK_UI_DIR": str(found.ui),
            "CROSSDOCK_PIPELINE_CONTROLLER_URL": f"http://127.0.0.1:{echo.server_port}",
        }
        command = [sys.executable, "-m", "crossdock", "service", "gateway"]
        with subprocess.Popen(command, env=stack.env | env, stdout=log, stderr=log) as gateway:
            try:
                wait_until(lambda: _is_ready(found.url))
                yield found
            finally:
                gateway.terminate()
                echo.shutdown()
