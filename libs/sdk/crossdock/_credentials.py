"""Where Crossdock is and who we are: from the environment, else from `crossdock login`."""

from __future__ import annotations

import json
import os
from pathlib import Path
from typing import NamedTuple

from crossdock.errors import NotLoggedIn

_REMEDY = "Run `crossdock login URL`, or set CROSSDOCK_URL and CROSSDOCK_TOKEN (`crossdock up` prints how)."


class Credentials(NamedTuple):
    url: str
    token: str
    ca_file: str | None = None

    def __repr__(self) -> str:
        return f"Credentials(url={self.url!r})"


def login_file() -> Path:
    return Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config") / "crossdock" / "login.json"


def cache_dir() -> Path:
    """On a node the team's cache on that cluster, else the user's own."""
    if os.environ.get("CROSSDOCK_CACHE"):
        return Path(os.environ["CROSSDOCK_CACHE"])
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "crossdock"


def load() -> Credentials:
    url, token, ca_file = (
        os.environ.get(f"CROSSDOCK_{name}", "").strip() for name in ("URL", "TOKEN", "CA_FILE")
    )
    if not (url and token):
        saved = _saved()
        # A saved token goes only to the address that it was saved for.
        if saved is None or url.rstrip("/") not in ("", saved.url):
            raise NotLoggedIn(f"there is no token for {url}" if url else "you are not logged in", _REMEDY)
        url, token, ca_file = saved.url, token or saved.token, ca_file or saved.ca_file or ""
    return Credentials(url.rstrip("/"), token, ca_file or None)


def save(credentials: Credentials) -> Path:
    path = login_file()
    path.parent.mkdir(parents=True, exist_ok=True)
    with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "w") as file:
        json.dump({"version": 1, **credentials._asdict()}, file)
    return path


def _saved() -> Credentials | None:
    try:
        saved = json.loads(login_file().read_text(encoding="utf-8-sig"))
        return Credentials(saved["url"], saved["token"], saved.get("ca_file"))
    except FileNotFoundError:
        return None
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise NotLoggedIn(f"{login_file()} cannot be read: {error!r}", _REMEDY) from None
