"""A launcher as a service: it fetches its clusters' lists, and keeps a reconciler for each."""

import asyncio
import logging
import math
from collections.abc import Callable
from contextlib import AsyncExitStack, suppress
from functools import partial
from time import monotonic
from typing import Generic, TypeVar, get_args
from urllib.parse import urlencode

from pydantic import SecretStr

from crossdock._version import __version__
from crossdock_chassis.dialing import Dialer, in_words
from crossdock_chassis.loops import Alarm, supervised
from crossdock_chassis.problems import Refusal
from crossdock_chassis.service import Chassis, Service
from crossdock_chassis.settings import BadSettings, Settings
from crossdock_launching import news
from crossdock_launching.backend import Backend, Site
from crossdock_launching.naming import launcher_name
from crossdock_launching.reconciler import Reconciler
from crossdock_launching.reporting import Reporter
from crossdock_proto.attempts import ClusterReport
from crossdock_proto.identity import Info
from crossdock_proto.launching import ClusterWork, News, Work
from crossdock_proto.routes import API
from crossdock_proto.setup import Cluster

log = logging.getLogger(__name__)

_LIST_PERIOD = 5
"""News only hastens the next fetch, so its loss costs no more than this."""
_BUSY_LIST_PERIOD = 1
"""The least time between two whole lists. In between, only the attempts that need action are fetched."""
_LISTED_A_SECOND = 200
"""A long list is fetched whole more seldom, to keep to this many attempts, or ten times as many while it is awaited."""
_FETCH_PERIOD = 0.03
"""The least time between any two fetches."""
_RETRY_PERIOD = 0.5
_PARTING_TIME = 1.5


class LauncherSettings(Settings):
    launcher_token: SecretStr | None = None
    """For an `external` cluster. Without it, the launcher signs with its own key and serves all the others."""
    proxy_url: SecretStr | None = None
    """An HTTP proxy through which to reach the gateway."""

    @property
    def dialer(self) -> Dialer:
        proxy = self.proxy_url and self.proxy_url.get_secret_value()
        return Dialer(self.ca_file, (proxy if "://" in proxy else f"http://{proxy}") if proxy else None)


C = TypeVar("C", bound=Cluster)
S = TypeVar("S", bound=LauncherSettings)


def launcher_service(
    name: str,
    kind: type[C],
    settings: type[S],
    make_backend: Callable[[Site, C, S], Backend],
    most_nodes: int = 1,
) -> Service[S]:
    """`most_nodes` is the most that its backends can start for one task."""

    async def wire(chassis: Chassis, given: S) -> None:
        if given.gateway_url is None:
            raise BadSettings("CROSSDOCK_GATEWAY_URL is not set")
        launcher = _Launcher(chassis, kind, given, make_backend, most_nodes)
        if given.proxy_url:
            chassis.peers.session = await chassis.exits.enter_async_context(given.dialer.session())
        chassis.run(launcher.follow_news)
        chassis.run(launcher.run)

    return Service(name=name, settings=settings, wire=wire, on_bus=False)


