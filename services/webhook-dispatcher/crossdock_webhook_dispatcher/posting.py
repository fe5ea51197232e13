"""One try: a POST, and what came of it. The URL is a secret, so no library's error is quoted whole."""

import asyncio
import errno
import os
import time
from collections.abc import Sequence
from contextlib import suppress

import aiohttp
from yarl import URL

from crossdock._version import __version__
from crossdock_proto.base import now
from crossdock_proto.webhooks import DeliveryTry
from crossdock_webhook_dispatcher import destinations, retrying, signing
from crossdock_webhook_dispatcher.retrying import Outcome

_HEADERS = {"Content-Type": "application/json", "User-Agent": f"crossdock/{__version__}"}
_MOST_READ = 8192
_MOST_KEPT = 500
_BODY_PATIENCE = 1


async def post(
    session: aiohttp.ClientSession,
    url: str,
    secrets: Sequence[str],
    event_id: str,
    body: bytes,
    timeout: float,
) -> Outcome:
    at, began = now(), time.monotonic()
    headers = _HEADERS | signing.headers(event_id, at, body, secrets)
    try:
        async with asyncio.timeout(timeout):
            # As it was given, since a URL can carry a signature over its own text.
            target = URL(url, encoded=True)
            response = await session.post(target, data=body, headers=headers, allow_redirects=False)
    except (aiohttp.ClientError, OSError, ValueError) as error:
        cause = _cause(error, timeout)
        return Outcome(DeliveryTry(started_at=at, seconds=time.monotonic() - began, error=cause))
    tried = DeliveryTry(started_at=at, seconds=time.monotonic() - began, status_code=response.status)
    async with response:
        answer = await _start_of(response)
    if 200 <= response.status < 300:
        return Outcome(tried)
    tried.error = f"the receiver answered {response.status}"
    if 300 <= response.status < 400:
        tried.error += ", and redirects are not followed"
    else:
        tried.answer = destinations.without_url(answer, url)[:_MOST_KEPT]
    return Outcome(tried, retrying.retry_after(response.headers.get("Retry-After", ""), now()))


async def _start_of(response: aiohttp.ClientResponse) -> str:
    """The status has settled the try. A body that is read to its end lets the connection be used again."""
    read = b""
    with suppress(aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError):
        async with asyncio.timeout(_BODY_PATIENCE):
            while len(read) < _MOST_READ and (chunk := await response.content.read(_MOST_READ - len(read))):
                read += chunk
    return read.decode(errors="replace").replace("\0", "")


def _cause(error: Exception, timeout: float) -> str:
    match error:
        case TimeoutError():
            return f"no answer within {timeout:g} s"
        case aiohttp.ClientConnectorDNSError():
            return f"the name {error.host} does not resolve"
        case aiohttp.ClientConnectorCertificateError():
            reason = getattr(error.certificate_error, "verify_message", "it is not valid")
            return f"the receiver's certificate is not trusted: {reason}"
        case aiohttp.ClientSSLError():
            return "the TLS handshake failed; does that port speak HTTPS?"
        case aiohttp.ClientConnectorError(errno=number) if number and number != errno.EACCES:
            return f"cannot connect: {os.strerror(number)}"
        case aiohttp.ClientConnectorError():
            return f"cannot connect: {error.strerror or error.os_error}"
        case aiohttp.ClientConnectionError() | OSError():
            return "the receiver closed the connection without an answer"
        case aiohttp.ClientResponseError():
            return "the receiver's answer is not HTTP"
    return f"the request could not be made ({type(error).__name__})"
