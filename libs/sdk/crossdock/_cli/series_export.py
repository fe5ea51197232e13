"""Prints whole series. In `rows`, None stands for all of a task's."""

import codecs
import json
import sys
from collections.abc import Iterator, Sequence
from typing import Optional

from crossdock._api import Record
from crossdock._cli import output
from crossdock._cli.curves import Reader
from crossdock._transport import NETWORK_ERRORS
from crossdock.errors import Invalid, Unavailable

_PIECE = 64 * 1024


def print_csv(reader: Reader, task_id: str, rows: Sequence[Optional[Record]]) -> None:
    """A file gets the server's bytes, in UTF-8 whatever the locale."""
    _require_series(rows)
    pieces = (piece for place, row in enumerate(rows) for piece in _csv(reader, task_id, row, place == 0))
    if sys.stdout.isatty():
        console = output.console()
        for words in codecs.iterdecode(pieces, "utf-8"):
            console.file.write(output.text(words.replace("\r", "")).plain)
    else:
        sys.stdout.buffer.writelines(pieces)


def print_json(reader: Reader, task_id: str, rows: Sequence[Optional[Record]]) -> None:
    """One array, with a curve on each line."""
    _require_series(rows)
    before = "["
    for row in rows:
        for curve in reader.whole(task_id, row, times=True):
            print(before + json.dumps(curve), end="")
            before = ",\n "
    print("[]" if before == "[" else "]")


def _require_series(rows: Sequence[Optional[Record]]) -> None:
    if not rows:
        raise Invalid("a single value has no points", "--json prints single values.")


def _csv(reader: Reader, task_id: str, row: Optional[Record], header: bool) -> Iterator[bytes]:
    answer = reader.api.request(
        "GET", "/tasks/{task_id}/scalars.csv", task_id=task_id, query=reader.query(row), stream=True
    )
    skipping = not header
    try:
        for piece in answer.stream(_PIECE):
            if skipping:
                _, ended, piece = piece.partition(b"\n")
                skipping = not ended
            yield piece
    except NETWORK_ERRORS as error:
        raise Unavailable(f"the CSV was cut short ({error})", "Run the command again.") from None
    finally:
        answer.release_conn()
