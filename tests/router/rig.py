"""The router's data path in a thread, on real sockets, with routes that a test sets by hand.

The real serving-manager cannot be made to show a given route at a given moment. tests/serving runs the two together.
"""

import asyncio
import secrets
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack, ExitStack, contextmanager, suppress

import openai
import uvloop

from crossdock_chassis.loops import supervised
from crossdock_chassis.problems import Unavailable
from crossdock_chassis.telemetry import Telemetry
from crossdock_inference_router.app import wire_data_path
from crossdock_inference_router.calls import Caller
from crossdock_inference_router.metering import Meter
from crossdock_inference_router.settings import RouterSettings
from crossdock_proto.base import new_id, now
from crossdock_proto.routing import Address, Load, Route, Upstream
from tests.harness.waiting import wait_until
from tests.serving.small_engine import Engine, Handler

ANSWERS = {"chat": "Brindlemark it is", "other": "Elsewhere", "tuned": "Tuned"}


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as sock:
        return sock.getsockname()[1]


class QuietHandler(Handler):
    def log_message(self, *_):
        """Its threads outlast a test, and would write between pytest's lines."""


class Replica(Engine):
    def __init__(self, port=0):
        super().__init__("127.0.0.1", port, ANSWERS, secrets.token_hex(16))
        self.RequestHandlerClass = QuietHandler
        self.task_id = new_id()
        self.requests = self.state["requests"]
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def upstream(self, **fields):
        address = Address(host="127.0.0.1", port=self.server_port)
        usual = {"task_id": self.task_id, "address": address, "health_path": "/health", "key": self.key}
        return Upstream(**usual | {"reached": False} | fields)

    def stop_listening(self):
        self.shutdown()
        self.socket.close()

    def kill(self):
        self.stop_listening()
        for connection in list(self.connections):
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def await_held(self, count):
        wait_until(lambda: self.state["held"] == count)


class Surroundings:
    """All that the data path asks of the chassis, the mirror, access and serving-manager."""

    def __init__(self):
        self.peers = self
        self.telemetry = Telemetry()
        self.items, self.callers = (
            {},
            {"red": Caller("red", "user", "ada"), "blue": Caller("blue", "user", "bo")},
        )
        self.loops, self.loads, self.reached, self.calls = [], [], {}, []
        self.admitted = 0
        self.manager_up = True
        self.limit = None

    def run(self, loop):
        self.loops.append(loop)

    def serve(self, server):
        self.server = server

    def follow(self, follower):
        self.follower = follower

    async def refresh(self):
        if not self.manager_up:
            raise Unavailable("serving-manager does not answer")

    async def call(self, service, method, path, body):
        await self.refresh()
        if isinstance(body, Load):
            self.loads.append(body)
        else:
            self.reached[path.split("/")[-2]] = body.problem

    async def identify(self, authorization):
        return self.callers[authorization.removeprefix("Bearer ")]

    def admit(self, caller):
        if self.limit:
            raise self.limit
        self.admitted += 1

    def release(self, call):
        self.admitted -= 1


class Rig(Surroundings):
    def __init__(self, exits, **settings):
        super().__init__()
        self.settings = RouterSettings(nats_url="unused", port=free_port(), **settings)
        self.url = f"http://127.0.0.1:{self.settings.port}"
        self.meter = Meter(self.calls.append)
        self._exits = exits
        self._threads = exits.enter_context(ThreadPoolExecutor(32))
        self._ready = threading.Event()
        self.running = self._threads.submit(uvloop.run, self._serve())
        exits.callback(self._finish)
        assert self._ready.wait(30), self.running.exception(0)
        plain = openai.DefaultHttpxClient(
            verify=False
        )  # Loading the certificates takes longer than most tests.
        self.client = exits.enter_context(
            openai.OpenAI(
                base_url=f"{self.url}/v1", api_key="red", max_retries=0, timeout=30, http_client=plain
            )
        )

    def replica(self, port=0):
        replica = Replica(port)
        self._exits.callback(replica.kill)
        return replica

    def route(self, *upstreams, name="chat", team="red", **fields):
        """Makes or replaces the endpoint. Returns once the router has it, and has checked each new `Replica`."""
        old = next((each for each in self.items.values() if (each.team, each.name) == (team, name)), None)
        route = Route(
            id=old.id if old else new_id(),
            version=old.version + 1 if old else 1,
            team=team,
            name=name,
            created_at=now(),
            upstreams=[each.upstream() if isinstance(each, Replica) else each for each in upstreams],
            **fields,
        )
        self._set(self.items | {route.id: route}, route.id)
        wait_until(
            lambda: all(each.task_id in self.reached for each in upstreams if isinstance(each, Replica))
        )
        return route

    def delete(self, route):
        self._set({key: each for key, each in self.items.items() if key != route.id}, route.id)

    def replace(self, route, **fields):
        self._set(self.items | {route.id: route.model_copy(update=fields)}, route.id)

    def client_of(self, route, key="red"):
        return self.client.copy(base_url=f"{self.url}/service/{route.id}/{route.name}/v1", api_key=key)

    def ask(self, prompt="Hello", model="chat", **options):
        messages = [{"role": "user", "content": prompt}]
        return self.client.chat.completions.create(model=model, messages=messages, **options)

    def ask_later(self, *arguments, **options):
        return self._threads.submit(self.ask, *arguments, **options)

    @contextmanager
    def asking(self, prompt, key="red", **options):
        """A call that the client gives up at the end of the block."""

        async def ask():
            http_client = openai.DefaultAsyncHttpxClient(verify=False)
            async with openai.AsyncOpenAI(
                base_url=f"{self.url}/v1", api_key=key, http_client=http_client
            ) as client:
                messages = [{"role": "user", "content": prompt}]
                await client.chat.completions.create(model="chat", messages=messages, **options)

        call = asyncio.run_coroutine_threadsafe(ask(), self._loop)
        try:
            yield
        finally:
            assert call.cancel(), call.exception()

    def await_calls(self, count):
        wait_until(lambda: len(self.calls) >= count)
        assert len(self.calls) == count
        return self.calls[-1]

    def await_load(self, route, condition):
        """In a report from now on, or the last."""
        start = max(len(self.loads) - 1, 0)

        def found():
            loads = (load.endpoints.get(route.id) for load in self.loads[start:])
            return next((load for load in loads if load and condition(load)), None)

        return wait_until(found)

    def stop(self):
        with suppress(RuntimeError):  # It has stopped already.
            self._loop.call_soon_threadsafe(self._stop.set)

    def _finish(self):
        self.stop()
        self.running.result(60)
        assert self.admitted == 0

    def _set(self, items, changed):
        async def apply():
            self.items = items
            self.follower([changed])

        asyncio.run_coroutine_threadsafe(apply(), self._loop).result()

    async def _serve(self):
        self._loop, self._stop = asyncio.get_running_loop(), asyncio.Event()
        wire_data_path(self, self.settings, self, self, self.meter)
        async with AsyncExitStack() as exits:
            await exits.enter_async_context(supervised(self.loops))
            await exits.enter_async_context(self.server)
            self._ready.set()
            await self._stop.wait()


@contextmanager
def rigs():
    with ExitStack() as exits:
        yield lambda **settings: Rig(exits, **{"stop_timeout": 0.1} | settings)


def words(stream):
    return [chunk.choices[0].delta.content for chunk in stream]
