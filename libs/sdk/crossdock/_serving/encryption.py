"""TLS between the routers and a replica, whatever its engine.

Both ends show the replica's own certificate, and trust no other. So a router reaches only the replica that it means,
and the replica admits only those who have been given its key.
"""

from __future__ import annotations

import asyncio
import socket
import ssl
import tempfile
import threading
from contextlib import suppress

ENGINE_HOST = "127.0.0.1"
_PIECE = 64 * 1024
_HANDSHAKE_TIMEOUT = 10
_BACKLOG = 2048


def context(pem: str, *, server: bool) -> ssl.SSLContext:
    """`pem` is a certificate and its key. Raises `ssl.SSLError` if it is not."""
    made = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER if server else ssl.PROTOCOL_TLS_CLIENT)
    made.minimum_version = ssl.TLSVersion.TLSv1_2
    made.check_hostname, made.verify_mode = False, ssl.CERT_REQUIRED
    with tempfile.NamedTemporaryFile("w") as file:  # Python reads a key from nothing but a file.
        file.write(pem)
        file.flush()
        made.load_cert_chain(file.name, password="")
        made.load_verify_locations(file.name)
    return made


def relay(pem: str, host: str, port: int, engine_port: int) -> None:
    """From now until this process ends, pass the routers' connections on to the engine."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    listening = socket.create_server((host, port), family=family)
    serving = _serve(listening, context(pem, server=True), engine_port)
    threading.Thread(target=asyncio.run, args=(serving,), daemon=True).start()


async def _serve(listening: socket.socket, tls: ssl.SSLContext, engine_port: int) -> None:
    async def pass_on(asked: asyncio.StreamReader, to_router: asyncio.StreamWriter) -> None:
        # Asyncio does this only for a socket that was made with its protocol named.
        to_router.get_extra_info("socket").setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        try:
            answered, to_engine = await asyncio.open_connection(ENGINE_HOST, engine_port)
        except OSError:
            to_router.transport.abort()
            return
        await asyncio.gather(_copy(asked, to_engine), _copy(answered, to_router))

    server = await asyncio.start_server(
        pass_on, sock=listening, ssl=tls, ssl_handshake_timeout=_HANDSHAKE_TIMEOUT, backlog=_BACKLOG
    )
    await server.serve_forever()


async def _copy(source: asyncio.StreamReader, sink: asyncio.StreamWriter) -> None:
    """The end is passed on too: it is what tells an engine that its caller has left."""
    with suppress(OSError):
        while (piece := await source.read(_PIECE)) and not sink.is_closing():
            sink.write(piece)
            await sink.drain()
    sink.close()
