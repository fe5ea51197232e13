"""`crossdock task plots`."""

import csv
import re
from pathlib import Path
from typing import Annotated, Optional

import typer

from crossdock._api import Api, Record, default_api
from crossdock._cli import output
from crossdock._cli.task_output import TaskId
from crossdock._limits import in_units
from crossdock._plots import reading, tables
from crossdock._tracking.records import PLOT_KINDS
from crossdock.errors import Invalid

_NAME_BYTES = 80
_FORMULA = re.compile(r"\s*[=+\-@]")
_NUMBER = re.compile(r"[+-]?[0-9.]+([eE][+-]?[0-9]+)?")


def plots(
    task: TaskId,
    plot: Annotated[
        Optional[str],
        typer.Argument(metavar="[PLOT]", help="A plot's id, or the start of it: print that one."),
    ] = None,
    kind: Annotated[
        Optional[list[str]], typer.Option(help=f"Any of {', '.join(PLOT_KINDS)}. Repeatable.")
    ] = None,
    title: Optional[str] = None,
    series: Optional[str] = None,
    iteration: Optional[int] = None,
    attempt: Annotated[Optional[int], typer.Option(min=1)] = None,
    save: Annotated[
        Optional[Path], typer.Option(metavar="FOLDER", help="Save each as a file there, and print the paths.")
    ] = None,
    as_json: output.JsonFlag = False,
) -> None:
    """List a task's tables, figures, images, texts and media; print a table or a text; or save them."""
    api = default_api()
    if plot is None:
        kinds = [each.lower() for each in kind or ()]
        if unknown := [each for each in kinds if each not in PLOT_KINDS]:
            raise Invalid(f'no plot is of the kind "{unknown[0]}"', f"Choose from {', '.join(PLOT_KINDS)}.")
        found = reading.listed(
            api, task, kind=kinds, title=title, series=series, iteration=iteration, attempt=attempt
        )
    else:
        found = [api.get("/tasks/{task_id}/plots/{plot_id}", task_id=task, plot_id=plot)]
    if save is not None:
        found = [{**each, "path": str(_save(api, each, save))} for each in found]
    if as_json:
        output.print_json(found if plot is None else found[0])
    elif not found:
        filtered = kind or any(each is not None for each in (title, series, iteration, attempt))
        output.note("No plot matches." if filtered else "The task has reported no plots.")
    elif save is not None:
        print("\n".join(each["path"] for each in found))
    elif plot is None:
        _list(found)
    else:
        _print(api, found[0])


def _list(found: list[Record]) -> None:
    named = ("title", "series", "iteration", "kind", "format")
    rows = (
        (each["id"][:8], *(each[name] for name in named), in_units(each["size"]), each["attempt"])
        for each in found
    )
    output.print_table(("id", *named, "size", "attempt"), rows)


def _print(api: Api, plot: Record) -> None:
    if not (plot["kind"] == "table" or plot["content_type"].startswith(("text/", "application/json"))):
        raise Invalid(f"a {plot['format']} file cannot be shown in a terminal", "Add `--save FOLDER`.")
    content = reading.content(api, plot["task_id"], plot["id"])
    if plot["kind"] == "table":
        columns, rows = tables.decode(content)
        output.print_table([output.text(name) for name in columns], rows, "The table has no rows.")
    else:
        text = content.decode("utf-8-sig", "replace").replace("\r\n", "\n").removesuffix("\n")
        output.console().print(output.text(text), soft_wrap=True)


def _save(api: Api, plot: Record, folder: Path) -> Path:
    """The id is in the name, since different titles can come out as the same words."""
    content = reading.content(api, plot["task_id"], plot["id"])
    words = plot["title"], plot["series"], str(plot["iteration"]), plot["id"][:8]
    extension = "csv" if plot["kind"] == "table" else _safe(plot["format"])
    path = folder / f"{'_'.join(map(_safe, words)).lstrip('-')}.{extension}"
    try:
        folder.mkdir(parents=True, exist_ok=True)
        if plot["kind"] == "table":
            _write_csv(tables.decode(content), path)
        else:
            path.write_bytes(content)
    except OSError as error:
        raise Invalid(f"{error.filename or path} cannot be written: {error.strerror}") from None
    return path


def _safe(word: str) -> str:
    return re.sub(r"\W+", "-", word).encode()[:_NAME_BYTES].decode(errors="ignore")


def _write_csv(table: tables.Table, path: Path) -> None:
    with open(path, "w", encoding="utf-8", errors="replace", newline="") as file:
        csv.writer(file).writerows(map(_inert, row) for row in (table.columns, *table.rows))


def _inert(cell: object) -> object:
    """A spreadsheet would run text that looks like a formula."""
    if isinstance(cell, str) and _FORMULA.match(cell) and not _NUMBER.fullmatch(cell):
        return f"'{cell}"
    return cell
