"""What a fuzzer needs to know of a parser."""

import atexit
import shutil
import tempfile
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

SPLICES = [
    *(
        b"\0",
        b"\xff",
        b"\xed\xa0\x80",
        b"\xef\xbb\xbf",
        b"\r\n",
        b"\n",
        b" ",
        b'"',
        b"\\",
        b"\\ud800",
        b"\\u0000",
    ),
    *(b"-1", b"1e999", b"nan", b"9" * 400, b"9" * 5000, "²".encode(), "٣".encode(), b"\xff" * 8),
    *(b"null", b"[]", b"{}", b"[" * 2000, b"../", b"*", b"*a" * 12, b"a" * 300, b"${"),
]
"""Pieces that trip parsers up, and that chance would seldom write."""


class Target(NamedTuple):
    read: Callable[[bytes], object]
    """It also asserts what must hold of any result."""
    refusals: tuple[type[Exception], ...]
    """The errors that the parser's callers expect."""
    samples: list[bytes]
    """Each is read with no error."""

    def __call__(self, data):
        with suppress(*self.refusals):
            self.read(data)


TARGETS: dict[str, Target] = {}


def target(*samples, refusals=(), text=False):
    """With `text`, the function is given a string."""

    def register(read):
        encoded = [each.encode() if isinstance(each, str) else each for each in samples]
        decoding = (lambda data: read(data.decode(errors="replace"))) if text else read
        TARGETS[read.__name__] = Target(
            decoding, refusals if isinstance(refusals, tuple) else (refusals,), encoded
        )
        return read

    return register


@cache
def _scratch():
    folder = tempfile.mkdtemp(prefix="crossdock-fuzz-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return Path(folder)


def as_file(name, data):
    """Alone in a folder that is emptied each time."""
    folder = _scratch() / "folder"
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    (folder / name).write_bytes(data)
    (folder / name).chmod(0o600)
    return folder / name
