"""`crossdock audit`."""

from itertools import islice
from typing import Annotated, Optional

import typer

from crossdock._api import Record, default_api
from crossdock._cli import output
from crossdock._cli.output import JsonFlag
from crossdock._cli.usage import moment_of

_ID_LENGTH = 32
_LARGEST_PAGE = 500


def audit(
    team: Annotated[Optional[str], typer.Option(help="For an operator, who otherwise sees all.")] = None,
    user: Annotated[Optional[str], typer.Option(help="Who did it.")] = None,
    token: Annotated[Optional[str], typer.Option(metavar="ID", help="From `token list`.")] = None,
    action: Annotated[
        Optional[str], typer.Option(help="Such as task.abort, or task for all of a kind.")
    ] = None,
    record: Annotated[Optional[str], typer.Option(help="The start of an id or a name.")] = None,
    outcome: Annotated[Optional[str], typer.Option(help="done, refused, failed or unknown.")] = None,
    via: Annotated[Optional[str], typer.Option(help="token, browser, nats or provider.")] = None,
    since: Annotated[Optional[str], typer.Option(metavar="TIME", help="Such as 2027-01-31 or 7d.")] = None,
    until: Annotated[Optional[str], typer.Option(metavar="TIME", help="Default: now.")] = None,
    limit: Annotated[int, typer.Option(min=0, help="The most entries to show; 0 for all.")] = 50,
    as_json: JsonFlag = False,
) -> None:
    """Show who changed what, newest first. For a team's admins, and for operators."""
    if token and token.startswith("cdk_"):
        raise typer.BadParameter("give the token's id, from `crossdock token list`", param_hint="--token")
    query = {
        "team": team,
        "user": user,
        "token": token,
        "action": action,
        "record": record,
        "outcome": outcome and outcome.lower(),
        "via": via and via.lower(),
        "since": moment_of("--since", since),
        "until": moment_of("--until", until),
        "limit": min(limit + 1, _LARGEST_PAGE) if limit else _LARGEST_PAGE,
    }
    entries = default_api().pages("/audit", query)
    found = list(islice(entries, limit or None))
    if as_json:
        output.print_json(found)
    else:
        columns = ("time (utc)", "team", "who", "from", "action", "record", "outcome")
        output.print_table(columns, map(_row, found), "There are no such entries.")
    if next(entries, None):
        output.note(f"These are the newest {limit}. For all of them: --limit 0")


def _row(entry: Record) -> tuple[str, ...]:
    details = [f"{name}={_short(value)}" for name, value in entry["details"].items() if name != "version"]
    status = f" ({entry['status']})" if entry["outcome"] in ("refused", "failed") else ""
    return (
        f"{output.moment(entry['at']):%Y-%m-%d %H:%M:%S}",
        entry["team"] or "",
        _who(entry),
        " ".join(filter(None, (entry["address"], entry["via"] != "token" and entry["via"]))),
        entry["action"],
        " ".join(filter(None, (_short(entry["record"] or ""), *details))),
        entry["outcome"] + status,
    )


def _who(entry: Record) -> str:
    if entry["cluster"]:
        return f"cluster {entry['cluster']}"
    return (entry["user"] or "") + (f" (task {entry['task_id'][:8]})" if entry["task_id"] else "")


def _short(name: str) -> str:
    return name[:8] if len(name) == _ID_LENGTH and not name.strip("0123456789abcdef") else name
