"""Logs as one JSON object a line. Fields given with `extra=` become keys."""

import json
import logging
import time
from collections.abc import Callable
from contextvars import ContextVar
from datetime import UTC, datetime

service_name: ContextVar[str] = ContextVar("service_name", default="crossdock")

_STANDARD = {*vars(logging.makeLogRecord({})), "message", "color_message"}


class JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        entry = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "service": service_name.get(),
            "message": record.getMessage(),
        }
        entry |= {name: value for name, value in vars(record).items() if name not in _STANDARD}
        if record.exc_info:
            entry["exception"] = self.formatException(record.exc_info)
        return json.dumps(entry, default=str)


class Repeats(logging.Filter):
    """Passes the same error in the same words once in a while, with a count of those left out since."""

    _GAP = 30
    _MOST = 1000

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        super().__init__()
        self._clock = clock
        self._quiet: dict[tuple[str, str, str], tuple[float, int]] = {}

    def filter(self, record: logging.LogRecord) -> bool:
        parts = (*(record.exc_info or ()), *(record.args or ()))
        if (error := next((each for each in parts if isinstance(each, Exception)), None)) is None:
            return True
        key, at = (service_name.get(), str(record.msg), repr(error)), self._clock()
        until, left_out = self._quiet.get(key, (at, 0))
        if at < until:
            self._quiet[key] = until, left_out + 1
            return False
        if len(self._quiet) >= self._MOST:
            self._quiet.clear()
        self._quiet[key] = at + self._GAP, 0
        if left_out:
            record.repeats = left_out
        return True


def configure(level: str) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(JsonFormatter())
    # Libraries stay at warning whatever the level: below it, some of them log requests with their secrets.
    handler.addFilter(lambda record: record.name.startswith("crossdock") or record.levelno >= logging.WARNING)
    handler.addFilter(Repeats())
    logging.basicConfig(level=level.upper(), handlers=[handler], force=True)
