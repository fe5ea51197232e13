"""Trials of what a gateway has in hand, and of what it reads when it starts."""

import asyncio
import json
import select
import tempfile
import threading
import time
from contextlib import ExitStack, contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

import asyncpg
import nats
import urllib3

from crossdock._api import new_id
from crossdock._pem import certificates_in
from crossdock_chassis import certificates
from crossdock_embedded import addresses, wiring
from crossdock_embedded.home import Home
from crossdock_proto.requests import REQUEST_TYPES
from tests.api.calls import Call, bearer
from tests.api.routes import ROUTES
from tests.harness.lanes import PORTS
from tests.harness.sessions import SERVER, forwarding, in_background, port_of
from tests.harness.waiting import wait_until
from tests.limits.caps import cap
from tests.limits.page import Refused, Trial
from tests.limits.sized import padded, up_to

_SMALL_STACKS = "import threading; threading.stack_size(2**18)"
"""A task inherits the cap on memory, which counts each thread's stack."""


def in_hand(records, size):
    """A lock keeps them there, until one more has been refused for want of room."""
    stack, headers = records.site.stack, bearer(records.api) | {"Idempotency-Key": new_id()}
    body = json.dumps(ROUTES["POST /tasks"].body).encode()

    async def ask(bus):
        return json.loads((await bus.request(REQUEST_TYPES[0].subject, body, 60, headers=headers)).data)

    async def ask_all():
        async with await nats.connect(stack.public_nats_url) as bus:
            holder = await asyncpg.connect(stack.database_url)
            try:
                await holder.execute("BEGIN; LOCK scheduler.request_digests")
                *asked, extra = (asyncio.create_task(ask(bus)) for _ in range(size + 1))
                assert (await extra)["error"]["code"] == "unavailable"
            finally:
                await holder.close()
            return await asyncio.gather(*asked)

    if errors := [reply["error"] for reply in asyncio.run(ask_all()) if "error" in reply]:
        assert [error["code"] for error in errors] == ["unavailable"]
        raise Refused(errors[0]["message"])


def refused_sign_in(records, number):
    stack = records.site.stack
    if not number:  # The gateway's minutes are those of this clock, and all must fall in one.
        wait_until(lambda: time.monotonic() % 60 < 30)
    assert Call("POST", "/sign-in", body={"token": "cdk_wrong"}).send(stack.url, {}).status == 401
    recorded = len(list(stack.api.pages("/audit", {"action": "sign-in.create", "outcome": "refused"})))
    if recorded != number + 1:
        assert recorded == number
        logs = "".join(log.read_text(errors="replace") for log in (stack.home / "logs").glob("*.log"))
        raise Refused(*(line for line in logs.splitlines() if "refused sign-ins" in line))


def connections(records, size):
    def echoes(connection):
        connection.sendall(b"a")
        return connection.recv(1) == b"a"

    stack = records.site.stack
    with ExitStack() as exits:
        task_id = stack.submit(_SMALL_STACKS + SERVER)
        exits.callback(stack.wait_released, task_id)
        exits.callback(stack.api.post, f"/tasks/{task_id}/abort")
        forward = exits.enter_context(forwarding(stack.env, task_id, port_of(stack, task_id)))
        cap(forward.pid)
        first, *others, last = (exits.enter_context(forward.connect("echo")) for _ in range(size))
        for connection in (*others, last):
            connection.sendall(b"a")
        assert all(connection.recv(1) == b"a" for connection in others)
        assert all(
            echoes(first) for _ in range(10)
        )  # Time for the last one's answer, however busy the machine.
        if not select.select([last], [], [], 1)[0]:
            first.close()
            assert last.recv(1) == b"a"
            raise Refused("it waited until another had closed")


@contextmanager
def another_gateway(records, **settings):
    """A capped process of its own, since it reads its settings once. If it does not start, that is a refusal."""
    stack, port = records.site.stack, next(PORTS)
    home, url = Home(stack.home), f"http://127.0.0.1:{port}"
    env = stack.env | wiring.environments(home, addresses.load(home), ["gateway", "scheduler"])["gateway"]
    env |= {f"CROSSDOCK_{name.upper()}": str(value) for name, value in (settings | {"port": port}).items()}

    def answers():
        if process.poll():
            raise Refused(process.stderr.read())
        try:
            return Call("GET", "/info").send(url, {}).status == 200
        except urllib3.exceptions.HTTPError:
            return False

    with in_background(env, "service", "gateway") as process:
        cap(process.pid)
        wait_until(answers, 120)
        process.url = url
        yield process


@contextmanager
def file_of(text):
    with tempfile.NamedTemporaryFile("w", encoding="utf-8") as file:
        print(text, end="", file=file, flush=True)
        yield file.name


def secret_file(records, size):
    with file_of("é" * size) as path, another_gateway(records, oidc_client_secret_file=path):
        pass


def authorities(records, size):
    """Copies of one certificate, with spaces at the end of a line of each to make up the size."""
    one = certificates_in(certificates.standalone("test").decode())
    count, rest = divmod(size, len(one))
    pem = "".join(one.replace("\n-", " " * ((rest + number) // count) + "\n-") for number in range(count))
    with file_of(pem) as path, another_gateway(records, ca_file=path) as gateway:
        if (given := json.loads(Call("GET", "/info").send(gateway.url, {}).text)["authorities"]) != pem:
            assert given is None
            gateway.terminate()
            log = "".join(gateway.communicate())
            raise Refused(*(line for line in log.splitlines() if "jobs are not given" in line))


def providers_answer(records, size):
    class Provider(BaseHTTPRequestHandler):
        """A stand-in, since a real one cannot be made to pad its discovery document."""

        def do_GET(self):
            self.send_response(200)
            self.end_headers()
            places = dict.fromkeys(["issuer", "authorization_endpoint", "token_endpoint", "jwks_uri"], issuer)
            self.wfile.write(padded(places, size))

    with ExitStack() as exits:
        server = exits.enter_context(HTTPServer(("127.0.0.1", 0), Provider))
        issuer = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever).start()
        exits.callback(server.shutdown)
        gateway = exits.enter_context(another_gateway(records, oidc_issuer=issuer, oidc_client_id="test"))
        answer = Call("POST", "/sso/starts").send(gateway.url, {})
    if answer.status == 503:
        raise Refused(answer.text)
    assert json.loads(answer.text)["url"].startswith(issuer)


TRIALS = {
    "Requests over NATS that a gateway has in hand": Trial(in_hand),
    "Refused sign-ins that a gateway records in a minute": up_to(refused_sign_in, "over 60 refused"),
    "Connections in a session": Trial(connections, "waited"),
    "A secret setting's file": Trial(secret_file),
    "Authorities' certificates for jobs": Trial(authorities, "over 32 KiB"),
    "An identity provider's answer": Trial(providers_answer, "more than 1 MiB"),
}
