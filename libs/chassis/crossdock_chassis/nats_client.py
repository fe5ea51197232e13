"""nats-py's client, made to outlast whatever a sender can get past the server.

The server passes on header blocks and subjects unchecked. On some of them nats-py's reading task ends for good,
and on others it drops the connection with the messages behind them.
"""

import logging
import re
from typing import Any

from nats.aio.client import DEFAULT_FLUSH_TIMEOUT, Client
from nats.protocol import parser

# The server splits a line on spaces and tabs only. nats-py's own patterns also split on \f and \v.
_WORD = rb"([^ \t\r\n]+)"
_ADDRESS = rb" +%b +%b +(%b +)?" % (_WORD, _WORD, _WORD)
parser.MSG_RE = re.compile(rb"\AMSG%b(\d+)\r\n" % _ADDRESS)
parser.HMSG_RE = re.compile(rb"\AHMSG%b(\d+) +(\d+)\r\n" % _ADDRESS)

# nats-py turns a plain stream into TLS, and asyncio then says this whenever the server closes it.
logging.getLogger("asyncio").addFilter(lambda record: "eof_received() has no effect" not in str(record.msg))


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
