"""The file host's addresses. Pure.

The client uploads to a path of its own choice, which may later get other bytes. What it is told to download is an
address under `.stored/`, which never does, and which is made anew for each caller: a pod and a laptop reach the
gateway under different names, and the client shows its token only to the one that it knows.
"""

import re
from typing import Literal, NamedTuple
from urllib.parse import quote, unquote

from starlette.datastructures import Headers

from crossdock_chassis.problems import Invalid
from crossdock_proto.routes import CLEARML

FILES = f"{CLEARML}/files"
LONGEST_PATH = 2000
"""In bytes. Postgres indexes no more than about 2,700."""

_OURS = re.compile(rf"https?://[^/]+{FILES}(?:/(.*))?", re.DOTALL)
_STORED = re.compile(r"\.stored/(?:(files)/([0-9a-f]{64})|(models)/([0-9a-f]{32}))/[^/]+")
_IN_A_FORM = str.maketrans({'"': "%22", "\r": "%0D", "\n": "%0A"})
"""How these reach us in an upload. Doing the same to a download's path makes the two meet."""


class Stored(NamedTuple):
    kind: Literal["files", "models"]
    key: str
    """A file's digest, or a model's id."""


def files_url(headers: Headers) -> str:
    """The file host, as the caller of this request reaches it."""
    scheme, host = (
        headers.get(f"x-forwarded-{name}", "").partition(",")[0].strip() for name in ("proto", "host")
    )
    return f"{scheme or 'http'}://{host or headers.get('host')}{FILES}"


def is_ours(url: str) -> bool:
    """Under any name of the gateway."""
    return bool(_OURS.fullmatch(url))


def paths_in(url: str) -> list[str]:
    """What one of our addresses may stand for, likeliest first: the client escapes some of them and not others."""
    found = _OURS.fullmatch(url)
    given = found[1] if found and found[1] else None
    return list(dict.fromkeys(map(tidied, (unquote(given), given)))) if given else []


def name_in(url: str) -> str:
    return unquote(url.rpartition("/")[2])


def tidied(path: str) -> str:
    return "/".join(name for name in path.translate(_IN_A_FORM).split("/") if name not in ("", "."))


def checked(given: str) -> str:
    """A path is only ever a key beside a team's name, and never reaches a file system."""
    path = tidied(given)
    if not path or ".." in path.split("/") or re.search(r"[\\\x00-\x1f\x7f]", path):
        raise Invalid(
            f"{given[:200]!r} is not a path on the file host",
            "It must name a file, with no .., backslash or control character.",
        )
    if len(path.encode()) > LONGEST_PATH:
        raise Invalid(f"a path on the file host can be {LONGEST_PATH:,} bytes at most")
    return path


def writable(given: str) -> str:
    if (path := checked(given)).partition("/")[0] == ".stored":
        raise Invalid("nothing can be uploaded under .stored/", "Choose another path.")
    return path


def stored_url(files: str, stored: Stored, name: str) -> str:
    """`name` becomes that of the client's copy, and tells it whether to unpack that."""
    name = re.sub(r"[/\\\x00-\x1f\x7f]", "_", name) if name.strip(".") else "file"
    return f"{files}/.stored/{stored.kind}/{stored.key}/{quote(name, safe='')}"


def stored_at(path: str) -> Stored | None:
    if found := _STORED.fullmatch(path):
        return Stored("files", found[2]) if found[1] else Stored("models", found[4])
    return None
