"""Reads the files and streams that a script reports."""

from __future__ import annotations

import os
import re
import reprlib
from pathlib import Path
from typing import Any

from crossdock._tracking.records import MAX_PLOT, PLOT_FORMAT
from crossdock.errors import Invalid


def read(path: str | os.PathLike[str]) -> bytes:
    try:
        with open(_path(path), "rb") as file:
            too_large = os.fstat(file.fileno()).st_size > MAX_PLOT
            content = b"" if too_large else file.read(MAX_PLOT + 1)
    except OSError as error:
        raise Invalid(f"{path} cannot be read: {error.strerror}") from None
    if too_large or len(content) > MAX_PLOT:
        raise Invalid(f"{path} is over {MAX_PLOT // 2**20} MiB", "Store it with `task.upload_artifact`.")
    return content


def drain(stream: Any) -> bytes:
    """All of a `BytesIO` or `StringIO`, which is often given just after it was written, or another's rest."""
    if not hasattr(stream, "read"):
        raise Invalid(
            f"`stream` must be an open file, not {reprlib.repr(stream)}", "Wrap bytes in `io.BytesIO`."
        )
    content = stream.getvalue() if hasattr(stream, "getvalue") else stream.read(MAX_PLOT + 1)
    return content.encode(errors="replace") if isinstance(content, str) else bytes(content)


def extension(given: str | None, path: str | os.PathLike[str] | None) -> str:
    if given is None and path is None:
        raise Invalid('a stream needs a `file_extension`, such as "wav"')
    word = (_path(path).suffix if given is None else str(given)).rpartition(".")[2].lower()
    if re.fullmatch(PLOT_FORMAT, word):
        return word
    if given is None:
        return "bin"
    raise Invalid(f"a file extension has 1 to 16 letters and digits, unlike {reprlib.repr(given)}")


def _path(given: Any) -> Path:
    if not isinstance(given, (str, os.PathLike)):
        raise Invalid(
            f"a path is wanted, not a {type(given).__name__}",
            "Pass an image as `image=`, and a table as `table_plot=`.",
        )
    return Path(given).expanduser()
