"""The port for Prometheus and for probes. Metrics name every team, so they are on no public port."""

import asyncio
import hmac
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass

from aiohttp import web
from prometheus_client import ProcessCollector
from prometheus_client.core import Metric
from prometheus_client.exposition import choose_encoder

from crossdock_chassis.metrics import Metrics
from crossdock_chassis.settings import Settings
from crossdock_chassis.web import bind

_SEVERAL = "all"
"""The label `service` of a process that runs more than one."""


@dataclass(frozen=True)
class Watched:
    metrics: Metrics
    problem: Callable[[], Awaitable[str | None]]
    """Why it is not ready."""


class _Port:
    def __init__(self, token: str | None) -> None:
        self.services: dict[str, Watched] = {}
        self._authorization = token and f"Bearer {token}".encode()
        self._process = ProcessCollector(registry=None)
        self._one_at_a_time = asyncio.Lock()
        app = web.Application()
        app.router.add_get("/metrics", self._metrics)
        app.router.add_get("/healthz", self._alive)
        app.router.add_get("/readyz", self._ready)
        self.runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)

    @property
    def _name(self) -> str:
        return next(iter(self.services)) if len(self.services) == 1 else _SEVERAL

    async def _alive(self, _: web.Request) -> web.Response:
        return web.json_response({"service": self._name, "status": "alive"})

    async def _ready(self, _: web.Request) -> web.Response:
        for problem in await asyncio.gather(*(each.problem() for each in self.services.values())):
            if problem:
                return web.json_response({"service": self._name, "status": problem}, status=503)
        return web.json_response({"service": self._name, "status": "ready"})

    async def _metrics(self, request: web.Request) -> web.Response:
        given = request.headers.get("Authorization", "").encode(errors="replace")
        if self._authorization and not hmac.compare_digest(given, self._authorization):
            raise web.HTTPUnauthorized(
                text="send CROSSDOCK_PROMETHEUS_TOKEN as a bearer token\n",
                headers={"WWW-Authenticate": "Bearer"},
            )
        encode, content_type = choose_encoder(request.headers.get("Accept", ""))
        async with self._one_at_a_time:
            services = dict(self.services)
            collected = await asyncio.gather(*(each.metrics.collect() for each in services.values()))
            groups = dict(zip(services, collected, strict=True))
            groups.setdefault(self._name, []).append(self._process.collect())
            # Thousands of lines take long enough to stall a stream.
            body = await asyncio.to_thread(encode, _Labelled(groups))
        return web.Response(body=body, headers={"Content-Type": content_type})


@dataclass(frozen=True)
class _Labelled:
    groups: Mapping[str, Iterable[Iterable[Metric]]]

    def collect(self) -> Iterable[Metric]:
        """The format allows each family once, so those of several services are joined."""
        joined: dict[str, Metric] = {}
        for service, groups in self.groups.items():
            for family in (family for group in groups for family in group):
                into = joined.setdefault(family.name, Metric(family.name, family.documentation, family.type))
                for sample in family.samples:
                    if not sample.name.endswith("_created"):
                        into.add_sample(sample.name, {"service": service, **sample.labels}, sample.value)
        return joined.values()


_open: dict[tuple[str, int], _Port] = {}
"""Services in one process share a port that they are all given."""


@asynccontextmanager
async def serving(service: str, watched: Watched, settings: Settings) -> AsyncIterator[None]:
    assert settings.prometheus_port
    address = settings.prometheus_host, settings.prometheus_port
    token = settings.prometheus_token.get_secret_value() if settings.prometheus_token else None
    port = _open.setdefault(address, _Port(token))
    port.services[service] = watched
    try:
        if len(port.services) == 1:
            await port.runner.setup()
            await web.SockSite(port.runner, bind(*address)).start()
        yield
    finally:
        del port.services[service]
        if not port.services:
            del _open[address]
            await port.runner.cleanup()