class _Launcher(Generic[C, S]):
    def __init__(
        self,
        chassis: Chassis,
        kind: type[C],
        settings: S,
        make_backend: Callable[[Site, C, S], Backend],
        most_nodes: int,
    ) -> None:
        self._chassis = chassis
        self._kind = kind
        [self._kind_name] = get_args(kind.model_fields["kind"].annotation)
        self._settings = settings
        self._make_backend = make_backend
        self._most_nodes = most_nodes
        self._name = launcher_name(settings)
        self._bearer = settings.launcher_token.get_secret_value() if settings.launcher_token else None
        if self._bearer is None:
            chassis.keys.own_token()  # A missing key is an error at the start, not in the loop.
        self._alarm = Alarm()
        self._reconcilers: dict[str, tuple[Reconciler, AsyncExitStack]] = {}
        self._gateway: Info | None = None
        self._listed_at = self._renewed_at = -math.inf
        self._listed = 0
        self._new_setup = False

    async def follow_news(self) -> None:
        def token() -> str:
            return self._bearer or self._chassis.keys.own_token()

        await news.follow(self._chassis.peers, self._kind_name, token, self._hear)

    def _hear(self, changed: News) -> None:
        self._new_setup |= changed == "all"
        if self._new_setup or self._reconcilers:  # One that stands by has no use for news of attempts.
            self._alarm.ring()

    async def run(self) -> None:
        refused = None
        try:
            while True:
                began = monotonic()
                try:
                    await self._fetch()
                except Refusal as refusal:
                    if str(refusal) != refused:
                        cause = f" ({in_words(refusal.__cause__)})" if refusal.__cause__ else ""
                        log.warning("cannot fetch the list of work: %s%s", refusal, cause)
                    refused, self._gateway = str(refusal), None
                    await asyncio.sleep(_RETRY_PERIOD)
                else:
                    refused = None
                    await self._wait_for_news()
                    await asyncio.sleep(began + _FETCH_PERIOD - monotonic())
        finally:
            for name in (served := list(self._reconcilers)):
                await self._drop(name)
            with suppress(Refusal, TimeoutError):  # The leases lapse then.
                async with asyncio.timeout(_PARTING_TIME):
                    for name in served:
                        await self._report(name, ClusterReport(parting=True))

    async def _wait_for_news(self) -> None:
        """Returns at news, or when a fetch is due."""
        idle_since = monotonic()
        while not await self._alarm.wait(_BUSY_LIST_PERIOD):
            if self._awaits_list():
                return
            if monotonic() - idle_since >= _LIST_PERIOD:
                if self._reconcilers and self._list_is_due():
                    self._gateway = None  # Asked again while idle, so that an upgrade's runner is noticed.
                return

    def _awaits_list(self) -> bool:
        return any(reconciler.awaits_list for reconciler, _ in self._reconcilers.values())

    def _list_is_due(self) -> bool:
        rate = _LISTED_A_SECOND * (10 if self._awaits_list() else 1)
        return monotonic() - self._listed_at >= max(_BUSY_LIST_PERIOD, self._listed / rate)

    async def _fetch(self) -> None:
        if self._new_setup or self._gateway is None or self._list_is_due():
            return await self._fetch_whole()
        clusters = (await self._work(urgent=True)).clusters
        if self._reconcilers.keys() - {each.name for each in clusters}:
            return await self._fetch_whole()
        for each in clusters:
            known, _ = self._reconcilers.get(each.name, (None, None))
            if known is None or known.cluster != each.cluster:
                return await self._fetch_whole()
            known.amend(each)
        return None

    async def _fetch_whole(self) -> None:
        self._new_setup, self._listed_at = False, monotonic()
        work = await self._work(urgent=False)
        self._gateway = self._gateway or Info.read(await self._call(f"{API}/info"))
        clusters = {each.name: each for each in work.clusters}
        self._listed = sum(len(each.assignments) for each in work.clusters)
        for name, (reconciler, _) in list(self._reconcilers.items()):
            if name not in clusters or clusters[name].cluster != reconciler.cluster:
                await self._drop(name)
        for name, each in clusters.items():
            if name not in self._reconcilers:
                await self._add(work.installation, each, self._gateway)
            self._reconcilers[name][0].assign(each, self._gateway, self._listed_at)

    async def _work(self, *, urgent: bool) -> Work:
        query = {"kind": self._kind_name} | ({"urgent": "true"} if urgent else {})
        if not urgent or monotonic() - self._renewed_at >= _BUSY_LIST_PERIOD:  # A lease costs a write.
            query["launcher"], self._renewed_at = self._name, monotonic()
        return Work.read(await self._call(f"{API}/launchers/work?{urlencode(query)}"))

    async def _call(self, path: str) -> bytes:
        return await self._chassis.peers.call("gateway", "GET", path, bearer=self._bearer)

    async def _add(self, installation: str, work: ClusterWork, gateway: Info) -> None:
        cluster = work.cluster
        assert isinstance(cluster, self._kind), "the scheduler lists only the kind that was asked for"
        reporter = Reporter(partial(self._report, work.name))
        reconciler = Reconciler(
            installation,
            work,
            gateway,
            lambda site: self._make_backend(site, cluster, self._settings),
            reporter.take,
            lambda each: self._chassis.telemetry.span(
                "submit", each.traceparent, self._chassis.name, each.team, cluster=work.name
            ),
        )
        log.info("took the lead", extra={"cluster": work.name})
        exits = AsyncExitStack()
        self._reconcilers[work.name] = reconciler, exits
        exits.push_async_callback(reconciler.close)
        await exits.enter_async_context(supervised([reconciler.run, reporter.run]))

    async def _drop(self, name: str) -> None:
        _, exits = self._reconcilers.pop(name)
        await exits.aclose()

    async def _report(self, cluster: str, report: ClusterReport) -> None:
        report.most_nodes, report.launcher = self._most_nodes, self._name
        report.version = __version__
        path = f"{API}/clusters/{cluster}/reports"
        await self._chassis.peers.call("gateway", "POST", path, body=report, bearer=self._bearer)
