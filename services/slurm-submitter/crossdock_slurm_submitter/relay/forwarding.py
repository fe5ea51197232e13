"""Takes one request from a courier to the gateway, and its answer back, a chunk at a time."""

import asyncio
import contextlib
import json
import logging
from collections.abc import AsyncIterator
from http import HTTPStatus

import aiohttp
from yarl import URL

from crossdock_chassis.dialing import Dialer, in_words
from crossdock_chassis.problems import Refusal, Unavailable
from crossdock_proto.base import ErrorBody
from crossdock_proto.routes import API
from crossdock_slurm_submitter.relay import requests
from crossdock_slurm_submitter.relay.link import CallFailed, Head, Link
from crossdock_slurm_submitter.relay.requests import Request
from crossdock_slurm_submitter.shell import SlurmError

log = logging.getLogger(__name__)

_CHUNK = 512 * 1024
_BULK = 2**20
"""More than a batch of scalars and console, which so never waits behind a model."""
_BULK_AT_ONCE = 4
_LULL = 0.5
"""An answer that pauses for this long is shown as far as it has come."""


class Gateway:
    """It holds no credential, so the submitter's own cannot be sent."""

    def __init__(self, url: str, dialer: Dialer | None = None) -> None:
        self._dialer = dialer or Dialer()
        self._url = url.rstrip("/")
        self._session: aiohttp.ClientSession | None = None
        self._uploads = asyncio.Semaphore(_BULK_AT_ONCE)
        self._downloads = asyncio.Semaphore(_BULK_AT_ONCE)

    async def runner(self) -> bytes:
        try:
            async with self._client().get(f"{self._url}{API}/runner", raise_for_status=True) as answer:
                return await answer.read()
        except (aiohttp.ClientError, TimeoutError) as error:
            raise SlurmError(f"the gateway did not give the runner: {in_words(error)}") from None

    async def forward(self, link: Link, news: Head, opening: bytes) -> None:
        errand = _Errand(link, news)
        try:
            try:
                await self._ask(errand, requests.read(opening, news["size"]), opening)
            except (aiohttp.ClientError, TimeoutError) as error:
                why = in_words(error) if str(error) else "it took too long"
                await errand.fail(Unavailable(f"the submitter gets no answer from the gateway ({why})"))
            except Refusal as refusal:
                await errand.fail(refusal)
        except CallFailed as error:
            with contextlib.suppress(CallFailed):  # It fails too if the job has withdrawn the request.
                await errand.call("drop")
                log.warning("an answer cannot be left for %s: %s", news["name"], error)

    async def close(self) -> None:
        if self._session:
            await self._session.close()

    async def _ask(self, errand: "_Errand", request: Request, opening: bytes) -> None:
        first = opening[request.body_at :]
        body = first if len(first) == request.body_size else errand.body(request, first)
        async with self._uploads if request.body_size > _BULK else contextlib.nullcontext():
            answer = await self._client().request(
                request.method,
                URL(self._url + request.target, encoded=True),
                headers=request.headers | {"content-length": str(request.body_size)},
                data=body or None,
                timeout=aiohttp.ClientTimeout(sock_connect=10, sock_read=request.timeout),
                allow_redirects=False,
                auto_decompress=False,
                skip_auto_headers=("Accept-Encoding", "Content-Type"),
            )
        async with (
            answer,
            self._downloads if (answer.content_length or 0) > _BULK else contextlib.nullcontext(),
        ):
            await errand.pass_on(answer)

    def _client(self) -> aiohttp.ClientSession:
        if self._session is None:
            self._session = self._dialer.session()
        return self._session


class _Errand:
    def __init__(self, link: Link, news: Head) -> None:
        self._link = link
        self._names = {"name": news["name"], "run": news["run"]}
        self._piece = self._offset = 0

    async def call(self, kind: str, data: bytes = b"", **fields: object) -> bytes:
        return await self._link.call(kind, data, **self._names, **fields)

    async def body(self, request: Request, first: bytes) -> AsyncIterator[bytes]:
        yield first
        offset, end = request.body_at + len(first), request.body_at + request.body_size
        while offset < end:
            if not (chunk := await self.call("read", offset=offset, size=min(_CHUNK, end - offset))):
                raise CallFailed("the request's file has been cut short")
            offset += len(chunk)
            yield chunk

    async def pass_on(self, answer: aiohttp.ClientResponse) -> None:
        headers = {name: answer.headers[name] for name in requests.ANSWERED if name in answer.headers}
        held, total = bytearray(_head(answer.status, answer.reason or "", headers)), 0
        while total <= requests.LARGEST_ANSWER:
            try:
                async with asyncio.timeout(_LULL if held or self._offset else None) as lull:
                    chunk = await answer.content.readany()
            except TimeoutError:
                if not lull.expired():
                    raise
                await self._write(held, "more")
                continue
            if not chunk:
                return await self._write(held, "end")
            held += chunk
            total += len(chunk)
            if len(held) >= _CHUNK:
                await self._write(held, None)
        return await self._write(held, "cut")

    async def fail(self, refusal: Refusal) -> None:
        if self._piece or self._offset:
            return await self._write(bytearray(), "cut")
        status = HTTPStatus(refusal.status)
        body = ErrorBody(error=refusal.problem).model_dump_json().encode()
        head = _head(status, status.phrase, {"Content-Type": "application/json"})
        return await self._write(bytearray(head + body), "end")

    async def _write(self, held: bytearray, how: str | None) -> None:
        """Empties `held`. With `how` the piece is whole."""
        await self.call("write", bytes(held), piece=self._piece, offset=self._offset, how=how)
        self._piece, self._offset = (self._piece + 1, 0) if how else (self._piece, self._offset + len(held))
        held.clear()


def _head(status: int, reason: str, headers: dict[str, str]) -> bytes:
    return json.dumps({"status": status, "reason": reason, "headers": headers}).encode() + b"\n"
