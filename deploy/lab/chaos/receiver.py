"""The webhooks' receiver. It checks each signature, and refuses some first tries."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from standardwebhooks import Webhook, WebhookVerificationError

from crossdock._api import Api, new_id
from deploy.lab.chaos.evidence import Event
from deploy.lab.chaos.network import LOOPBACK

_REFUSED_ONE_IN = 50


class Receiver(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self) -> None:
        super().__init__((LOOPBACK, 0), _Handler)
        self.taken: list[Event] = []
        self._checkers: dict[str, Webhook] = {}
        self._refused: set[str] = set()

    def subscribe(self, team: str, api: Api) -> None:
        hook = api.post("/webhooks", {"id": new_id(), "url": f"http://{LOOPBACK}:{self.server_port}/{team}"})
        self._checkers[f"/{team}"] = Webhook(hook["secret"])

    def take(self, path: str, headers: dict[str, str], body: bytes) -> int:
        try:
            event = Event.model_validate(self._checkers[path].verify(body, headers))
        except (KeyError, WebhookVerificationError):
            return 401
        if int(event.id, 16) % _REFUSED_ONE_IN == 0 and event.id not in self._refused:
            self._refused.add(event.id)
            return 503
        self.taken.append(event)
        return 204

    def handle_error(self, request: object, client_address: object) -> None:
        """A dispatcher that is killed hangs up at any point."""


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    server: Receiver

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["Content-Length"]))
        self.send_response(self.server.take(self.path, dict(self.headers), body))
        self.send_header("Content-Length", "0")
        self.end_headers()

    def log_message(self, format: str, *args: object) -> None:
        pass


@contextmanager
def running() -> Iterator[Receiver]:
    with Receiver() as receiver:
        threading.Thread(target=receiver.serve_forever, args=(0.1,), daemon=True).start()
        try:
            yield receiver
        finally:
            receiver.shutdown()
