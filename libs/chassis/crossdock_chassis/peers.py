"""HTTP calls to other services, for the facts that they own."""

import time
from collections.abc import Awaitable, Callable, Mapping
from typing import Any, TypeVar

import aiohttp
from pydantic import ValidationError
from pydantic_core import to_json

from crossdock_chassis.problems import NotFound, Unauthenticated, Unavailable, refusal_for
from crossdock_chassis.settings import Settings, variable
from crossdock_proto.attempts import Standing
from crossdock_proto.base import Contract, ErrorBody
from crossdock_proto.routes import INTERNAL

Answer = TypeVar("Answer", bound=Contract)


class Peers:
    """A peer's refusal is raised here as the same kind. A peer that is down is `Unavailable`, never `NotFound`."""

    def __init__(
        self, session: aiohttp.ClientSession, settings: Settings, own_token: Callable[[], str]
    ) -> None:
        self.session = session
        self._settings = settings
        self._own_token = own_token

    def url(self, service: str) -> str:
        setting = f"{service.replace('-', '_')}_url"
        url: str | None = getattr(self._settings, setting)
        if url is None:
            raise Unavailable(f"the address of {service} is not known", f"Set {variable(setting)}.")
        return url.rstrip("/")

    async def get(self, service: str, path: str, answer: type[Answer], **options: Any) -> Answer:
        return answer.read(await self.call(service, "GET", path, **options))

    async def call(
        self,
        service: str,
        method: str,
        path: str,
        *,
        body: Contract | None = None,
        query: Mapping[str, str] | None = None,
        bearer: str | None = None,
        traceparent: str | None = None,
        timeout: float = 30,
    ) -> bytes:
        """As this service or, with `bearer=caller.bearer`, as the caller of the request in hand."""
        try:
            async with self.session.request(
                method,
                self.url(service) + path,
                params=query,
                data=None if body is None else to_json(body),
                headers={
                    "Authorization": f"Bearer {bearer or self._own_token()}",
                    "Content-Type": "application/json",
                    **({"traceparent": traceparent} if traceparent else {}),
                },
                timeout=aiohttp.ClientTimeout(total=timeout, sock_connect=3),
            ) as response:
                content = await response.read()
            if response.status < 300:
                return content
            problem = ErrorBody.read(content).error
        except (aiohttp.ClientError, TimeoutError, ValidationError) as error:
            raise Unavailable(f"{service} does not answer", "Try again shortly.") from error
        raise refusal_for(response.status)(problem.message, problem.remedy)


class Standings:
    """Whether an attempt still lives, by the scheduler's word."""

    _MOST = 50_000

    def __init__(self, peers: Peers) -> None:
        self._peers = peers
        self._known: dict[str, tuple[float, Standing]] = {}
        self._look_up: Callable[[str], Awaitable[Standing]] = self._ask_scheduler
        self._remembers = True

    def answer_with(self, own_query: Callable[[str], Awaitable[Standing]]) -> None:
        """For the scheduler, which knows best and so uses no copy."""
        self._look_up, self._remembers = own_query, False

    async def of(self, attempt_id: str, *, max_age: float = 1) -> Standing:
        """Use `max_age=0` before committing anything that an ended attempt must not."""
        asked_at, standing = self._known.get(attempt_id, (0, None))
        if standing is None or time.monotonic() - asked_at >= max_age:
            asked_at = time.monotonic()
            try:
                standing = await self._look_up(attempt_id)
            except NotFound:
                raise Unauthenticated("the task that this token belongs to has been deleted") from None
            if len(self._known) >= self._MOST:
                self._known.clear()
            if self._remembers:
                self._known[attempt_id] = (asked_at, standing)
        return standing

    async def require_live(self, attempt_id: str, *, max_age: float = 1) -> Standing:
        standing = await self.of(attempt_id, max_age=max_age)
        if standing.ended_at is not None:
            raise Unauthenticated("the attempt that this token belongs to has ended")
        return standing

    async def _ask_scheduler(self, attempt_id: str) -> Standing:
        return await self._peers.get("scheduler", f"{INTERNAL}/attempts/{attempt_id}", Standing)
