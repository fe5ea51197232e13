"""`crossdock apply`, `queue` and `cluster`."""

import codecs
from pathlib import Path
from typing import Annotated

import typer

from crossdock._api import Record, default_api
from crossdock._cli import output
from crossdock._cli.output import JsonFlag
from crossdock.errors import Invalid

queues = typer.Typer(help="The queues that your team may use.")
clusters = typer.Typer(help="The clusters behind them.")

_FILE_LIMIT = 1024 * 1024


def read_setup_file(path: Path) -> str:
    try:
        with path.open("rb") as file:
            content = file.read(_FILE_LIMIT + 1)
    except OSError as error:
        raise Invalid(f"{path} cannot be read: {error.strerror}") from None
    if len(content) > _FILE_LIMIT:
        raise Invalid(f"{path} is larger than 1 MiB")
    try:
        return content.decode(
            "utf-16" if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8-sig"
        )
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise Invalid(f"{path}: line {line} is not UTF-8", "Save the file as UTF-8.") from None


def describe_resources(resources: Record) -> str:
    counts = [f"{resources[kind]:g} {kind.upper()}" for kind in ("gpu", "cpu") if resources.get(kind)]
    return ", ".join([*counts, output.size(resources["memory"])] if resources.get("memory") else counts)


def apply(
    file: Annotated[Path, typer.Option("--file", "-f", help="Clusters, queues and teams, in YAML.")],
    as_json: JsonFlag = False,
) -> None:
    """Put a set-up file in force. A bad file changes nothing."""
    text = read_setup_file(file)
    try:
        applied = default_api().put("/setup", {"text": text})
    except Invalid as error:
        raise Invalid(f"{file}: {error.message}", error.remedy) from None
    if as_json:
        return output.print_json(applied)
    for warning in applied["warnings"]:
        output.note(f"warning: {warning}")
    parts = {kind: ", ".join(applied["setup"][kind]) for kind in ("clusters", "queues", "teams")}
    return output.print_fields({"revision": applied["revision"], **parts})


@queues.command("list")
def list_queues(as_json: JsonFlag = False) -> None:
    """Show each queue's default shape, its maximum and its load."""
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
        )
        for queue in found
    )
    columns = ("name", "shape", "maximum", "time", "clusters", "queued", "active")
    return output.print_table(columns, rows, "Your team has no queues. The platform team grants them.")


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
            cluster["problem"],
        )
        for cluster in found
    )
    return output.print_table(
        ("name", "kind", "capacity", "in use", "heard", "problem"), rows, "There are no clusters."
    )
