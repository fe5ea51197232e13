"""`crossdock usage`."""

import csv
import re
import sys
from collections.abc import Iterable, Iterator
from datetime import datetime, timedelta, timezone
from typing import Annotated, Optional

import typer

from crossdock._api import Record, default_api
from crossdock._cli import output, traffic
from crossdock._cli.output import JsonFlag
from crossdock._cli.setup import describe_resources
from crossdock.errors import CrossdockError, Invalid

_DIMENSIONS = ("team", "user", "project", "cluster", "queue", "gpu_type", "endpoint", "key", "model")
_PERIODS = ("minute", "hour", "day", "week", "month")
_OF_REQUESTS = {"endpoint", "key", "model", "minute", "hour"}
"""Hours cannot be split by these."""
_FIGURES = ("attempts", "gpu", "cpu", "memory", "gpu_hours", "cpu_hours")
_TERMS = ("guaranteed_gpu", "limit_gpu", "budget_gpu_hours", "budget_period", "budget_spent")
_HOURS = {"h": 1, "d": 24, "w": 24 * 7}
_SECRET = re.compile(r"cda_|cdk_\w{32}")
_FORMULA = re.compile(r"\s*[=+\-@]")


def usage(
    by: Annotated[
        Optional[list[str]],
        typer.Option(metavar="WHAT,...", help=f"Any of {', '.join(_DIMENSIONS)}. Default: team."),
    ] = None,
    period: Annotated[
        Optional[str],
        typer.Option(metavar="UNIT", help="Split by day, week or month; requests also by minute or hour."),
    ] = None,
    since: Annotated[
        Optional[str],
        typer.Option(metavar="TIME", help="Such as 2027-01-31 or 7d. Default: the start of the month."),
    ] = None,
    until: Annotated[Optional[str], typer.Option(metavar="TIME", help="Not included. Default: now.")] = None,
    team: Annotated[Optional[str], typer.Option(help="Default: yours; for an operator, all.")] = None,
    user: Optional[str] = None,
    project: Optional[str] = None,
    cluster: Optional[str] = None,
    queue: Optional[str] = None,
    endpoint: Annotated[Optional[str], typer.Option(help="Only the requests to this endpoint.")] = None,
    key: Annotated[Optional[str], typer.Option(help="Only the requests with this key, by its name.")] = None,
    model: Annotated[Optional[str], typer.Option(help="Only the requests for this model name.")] = None,
    requests_only: Annotated[bool, typer.Option("--requests", help="Show requests, and no hours.")] = False,
    as_csv: Annotated[bool, typer.Option("--csv", help="Print CSV.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """Show what is in use now, the GPU-hours beside each team's terms, and the requests to endpoints."""
    if as_csv and as_json:
        raise Invalid("give --csv or --json, not both")
    dimensions, period = _grouping(by or [], period)
    query = {
        "by": dimensions or None,
        "period": period,
        "since": moment_of("--since", since),
        "until": moment_of("--until", until),
        "team": team,
        "user": user,
        "project": project,
        "cluster": cluster,
        "queue": queue,
    }
    narrowed = {"endpoint": endpoint, "key": _key_name(key), "model": model}
    if requests_only or _OF_REQUESTS & {*dimensions, period} or set(narrowed.values()) != {None}:
        if "gpu_type" in dimensions:
            raise Invalid("requests cannot be grouped by gpu_type", "Group them by queue or cluster.")
        _show_requests({**query, **narrowed}, as_csv, as_json)
    else:
        _show_both(query, as_csv, as_json)


def _show_requests(query: Record, as_csv: bool, as_json: bool) -> None:
    report = default_api().get("/traffic", query=query)
    if as_json:
        output.print_json(report)
    elif as_csv:
        _print_csv(traffic.csv_rows(report))
    else:
        traffic.print_table(report)


def _show_both(query: Record, as_csv: bool, as_json: bool) -> None:
    """A CSV file is one table, so it has only the hours."""
    report = default_api().get("/usage", query=query)
    if as_json:
        output.print_json({**report, "traffic": _requests_beside(query)})
        return
    # Terms are a whole team's, so they would mislead beside a part of its use.
    parts = ("period", "user", "project", "cluster", "queue")
    whole_teams = report["by"] == ["team"] and not any(query[name] for name in parts)
    keys = ["period"] * bool(report["period"]) + report["by"]
    terms = {each["name"]: each for each in report["teams"]} if whole_teams else None
    if as_csv:
        _print_csv(_csv_rows(report, keys, terms))
        return
    _print_table(report, keys, terms)
    requests = _requests_beside(query)
    if requests and requests["rows"]:
        output.note("")
        traffic.print_table(requests)


def _requests_beside(query: Record) -> Optional[Record]:
    if "gpu_type" in (query["by"] or ()):
        return None
    try:
        return traffic.fetch_aside(query)
    except CrossdockError as error:
        output.note(f"Requests to endpoints are left out: {error.message}")
        return None


def _key_name(given: Optional[str]) -> Optional[str]:
    """A secret in a query would end up in a proxy's log."""
    if given and _SECRET.match(given.strip()):
        raise Invalid("--key takes a key's name or id, not its secret", "`crossdock key list` shows them.")
    return given


def _grouping(by: list[str], period: Optional[str]) -> tuple[list[str], Optional[str]]:
    """A period may be given among the dimensions too."""
    words = [word.replace("-", "_") for each in by for word in re.findall(r"[^,\s]+", each.lower())]
    for word in words:
        if word not in _DIMENSIONS + _PERIODS:
            raise Invalid(
                f'use cannot be grouped by "{word}"', f"Choose from {', '.join(_DIMENSIONS + _PERIODS)}."
            )
    periods = {word for word in words if word in _PERIODS} | ({period.lower()} if period else set())
    if len(periods) > 1 or not periods <= set(_PERIODS):
        raise Invalid(f'the period must be one of {", ".join(_PERIODS)}, not "{", ".join(sorted(periods))}"')
    return [word for word in words if word in _DIMENSIONS], next(iter(periods), None)


def moment_of(option: str, text: Optional[str]) -> Optional[str]:
    if text is None:
        return None
    text = text.strip()
    try:
        if ago := re.fullmatch(r"(\d{1,5})([hdw])", text.lower()):
            return (datetime.now(timezone.utc) - timedelta(hours=int(ago[1]) * _HOURS[ago[2]])).isoformat()
        return output.moment(f"{text}-01" if re.fullmatch(r"\d{4}-\d\d", text) else text).isoformat()
    except ValueError:
        raise Invalid(
            f'{option} is "{text}", which is not a time',
            "Write it like 2027-01, 2027-01-31 or 2027-01-31T09:00 (in UTC), or as an age: 12h, 7d or 4w.",
        ) from None


def _print_table(report: Record, keys: list[str], terms: Optional[Record]) -> None:
    since, until = (f"{output.moment(report[bound]):%Y-%m-%d %H:%M}" for bound in ("since", "until"))
    output.note(f"Hours from {since} to {until} UTC")
    columns = [report["period"] if key == "period" else key.replace("_", " ") for key in keys]
    columns += ["in use", "gpu-hours", "cpu-hours"] + ["guarantee", "limit", "budget"] * (terms is not None)
    rows = [
        [*(row[key] for key in keys), *_figures(row), *_describe_terms((terms or {}).get(row["team"]))]
        for row in report["rows"]
    ]
    if len(rows) > 1:
        total = {name: sum(row[name] for row in report["rows"]) for name in _FIGURES}
        rows.append(["(all)", *[""] * (len(keys) - 1), *_figures(total)])
    output.print_table(columns, rows, "Nothing ran in that time.")


def _figures(row: Record) -> list[str]:
    return [describe_resources(row), _hours(row["gpu_hours"]), _hours(row["cpu_hours"])]


def _hours(hours: float) -> str:
    return "<0.01" if 0 < hours < 0.005 else f"{hours:,.2f}"


def _describe_terms(team: Optional[Record]) -> list[str]:
    if team is None:
        return []
    budget = team["budget"]
    when = budget and {"day": "today"}.get(budget["period"], f"this {budget['period']}")
    return [
        describe_resources(team["guaranteed"]),
        describe_resources(team["limit"], zeros=True),
        f"{_hours(budget['spent'])} of {budget['gpu_hours']:,.10g} {when}" if budget else "",
    ]


def _csv_rows(report: Record, keys: list[str], terms: Optional[Record]) -> Iterator[list[object]]:
    yield [*keys, *_FIGURES, *(() if terms is None else _TERMS)]
    for row in report["rows"]:
        own_terms = [] if terms is None else _term_values(terms.get(row["team"]))
        yield [*(row[name] for name in (*keys, *_FIGURES)), *own_terms]


def _print_csv(rows: Iterable[list[object]]) -> None:
    """In UTF-8, whatever the terminal's encoding."""
    sys.stdout.flush()
    with open(sys.stdout.fileno(), "w", encoding="utf-8", newline="", closefd=False) as file:
        csv.writer(file, lineterminator="\n").writerows(map(_cell, row) for row in rows)


def _term_values(team: Optional[Record]) -> list[object]:
    if team is None:  # It has left the set-up.
        return [None] * len(_TERMS)
    guaranteed, budget = team["guaranteed"], team["budget"] or {}
    gpus = sum(guaranteed["gpu_types"].values()) if guaranteed["gpu"] is None else guaranteed["gpu"]
    return [gpus, team["limit"]["gpu"], *(budget.get(name) for name in ("gpu_hours", "period", "spent"))]


def _cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.6f}".rstrip("0").rstrip(".")
    text = output.text(value).plain
    return f"'{text}" if _FORMULA.match(text) else text
