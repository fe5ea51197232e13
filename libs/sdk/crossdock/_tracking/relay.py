"""A program that passes its input to its output, and a copy to the script whose output that is.

It is a process and not a thread so that the script's last words before a crash still reach the terminal, and
so that C code which prints while it holds the interpreter's lock cannot block on a full pipe.

Usage: python relay.py COPY_FD STOP_FD. After a byte on STOP_FD it ends the copy, and goes on passing output.
"""

from __future__ import annotations

import os
import select
import sys
from contextlib import suppress

_READ = 64 * 1024
_MAX_BACKLOG = 64 * 1024 * 1024
_LAST_READS = 64
"""Enough to empty a pipe, and a bound in case a process that outlives the script keeps filling it."""


def _pass_on() -> bytes:
    """Empty at the end of the input."""
    try:
        data = os.read(0, _READ)
    except OSError:  # How a pseudo-terminal ends on Linux.
        return b""
    rest = data
    while rest:
        select.select([], [1], [])
        with suppress(BlockingIOError):
            rest = rest[os.write(1, rest) :]
    return data


def _copy_until_stopped(copy: int, stop: int) -> bytearray:
    """Returns what is yet to be copied."""
    backlog = bytearray()
    while True:
        readable, writable, _ = select.select([0, stop], [copy] if backlog else [], [])
        if stop in readable:
            return backlog
        if writable:
            try:
                del backlog[: os.write(copy, backlog[:_READ])]
            except BlockingIOError:
                pass
            except BrokenPipeError:
                return bytearray()
        if readable:
            data = _pass_on()
            if not data:
                return backlog
            if len(backlog) < _MAX_BACKLOG:
                backlog += data


def main() -> None:
    # Low numbers, since `select` takes none above 1023.
    copy, stop = (os.dup(int(argument)) for argument in sys.argv[1:])
    os.close(int(sys.argv[1]))
    os.set_blocking(copy, False)
    backlog = _copy_until_stopped(copy, stop)
    for _ in range(_LAST_READS):
        if select.select([0], [], [], 0)[0]:
            backlog += _pass_on()
    os.set_blocking(copy, True)
    with suppress(BrokenPipeError), open(copy, "wb") as pipe:
        pipe.write(backlog)
    while _pass_on():
        pass


if __name__ == "__main__":
    with suppress(BrokenPipeError):  # The reader has gone, as after `| head`; the script learns it in turn.
        main()
