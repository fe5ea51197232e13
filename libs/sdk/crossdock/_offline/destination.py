"""Which server and team a run was recorded for. With no connection, only the token can tell the team."""

from __future__ import annotations

from contextlib import suppress
from hashlib import sha256
from pathlib import Path

from crossdock._api import Api, Record
from crossdock._credentials import Credentials
from crossdock._offline.folder import RunFolder, home
from crossdock.errors import Conflict


def described(credentials: Credentials | None, team: str | None = None) -> Record:
    """With `team`, which the server has just told, that is remembered for the token's later runs."""
    if credentials is None:
        return dict.fromkeys(("url", "team", "token_mark"))
    mark, known = _mark(credentials), None
    with suppress(OSError):
        known = _memo(mark).read_text()
    if team and team != known:
        with suppress(OSError):
            _memo(mark).parent.mkdir(parents=True, exist_ok=True)
            _memo(mark).write_text(team)
    return {"url": credentials.url, "team": team or known or None, "token_mark": mark}


def require(api: Api, run: RunFolder) -> None:
    url, team, mark = (run.facts[name] for name in ("url", "team", "token_mark"))
    if url not in (None, api.credentials.url):
        problem = f"for {url}, not for {api.credentials.url}"
    elif mark in (None, _mark(api.credentials)):
        return
    elif team is None:
        problem = "with another token, whose team is not known"
    elif team != (present := api.get("/whoami")["team"]):
        problem = f'for team "{team}", and your token is of team "{present}"'
    else:
        return
    raise Conflict(
        f"it was recorded {problem}", "Log in as you were then, or send it here all the same with --force."
    )


def _mark(credentials: Credentials) -> str:
    """Tells tokens apart, and is of no use in place of one."""
    return sha256(f"offline {credentials.token}".encode()).hexdigest()[:16]


def _memo(mark: str) -> Path:
    return home() / ".teams" / mark
