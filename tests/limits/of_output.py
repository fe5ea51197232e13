"""Trials of how much of a task's output is kept. Each size gets a run of its own."""

import tempfile
from pathlib import Path

from crossdock._api import new_id
from crossdock._tracking import console_reading
from crossdock._tracking.console import Console
from crossdock._tracking.records import Lines, PlotPiece
from crossdock._tracking.spool import Spool
from crossdock.errors import Conflict
from tests.limits.page import Refused, Trial
from tests.metrics.spooled import spooled
from tests.metrics.test_service import Attempt, lines

LOWERED = 2**20
SETTINGS = {"CROSSDOCK_CONSOLE_BYTES": str(LOWERED), "CROSSDOCK_PLOT_BYTES": str(LOWERED)}


def line(records, size):
    attempt, printed = Attempt.of_new_task(records.site.stack), ("é" * size + "\n").encode()
    with tempfile.TemporaryDirectory() as folder:
        console = Console(Spool(Path(folder)))
        console.feed("stdout", printed)
        console.close()
        attempt.send(*spooled(Path(folder), Lines))
    assert b"".join(console_reading.download(records.site.stack.api, attempt.task_id)) == printed
    if len(pieces := attempt.texts()) > 1:
        raise Refused(f"pieces of {[len(piece) for piece in pieces]}")


def console(records, size):
    """Each line counts as 1 KiB, with the 32 bytes that are added for it."""
    attempt = Attempt.of_new_task(records.site.stack)
    texts = [f"{number:0992}" for number in range(size // 1024)]
    attempt.send(*map(lines, texts))
    if (kept := attempt.texts()) != texts:
        assert kept == texts[-len(kept) :]
        raise Refused(f"the newest {len(kept) * 1024} bytes are left")


def plots(records, size):
    """Each counts 1 KiB more than its size."""
    attempt, (whole, rest) = Attempt.of_new_task(records.site.stack), divmod(size, 2**16)
    lengths = [2**16 - 1024] * (whole - 1) + [2**16 - 1024 + rest]
    for step, length in enumerate(lengths):
        attempt.send(PlotPiece(new_id(), "text", "txt", "t", "s", step, 1, 0, length, 0, b"a" * length))
    kept, said = sorted(plot["iteration"] for plot in attempt.read("plots")["items"]), attempt.texts()
    assert kept == list(range(1 if said else 0, whole))
    if said:
        raise Refused(*said)


def late(records, size):
    """The attempt is made to have ended half a minute less than `size` ago, since the clock goes on."""
    attempt = Attempt.of_new_task(records.site.stack)
    attempt.end()
    aging = "UPDATE attempts SET ended_at = now() - make_interval(secs => $2) WHERE id = $1"
    records.site.sql("scheduler", aging, attempt.id, size - 30)
    try:
        attempt.send(lines("late"))
    except Conflict as error:
        assert attempt.texts() == []
        raise Refused(str(error)) from None
    assert attempt.texts() == ["late"]


TRIALS = {
    "A line of the console": Trial(line, r"pieces of \[16384 1\]"),
    "A task's console": Trial(console, lowered=LOWERED, step=2**16),
    "A task's plots": Trial(plots, "can take 1 MiB; the oldest", lowered=LOWERED),
    "Output after an attempt's end": Trial(late, "over 7d ago", step=60),
}
