import json

import nats
import pytest

from crossdock._api import new_id

ENQUEUE = "crossdock.v1.request.task.enqueue"


class Sender:
    """Another system, with the public NATS user and the token of a member of team red."""

    def __init__(self, stack, bus, errors):
        self.bus, self.errors = bus, errors
        self._stack = stack
        self.api = stack.api_for("red")
        self.issued = self.issue("red")
        self.token = self.issued["token"]
        self.name = new_id()
        self.task = {"name": self.name, "command": ["true"], "enqueue": {"queue": "local"}}

    def issue(self, team, role="member"):
        return self._stack.api.post("/tokens", {"team": team, "user": f"sending-{role}", "role": role})

    def headers(self, key=None, token=None):
        return {"Authorization": f"Bearer {token or self.token}", "Idempotency-Key": key or self.name}

    async def send(self, body=None, subject=ENQUEUE, headers=None, **names):
        data = body if isinstance(body, bytes) else json.dumps(self.task if body is None else body).encode()
        reply = await self.bus.request(subject, data, timeout=20, headers=headers or self.headers(**names))
        assert not reply.headers
        return json.loads(reply.data)

    def made(self):
        return [task["id"] for task in self.api.pages("/tasks", {"name": self.name})]


@pytest.fixture
async def sender(stack):
    errors = []

    async def keep(error):
        errors.append(str(error))

    async with await nats.connect(stack.public_nats_url, error_cb=keep) as bus:
        yield Sender(stack, bus, errors)
