"""`crossdock status`."""

from collections.abc import Iterator, Sequence
from typing import Optional

import typer
from rich.text import Text

from crossdock._api import Record, default_api
from crossdock._cli import output
from crossdock._cli.output import JsonFlag

_UNWELL = 3
"""1 is any command's error, and 2 a wrong use."""


def status(as_json: JsonFlag = False) -> None:
    """For operators: show each service, cluster and lag. Exits 3 if something is wrong."""
    found = default_api().get("/status")
    if as_json:
        output.print_json(found)
    else:
        _print(found)
    if found["problems"]:
        raise typer.Exit(_UNWELL)


def _print(found: Record) -> None:
    services = found["services"]
    tables: dict[tuple[str, ...], Sequence[Sequence[object]]] = {
        ("service", "state", "replica", "version", "started", "outbox", "dead letters"): [
            row for service in services for row in _replicas(service)
        ],
        ("consumer", "source", "lag"): sorted(
            (consumer, service["name"], _lag(lag))
            for service in services
            for consumer, lag in (service["messaging"] or {}).get("consumers", {}).items()
        ),
        ("cluster", "kind", "state", "launcher's version", "heard"): list(
            map(_cluster, found["clusters"] or ())
        ),
    }
    for columns, rows in tables.items():
        if rows:
            output.print_table(columns, rows)
            print()
    for problem in found["problems"]:
        output.console().print(output.text(f"problem: {problem}"), soft_wrap=True)
    if not found["problems"]:
        print("All is well.")


def _replicas(service: Record) -> Iterator[tuple[object, ...]]:
    """The service's own figures stand beside its first replica."""
    messaging = service["messaging"]
    shared = (_lag(messaging["outbox"]), messaging["dead_letters"]) if messaging else ()
    if not service["replicas"]:
        yield service["name"], _state(service["problem"], "")
    for replica in service["replicas"]:
        state = _state(replica["problem"], "ready, leads" if replica["leader"] else "ready")
        started = output.ago(replica["started_at"])
        yield service["name"], state, replica["name"], replica["version"], started, *shared
        shared = ()


def _cluster(cluster: Record) -> tuple[object, ...]:
    problem = "silent" if cluster["silent"] else cluster["problem"] and "does not answer"
    state = Text("drained") if cluster["drained"] and not problem else _state(problem, "ready")
    return (
        cluster["name"],
        cluster["kind"],
        state,
        cluster["launcher_version"],
        output.ago(cluster["seen_at"]),
    )


def _state(problem: Optional[str], otherwise: str) -> Text:
    return Text(output.text(problem or otherwise).plain, style="red" if problem else "green")


def _lag(lag: Record) -> str:
    return f"{lag['messages']:,} ({output.duration(round(lag['seconds']))})" if lag["messages"] else "0"
