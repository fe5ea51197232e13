"""Webhook receivers on loopback, and reading a team's feed."""

import json
import threading
import time
from contextlib import ExitStack
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.harness.waiting import wait_until


@dataclass(frozen=True)
class Received:
    path: str
    headers: dict
    body: bytes
    at: float

    @property
    def event(self):
        return json.loads(self.body)


class Receiver:
    """`answer(received)` gives a status, or a status, headers and a body. While `up` is false it refuses to connect."""

    def __init__(self, answer=lambda received: 204, host="127.0.0.1", up=True, tls=None):
        self.answer = answer
        self.requests, self.taken = [], []
        self.closing = threading.Event()
        self._server = ThreadingHTTPServer((host, 0), self._handler(), bind_and_activate=False)
        self._server.request_queue_size = 64
        self._server.handle_error = lambda *_: None  # A sender may hang up at any point.
        self._server.server_bind()
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        self.port = self._server.server_port
        self.url = f"{'https' if tls else 'http'}://{host}:{self.port}/hook"
        self._serving = threading.Thread(target=self._server.serve_forever, args=(0.02,))
        if up:
            self.start()

    def start(self):
        self._server.server_activate()
        self._serving.start()

    def close(self):
        self.closing.set()
        if self._serving.is_alive():
            self._server.shutdown()
        self._server.server_close()

    def wait(self, count, timeout=30):
        """The requests that it has taken, once there are that many."""
        wait_until(lambda: len(self.taken) >= count, timeout, f"{count} requests")
        return self.taken[:]

    def _handler(self):
        receiver = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = self.rfile.read(int(self.headers["Content-Length"]))
                received = Received(self.path, dict(self.headers), body, time.time())
                receiver.requests.append(received)
                answer = receiver.answer(received)
                status, headers, content = (answer, {}, b"") if isinstance(answer, int) else answer
                if status < 300:
                    receiver.taken.append(received)
                self.send_response(status)
                for name, value in headers.items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.writelines([content] if isinstance(content, bytes) else content)

            def log_message(self, *_):
                pass

        return Handler


@pytest.fixture
def start_receiver():
    with ExitStack() as exits:

        def start(*args, **options):
            receiver = Receiver(*args, **options)
            exits.callback(receiver.close)
            return receiver

        yield start


def feed(api, count, **query):
    """The events that the query selects, once there are that many."""
    events, query = [], {"cursor": "oldest", "wait": 1} | query

    def enough():
        page = api.get("/events", query=query)
        events.extend(page["items"])
        query["cursor"] = page["next_cursor"]
        return len(events) >= count

    wait_until(enough, 30, f"{count} events")
    return events


def draft(api, project, name="test", edits=0):
    """A task's id. It makes one `task.created`, and one `task.updated` for each edit."""
    task_id = api.post("/tasks", {"name": name, "project": project})["id"]
    for number in range(edits):
        api.patch("/tasks/{task_id}", {"patch": {"name": f"{name}-{number}"}}, task_id=task_id)
    return task_id


@pytest.fixture
def project(request):
    """Keeps a test's events apart from those of others on the same stack."""
    return f"{request.node.name[:100]}-{time.time_ns()}".replace("/", "-")
