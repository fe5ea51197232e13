"""Copies this process's own output into a console, for a script that runs with no runner around it."""

from __future__ import annotations

import os
import sys
import threading
from collections.abc import Callable, Iterable
from contextlib import ExitStack, suppress
from typing import TYPE_CHECKING, Any, Literal, TextIO

if TYPE_CHECKING:
    from crossdock._tracking.console import Console

Stream = Literal["stdout", "stderr"]

_RELAY = os.path.join(os.path.dirname(__file__), "relay.py")
_DRAIN_PATIENCE = 10


def capture_output(console: Console) -> Callable[[], None]:
    """Output still goes where it went. Returns the undo, after which the console has been fed all of it.

    File descriptors are captured, which takes in C libraries and child processes. Where `sys.stdout` is not
    the process's own, as in a notebook, only what is written through it and `sys.stderr` is.
    """
    undo, owner = ExitStack(), os.getpid()
    _flush()
    if _is_on(sys.stdout, 1) and _is_on(sys.stderr, 2) and sys.executable and os.path.isfile(_RELAY):
        # Two streams with one destination share a relay, since two relays would mix up their order.
        if os.path.sameopenfile(1, 2):
            _relay(console, "stdout", [1, 2], undo)
        else:
            _relay(console, "stdout", [1], undo)
            _relay(console, "stderr", [2], undo)
        _buffer_by_line(undo)
    else:
        _wrap(console, "stdout", undo)
        _wrap(console, "stderr", undo)
    console.captured = sys.stdout

    def stop() -> None:
        if os.getpid() == owner:
            console.captured = None
            _flush()
            undo.close()

    return stop


def _is_on(stream: TextIO | None, descriptor: int) -> bool:
    try:
        return stream is not None and stream.fileno() == descriptor
    except (AttributeError, OSError, ValueError):
        return False


def _flush() -> None:
    for stream in (sys.stdout, sys.stderr):
        with suppress(AttributeError, OSError, ValueError):
            stream.flush()


def _buffer_by_line(undo: ExitStack) -> None:
    """Output that goes to a file would else reach a follower only every few kilobytes."""
    stream: Any = sys.stdout

    def restore() -> None:
        with suppress(OSError, ValueError):
            stream.reconfigure(line_buffering=False)

    if hasattr(stream, "reconfigure") and not stream.line_buffering:
        stream.reconfigure(line_buffering=True)
        undo.callback(restore)


def _relay(console: Console, stream: Stream, descriptors: list[int], undo: ExitStack) -> None:
    import subprocess

    source, sink = _terminal_like(descriptors[0]) if os.isatty(descriptors[0]) else os.pipe()
    (copy_out, copy_in), (stop_out, stop_in) = os.pipe(), os.pipe()
    relay = subprocess.Popen(
        [sys.executable, "-I", "-S", _RELAY, str(copy_in), str(stop_out)],
        stdin=source,
        stdout=descriptors[0],
        pass_fds=(copy_in, stop_out),
        start_new_session=True,  # Ctrl-C is for the script, whose traceback must still get through.
    )
    originals = {descriptor: os.dup(descriptor) for descriptor in descriptors}
    for descriptor in descriptors:
        os.dup2(sink, descriptor)
    for descriptor in (source, sink, copy_in):
        os.close(descriptor)
    copied = threading.Event()

    def read() -> None:
        with open(copy_out, "rb", buffering=0) as copy:
            while data := copy.read(64 * 1024):
                console.feed(stream, data)
        copied.set()
        relay.wait()

    def restore() -> None:
        for descriptor, original in originals.items():
            os.dup2(original, descriptor)
            os.close(original)
        os.write(stop_in, b".")  # Cannot fail, since `stop_out` is still open here.
        os.close(stop_in)
        os.close(stop_out)
        copied.wait(_DRAIN_PATIENCE)

    threading.Thread(target=read, name=f"crossdock-{stream}", daemon=True).start()
    undo.callback(restore)


def _terminal_like(terminal: int) -> tuple[int, int]:
    """A pseudo-terminal of the same size, so that colours and progress bars stay as they were."""
    import fcntl
    import termios
    import tty

    try:
        source, sink = os.openpty()
    except OSError:
        return os.pipe()
    tty.setraw(sink)
    with suppress(OSError):
        fcntl.ioctl(sink, termios.TIOCSWINSZ, fcntl.ioctl(terminal, termios.TIOCGWINSZ, bytes(8)))
    return source, sink


def _wrap(console: Console, stream: Stream, undo: ExitStack) -> None:
    original = getattr(sys, stream)
    if original is None:
        return
    tee = _Tee(original, lambda text: console.feed(stream, text.encode(errors="replace")))

    def restore() -> None:
        tee.copy = None  # A logging handler may have kept it.
        if getattr(sys, stream) is tee:
            setattr(sys, stream, original)

    setattr(sys, stream, tee)
    undo.callback(restore)


class _Tee:
    def __init__(self, original: TextIO, copy: Callable[[str], None]) -> None:
        self.copy: Callable[[str], None] | None = copy
        self._original = original

    def write(self, text: str) -> int:
        written = self._original.write(text)
        if self.copy:
            self.copy(text)
        return written

    def writelines(self, lines: Iterable[str]) -> None:
        for line in lines:
            self.write(line)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._original, name)
