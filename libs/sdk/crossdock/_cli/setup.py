"""`crossdock apply`, `queue`, `cluster` and `volume`."""

from pathlib import Path
from typing import Annotated, Optional

import typer

from crossdock._api import Record, default_api
from crossdock._cli import output
from crossdock._cli.output import JsonFlag
from crossdock._limits import in_units
from crossdock._text_files import read_text_file
from crossdock.errors import Invalid

queues = typer.Typer(help="The queues that your team may use.")
clusters = typer.Typer(help="The clusters behind them.")
volumes = typer.Typer(help="Your team's lasting storage on those clusters.")


def describe_resources(resources: Record, zeros: bool = False) -> str:
    """In a bound a zero is worth telling, since an amount that is left out is unlimited."""
    counts = {
        "GPU": resources.get("gpu"),
        **{f"{name} GPU": count for name, count in resources.get("gpu_types", {}).items()},
        "CPU": resources.get("cpu"),
    }
    parts = [f"{count:g} {kind}" for kind, count in counts.items() if count or (zeros and count == 0)]
    return ", ".join([*parts, in_units(resources["memory"])] if resources.get("memory") else parts)


def apply(
    file: Annotated[Path, typer.Option("--file", "-f", help="Clusters, queues and teams, in YAML.")],
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only show what would change.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """Put a set-up file in force, and show what that changed. A bad file changes nothing."""
    text = read_text_file(file)
    try:
        applied = default_api().put("/setup", {"text": text, "dry_run": dry_run})
    except Invalid as error:
        raise Invalid(f"{file}: {error.message}", error.remedy) from None
    if as_json:
        return output.print_json(applied)
    for change in applied["changes"]:
        _print_change(change)
    for warning in applied["warnings"]:
        output.note(f"warning: {warning}")
    count = len(applied["changes"])
    changes = f"{count or 'No'} change{'s' * (count != 1)}"
    if dry_run:
        return output.note(f"{changes} from revision {applied['revision']}. This was a dry run.")
    return output.note(f"{changes}. Revision {applied['revision']} is in force.")


def _print_change(change: Record) -> None:
    before, after = change["before"], change["after"]
    sign, style = ("+", "green") if before is None else ("-", "red") if after is None else ("~", "yellow")
    line = output.text(
        f"{sign} {'.'.join(map(str, change['path']))}: {' -> '.join(filter(None, (before, after)))}"
    )
    line.stylize(style)
    output.console().print(line, soft_wrap=True)


@queues.command("list")
def list_queues(as_json: JsonFlag = False) -> None:
    """Show each queue's default shape, its maximum, its load and how many more tasks would start now."""
    found = list(default_api().pages("/queues"))
    if as_json:
        return output.print_json(found)
    rows = (
        (
            queue["name"],
            describe_resources(queue["resources"]),
            describe_resources(queue["maximum"]),
            queue["time_limit"] and output.duration(round(queue["time_limit"])),
            ", ".join(queue["clusters"]),
            queue["queued"],
            queue["active"],
            _describe_room(queue.get("room")),
        )
        for queue in found
    )
    columns = ("name", "shape", "maximum", "time", "clusters", "queued", "active", "room")
    return output.print_table(columns, rows, "Your team has no queues. The platform team grants them.")


def _describe_room(room: Optional[Record]) -> Optional[str]:
    if room is None:
        return None
    if room["tasks"] == 0:
        return "by preempting" if room["preempts"] else "none"
    tasks = "any number" if room["tasks"] is None else f"{room['tasks']} task{'s' * (room['tasks'] != 1)}"
    return f"{tasks} ({room['gpu']:g} GPU)" if room["gpu"] else tasks


@clusters.command("list")
def list_clusters(as_json: JsonFlag = False) -> None:
    """Show each cluster's capacity, what is in use, and when its launcher last reported."""
    found = list(default_api().pages("/clusters"))
    if as_json:
        return output.print_json(found)
    rows = (
        (
            cluster["name"],
            cluster["kind"],
            describe_resources(cluster["capacity"]),
            describe_resources(cluster["used"]),
            output.ago(cluster["seen_at"]) or "never",
            "; ".join(filter(None, ("drained" * cluster["drained"], cluster["problem"]))),
        )
        for cluster in found
    )
    return output.print_table(
        ("name", "kind", "capacity", "in use", "heard", "note"), rows, "There are no clusters."
    )


@volumes.command("list")
def list_volumes(as_json: JsonFlag = False) -> None:
    """Show each volume that --volume takes, where it lies, and the queues that reach it."""
    found = list(default_api().pages("/volumes"))
    if as_json:
        return output.print_json(found)
    rows = (
        (
            volume["name"],
            "read-only" if volume["read_only"] else "writable",
            "\n".join(f"{name}: {_describe_source(each)}" for name, each in volume["clusters"].items()),
            ", ".join(volume["queues"]),
            volume["description"],
        )
        for volume in found
    )
    columns = ("name", "access", "where", "queues", "description")
    return output.print_table(columns, rows, "Your team has no volumes. The platform team adds them.")


def _describe_source(source: Record) -> str:
    return source["path"] or "claim " + "/".join(filter(None, (source["claim"], source["sub_path"])))
