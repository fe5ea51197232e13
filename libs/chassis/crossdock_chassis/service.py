"""A service, and the chassis that starts and stops it."""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Generic, TypeVar

from fastapi import APIRouter, FastAPI
from starlette.types import ASGIApp

from crossdock_chassis import dead_letters, expiry, listening, logs, scraping, watching, web
from crossdock_chassis.bus import Bus
from crossdock_chassis.database import Database, open_database, schema_of
from crossdock_chassis.dialing import Dialer
from crossdock_chassis.inbox import BatchHandler, Consumer, Handler
from crossdock_chassis.keys import Keys
from crossdock_chassis.leaving import Leaving
from crossdock_chassis.loops import Loop, supervised
from crossdock_chassis.metrics import Metrics
from crossdock_chassis.outbox import Relay
from crossdock_chassis.peers import Peers, Standings
from crossdock_chassis.problems import Unavailable
from crossdock_chassis.replicas import Replicas
from crossdock_chassis.request_counts import RequestCounts
from crossdock_chassis.settings import BadSettings, Settings
from crossdock_chassis.telemetry import Telemetry
from crossdock_chassis.vitals import Vitals

log = logging.getLogger(__name__)

S = TypeVar("S", bound=Settings)


@dataclass(frozen=True)
class Service(Generic[S]):
    name: str
    settings: type[S]
    wire: Callable[["Chassis", S], Awaitable[None]]
    """Builds the service's objects and hands its work to the chassis. It must not wait for another service."""
    routers: Sequence[APIRouter] = ()
    migrations: Path | None = None
    """None for a service with no database."""
    body_limit: int = web.BODY_LIMIT
    own_server: bool = False
    """It listens on its port by itself, and answers /healthz and /readyz there."""
    websockets: bool = False
    """One of its wrappers takes them all."""
    on_bus: bool = True
    """False for a launcher, which reaches only the gateway. Its `bus` never connects."""

    def make_app(self, consumers: Mapping[str, Consumer]) -> FastAPI:
        operations = [dead_letters.router(self.name, consumers)] if self.migrations else []
        return web.make_app([*self.routers, *operations], self.body_limit)


