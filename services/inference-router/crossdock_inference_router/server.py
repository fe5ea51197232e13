"""The listening socket: probes, request ids, and a stop that lets open requests finish."""

import asyncio
import logging
import random
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress

from aiohttp import web
from aiohttp.http import HttpProcessingError

from crossdock_chassis.listening import tls_of
from crossdock_chassis.problems import Refusal
from crossdock_chassis.settings import BadSettings
from crossdock_chassis.web import bind
from crossdock_inference_router.connections import Cause, tune
from crossdock_inference_router.errors import ApiError, refused
from crossdock_inference_router.holding import Holder, stopping
from crossdock_inference_router.pool import Pool
from crossdock_inference_router.relaying import LAST_ON_CONNECTION, REQUEST_ID
from crossdock_inference_router.routes import Front
from crossdock_inference_router.settings import RouterSettings

log = logging.getLogger(__name__)

_KEEP_ALIVE = 620
"""Above the idle limits of the usual load balancers, so that they close first. It also bounds the headers' time."""
_STILL_TAKING = 0.2
"""The share of the stop time-out in which new requests are served, while a load balancer has yet to notice."""
_LAST_WORDS = 1.0


class Server:
    def __init__(
        self,
        front: Front,
        pool: Pool,
        holder: Holder,
        settings: RouterSettings,
        answered: Callable[[int], None],
    ) -> None:
        self._front = front
        self._pool = pool
        self._holder = holder
        self._settings = settings
        self._answered = answered
        self._open = 0
        self._stopping = self._refusing = False
        self._quiet = asyncio.Event()

    @asynccontextmanager
    async def serving(self) -> AsyncIterator[None]:
        settings = self._settings
        if settings.port is None:
            raise BadSettings("CROSSDOCK_PORT is not set")
        log.addFilter(_is_ours)
        server = web.Server(
            self._handle,
            handler_cancellation=True,
            access_log=None,
            logger=log,
            keepalive_timeout=_KEEP_ALIVE,
        )
        runner = web.ServerRunner(server, shutdown_timeout=_LAST_WORDS)
        await runner.setup()
        try:
            listener = bind(settings.host, settings.port)
            # Each connection inherits these: the kernel drops a caller that has vanished or reads nothing.
            patience = min(round(settings.caller_timeout * 1000), 2**31 - 1)
            tune(listener, {"TCP_USER_TIMEOUT": patience, "TCP_KEEPIDLE": 30, "TCP_KEEPINTVL": 10})
            await web.SockSite(runner, listener, backlog=4096, ssl_context=tls_of(settings)).start()
            try:
                yield
            finally:
                await self._drain()
        finally:
            await runner.cleanup()

    async def _handle(self, request: web.BaseRequest) -> web.StreamResponse:
        if (path := request.rel_url.raw_path) in ("/healthz", "/readyz"):
            return self._probe(path)
        request_id = f"req_{random.getrandbits(128):032x}"
        self._open += 1
        if self._stopping:
            request[LAST_ON_CONNECTION] = True
        try:
            if self._refusing:
                raise stopping()
            response = await self._front.answer(request, request_id)
        except ApiError as error:
            response = error.response()
        except Refusal as refusal:
            response = refused(refusal).response()
        except (asyncio.CancelledError, ConnectionError) as error:
            # OpenAI's clients hang up on a stream's last event, so a whole answer can end here too.
            self._answered(200 if request.writer.output_size else 499)
            if isinstance(error, ConnectionError):
                return web.Response(status=499)
            raise
        except Exception:
            if request.writer.output_size:
                raise
            log.exception("a request failed", extra={"request_id": request_id})
            response = ApiError(
                500, "internal_error", f"the router failed; its log has {request_id}"
            ).response()
        finally:
            self._open -= 1
            if self._stopping and not self._open:
                self._quiet.set()
        self._answered(response.status)
        if not response.prepared:
            response.headers[REQUEST_ID] = request_id
            if self._stopping or not request.content.is_eof():
                response.force_close()
        return response

    def _probe(self, path: str) -> web.Response:
        """It needs no other service to serve, so it is ready until it is told to stop."""
        status = "alive" if path == "/healthz" else "stopping" if self._stopping else "ready"
        body = {"service": "inference-router", "status": status}
        return web.json_response(body, status=503 if status == "stopping" else 200)

    async def _drain(self) -> None:
        self._stopping = True
        await asyncio.sleep(self._settings.stop_delay)
        self._holder.close()
        timeout = self._settings.stop_timeout
        if self._open:
            log.info("letting open requests finish", extra={"requests": self._open, "seconds": timeout})
        await self._await_quiet(timeout * _STILL_TAKING)
        self._refusing = True
        await self._await_quiet(timeout * (1 - _STILL_TAKING))
        if self._open:
            log.warning("cutting the requests that are still open", extra={"requests": self._open})
        for slot in self._pool.slots():
            slot.connections.close_idle()
            for connection in slot.connections.busy:
                connection.cut(Cause.STOPPING)

    async def _await_quiet(self, timeout: float) -> None:
        if self._open:
            self._quiet.clear()
            with suppress(TimeoutError):
                async with asyncio.timeout(timeout):
                    await self._quiet.wait()


def _is_ours(record: logging.LogRecord) -> bool:
    """aiohttp logs a malformed request with the line at fault, which can hold a key."""
    return not (
        record.exc_info and isinstance(record.exc_info[1], HttpProcessingError | web.RequestPayloadError)
    )
