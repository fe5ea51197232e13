import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest

from tests.harness.replicas import another_gateway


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


@pytest.fixture(scope="module")
def replica(stack, tmp_path_factory):
    """A second gateway of the shared stack: public under https, with its UI in `ui` and an echo for /pipelines."""
    folder = tmp_path_factory.mktemp("replica")
    found = SimpleNamespace(
        public="https://crossdock.example.org", api=stack.api, ui=folder / "ui", log=folder / "log"
    )
    with ThreadingHTTPServer(("127.0.0.1", 0), _Echo) as echo:
        threading.Thread(target=echo.serve_forever, args=(0.05,), daemon=True).start()
        settings = {
            "CROSSDOCK_PUBLIC_URL": found.public,
            "CROSSDOCK_UI_DIR": str(found.ui),
            "CROSSDOCK_PIPELINE_CONTROLLER_URL": f"http://127.0.0.1:{echo.server_port}",
        }
        try:
            with another_gateway(stack, found.log, settings) as (found.url, _):
                yield found
        finally:
            echo.shutdown()