class Chassis:
    database: Database
    """Only for a service with migrations, as is `replicas`."""
    replicas: Replicas

    def __init__(self, service: Service[Any], settings: Settings, exits: AsyncExitStack) -> None:
        self.name = service.name
        self.on_bus = service.on_bus
        self.exits = exits
        """What is entered here is closed when the service stops, after its requests and loops have ended."""
        self.stopping = asyncio.Event()
        """A long poll ends early once this is set; alarms from `replicas.watch` ring then."""
        self.dialer = Dialer(settings.ca_file)
        if service.on_bus and settings.nats_url is None:
            raise BadSettings("CROSSDOCK_NATS_URL is not set")
        nats_url = settings.nats_url.get_secret_value() if settings.nats_url else ""
        self.bus = Bus(nats_url, self.name, self.dialer, settings.nats_replicas)
        self.session = self.dialer.session()
        self.peers = Peers(self.session, settings, lambda: self.keys.own_token())
        self.standings = Standings(self.peers)
        self.leaving = Leaving(settings.stop_delay if settings.port and not service.own_server else 0)
        self.telemetry = Telemetry()
        self.exits.push_async_callback(self.telemetry.close)
        needs_bus = service.on_bus and not service.own_server
        self.vitals = Vitals(self, has_database=bool(service.migrations), needs_bus=needs_bus)
        self.metrics = Metrics(self.vitals.leading)
        self.metrics.of_replica(self.vitals.collect)
        self.metrics.of_replica(partial(expiry.collect, settings))
        self._service = service
        self._settings = settings
        self._loops: list[Loop] = [self.bus.connect] if service.on_bus else []
        self._consumers: dict[str, Consumer] = {}
        self._provided: dict[type, object] = {}
        self._wrappers: list[Callable[[ASGIApp], ASGIApp]] = []
        self._servers: list[AbstractAsyncContextManager[None]] = []

    @cached_property
    def keys(self) -> Keys:
        return Keys(self._settings.keys_dir, self.name)

    def provide(self, *things: object) -> None:
        """Let routes take these with `dependencies.provided`."""
        self._provided |= {type(thing): thing for thing in things}

    def wrap(self, middleware: Callable[[ASGIApp], ASGIApp]) -> None:
        self._wrappers.append(middleware)

    def serve(self, server: AbstractAsyncContextManager[None]) -> None:
        """Entered once the loops run, and left before they end, so that its last requests still have them."""
        self._servers.append(server)

    def run(self, loop: Loop) -> None:
        """Run in every replica, and again after an error."""
        self._loops.append(loop)

    def lead(self, loop: Loop) -> None:
        """Run in one replica at a time, and again after an error."""
        self.replicas.leader_loops.append(loop)

    def consume(self, source: str, *handlers: Handler[Any], rest: float = 0) -> None:
        """Apply the messages of the service `source`. Call this or `consume_batches` once for each source."""
        self.consume_batches(source, BatchHandler.of(handlers, rest))

    def consume_batches(self, source: str, handler: BatchHandler) -> None:
        self._consumers[source] = Consumer(self.database, self.bus, source, handler)
        self.lead(self._consumers[source].run)

    async def check_ready(self) -> None:
        if problem := await self.vitals.problem():
            raise Unavailable(problem)

    async def _start(self) -> None:
        self.exits.push_async_callback(self.session.close)
        self.exits.push_async_callback(self.bus.close)
        if self._settings.prometheus_port:
            watched = scraping.Watched(self.metrics, self.vitals.problem)
            await self.exits.enter_async_context(scraping.serving(self.name, watched, self._settings))
        self.provide(self, self.peers, self.standings, self._settings)
        if self._service.routers:
            self.provide(self.keys)
            if self._settings.port is None:
                raise BadSettings("CROSSDOCK_PORT is not set")
        if self._service.migrations:
            await self._open_database(self._service.migrations)
        await self._service.wire(self, self._settings)
        if self.on_bus:
            watching.wire(self, has_database=bool(self._service.migrations), consumes=bool(self._consumers))
        await self.exits.enter_async_context(supervised(self._loops))
        for server in self._servers:
            await self.exits.enter_async_context(server)
        if self._settings.port and not self._service.own_server:
            await self.exits.enter_async_context(
                web.serving(
                    self._app(),
                    self._settings.host,
                    self._settings.port,
                    websockets=self._service.websockets,
                    tls=listening.tls_of(self._settings),
                )
            )
        self.exits.callback(self._announce_stop)
        self.exits.push_async_callback(self.leaving.linger)
        self.vitals.started = True

    async def _open_database(self, migrations: Path) -> None:
        if self._settings.database_url is None:
            raise BadSettings("CROSSDOCK_DATABASE_URL is not set")
        url = self._settings.database_url.get_secret_value()
        self.database = await self.exits.enter_async_context(
            open_database(url, self.name, migrations, self.telemetry)
        )
        self.replicas = Replicas(url, schema_of(self.name))
        self.provide(self.database, self.replicas)
        relay = Relay(self.database, self.replicas, self.bus, self._settings.event_delay)
        self.bus.answer_resends(relay.resend)
        self.run(self.replicas.run)
        self.lead(relay.run)
        self.lead(relay.prune)

    def _app(self) -> ASGIApp:
        app = self._service.make_app(self._consumers)
        app.state.provided = self._provided

        @app.get("/healthz", include_in_schema=False)
        async def healthz() -> dict[str, str]:
            return {"service": self.name, "status": "alive"}

        @app.get("/readyz", include_in_schema=False)
        async def readyz() -> dict[str, str]:
            await self.check_ready()
            return {"service": self.name, "status": "ready"}

        if self._settings.prometheus_port:
            counts = RequestCounts(self.name)
            self.metrics.of_replica(counts.collect)
            self._wrappers = [counts.around_routes, *self._wrappers, counts.around_all]
        wrapped: ASGIApp = app
        for wrapper in self._wrappers:
            wrapped = wrapper(wrapped)
        return self.leaving.around(wrapped)

    def _announce_stop(self) -> None:
        self.stopping.set()
        if self._service.migrations:
            self.replicas.wake_all()


@asynccontextmanager
async def running(service: Service[S], settings: S) -> AsyncIterator[Chassis]:
    logs.service_name.set(service.name)
    async with AsyncExitStack() as exits:
        chassis = Chassis(service, settings, exits)
        await chassis._start()
        log.info("started", extra={"port": settings.port})
        yield chassis
    log.info("stopped")
