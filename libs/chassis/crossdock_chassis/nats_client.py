"""nats-py's client, made to outlast whatever a sender can get past the server.

The server passes on header blocks and subjects unchecked. On some of them nats-py's reading task ends for good,
and on others it drops the connection with the messages behind them.
"""

import re
from contextvars import ContextVar
from typing import Any

import nats.aio.client
from nats.aio.client import DEFAULT_FLUSH_TIMEOUT, Client
from nats.aio.transport import WebSocketTransport
from nats.protocol import parser

from crossdock_chassis.dialing import Dialer

# The server splits a line on spaces and tabs only. nats-py's own patterns also split on \f and \v.
_WORD = rb"([^ \t\r\n]+)"
_ADDRESS = rb" +%b +%b +(%b +)?" % (_WORD, _WORD, _WORD)
parser.MSG_RE = re.compile(rb"\AMSG%b(\d+)\r\n" % _ADDRESS)
parser.HMSG_RE = re.compile(rb"\AHMSG%b(\d+) +(\d+)\r\n" % _ADDRESS)

dialer: ContextVar[Dialer] = ContextVar("dialer")
"""Set before connecting. The tasks that reconnect inherit it."""


class _DialedWebSocket(WebSocketTransport):
    """nats-py has no setting for a proxy."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._client.detach()
        self._client = dialer.get(Dialer()).session()


nats.aio.client.WebSocketTransport = _DialedWebSocket  # type: ignore[attr-defined]


class TolerantClient(Client):
    async def flush(self, timeout: int = DEFAULT_FLUSH_TIMEOUT) -> None:
        """Twice, since nats-py sends its ping ahead of a subscription or a message that is still buffered."""
        await super().flush(timeout)
        await super().flush(timeout)

    async def _process_headers(self, headers: bytes | None) -> dict[str, str] | None:
        """A block that cannot be read counts as none."""
        try:
            return await super()._process_headers(headers)
        except (IndexError, UnicodeError):
            return None

    def _build_message(self, sid: int, subject: bytes, reply: bytes, *rest: Any, **options: Any) -> Any:
        return super()._build_message(sid, _as_utf8(subject), _as_utf8(reply), *rest, **options)


def _as_utf8(text: bytes) -> bytes:
    return text if text.isascii() else text.decode(errors="replace").encode()
