"""`crossdock sweep`."""

import re
from typing import Annotated, Any, Optional, Union

import typer

from crossdock._api import Record, default_api
from crossdock._cli import output, runs
from crossdock._cli.output import JsonFlag
from crossdock._parameters import values
from crossdock._runs.sweep import Range, Sweep, ranked, settings, table
from crossdock.errors import Invalid

app = typer.Typer(help="Search over a task's parameters.")

Which = Annotated[str, typer.Argument(metavar="SWEEP", help="Its id, or the start of its id.")]

_NUMBER = r"\s*([-+]?(?:\d+(?:\.\d+)?|\.\d+)(?:e[-+]?\d+)?)\s*"
_RANGE = re.compile(rf"{_NUMBER}\.\.(?!\.){_NUMBER}(?::(?:\s*(log)\s*|{_NUMBER}))?", re.IGNORECASE)


@app.command()
def create(
    task: Annotated[str, typer.Argument(help="The base task's id, or the start of it.")],
    vary: Annotated[
        list[str],
        typer.Option(
            metavar="NAME=VALUES", help="A,B,C or LOW..HIGH, with :log or :STEP after it. Repeatable."
        ),
    ],
    objective: Annotated[str, typer.Option(help="A single value's name, or a series as TITLE/SERIES.")],
    queue: Annotated[list[str], typer.Option("--queue", "-q", help="Where trials run. Repeatable.")],
    goal: Annotated[str, typer.Option(help="min or max.")] = "min",
    method: Annotated[str, typer.Option(help="grid, random or bayes.")] = "bayes",
    max_trials: Annotated[Optional[int], typer.Option(help="Default: a whole grid, or 20.")] = None,
    parallel: Annotated[int, typer.Option(help="How many trials at once.")] = 2,
    edits: Annotated[
        Optional[list[str]],
        typer.Option("--set", metavar="NAME=VALUE", help="The same in every trial. Repeatable."),
    ] = None,
    early_stop: Annotated[bool, typer.Option(help="Stop trials that do worse than the median.")] = True,
    watch: Annotated[
        Optional[str], typer.Option(help="The series to judge that by. Default: the objective.")
    ] = None,
    seed: Optional[int] = None,
    name: Annotated[Optional[str], typer.Option(help="Default: the base task's.")] = None,
    wait: runs.WaitFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Start a sweep. Each trial is a clone of the task."""
    sweep = Sweep(
        task,
        {key: dimension(key, text) for key, text in output.pairs(vary, "--vary").items()},
        objective,
        goal=goal.lower(),
        method=method.lower(),
        max_trials=max_trials,
        parallel=parallel,
        parameters=output.pairs(edits, "--set"),
        early_stop=early_stop and {"metric": watch},
        seed=seed,
        name=name,
    )
    runs.finish(sweep.start(queue), "sweep", wait, as_json, _print)


@app.command("list")
def list_sweeps(
    status: runs.Statuses = None,
    project: Optional[str] = None,
    name: Optional[str] = None,
    limit: runs.Limit = 30,
    as_json: JsonFlag = False,
) -> None:
    """List your team's sweeps, newest first."""
    query = {"status": [each.lower() for each in status or ()], "project": project, "name": name}
    runs.print_list(default_api().pages("/sweeps", query), limit, "trials", as_json, "No sweep matches.")


@app.command()
def show(sweep: Which, as_json: JsonFlag = False) -> None:
    """Show a sweep and its trials, best first."""
    runs.finish(Sweep.get(sweep), "sweep", False, as_json, _print)


@app.command()
def wait(sweep: Which, as_json: JsonFlag = False) -> None:
    """Wait for a sweep to end. The exit status is 0 only if it completed."""
    runs.finish(Sweep.get(sweep), "sweep", True, as_json, _print)


@app.command()
def abort(sweep: Which, reason: runs.Reason = "", as_json: JsonFlag = False) -> None:
    """Stop a sweep and its trials. It keeps its best trial so far."""
    found = Sweep.get(sweep)
    found.abort(reason)
    found.wait(raise_on_failure=False, quiet=True)
    runs.finish(found, "sweep", False, as_json, _print)


@app.command()
def journey(sweep: Which, as_json: JsonFlag = False) -> None:
    """Show where the time went, in the one trace of all its trials."""
    runs.print_journey(Sweep.get(sweep), as_json)


@app.command()
def delete(sweep: Which) -> None:
    """Delete a sweep that has ended. Its tasks stay."""
    found = Sweep.get(sweep)
    found.delete()
    output.note(f"Deleted sweep {found.id[:8]}.")


def dimension(name: str, text: str) -> Union[Range, list[Any]]:
    """Listed values stay text, and get their type from the script, as those of --set do."""
    if found := _RANGE.fullmatch(text):
        low, high, log, step = found.groups()
        return Range(_number(low), _number(high), _number(step) if step else None, log=bool(log))
    if re.match(rf"{_NUMBER}\.\.", text, re.IGNORECASE):
        raise Invalid(f'{name}: "{text}" is not a range', "Write LOW..HIGH, LOW..HIGH:log or LOW..HIGH:STEP.")
    try:
        if text.lstrip().startswith("["):
            return list(values.from_text(text, "list"))
    except ValueError as error:
        raise Invalid(f"{name}: {error}") from None
    return [word.strip() for word in text.split(",") if word.strip()]


def _number(text: str) -> float:
    return int(text) if text.lstrip("+-").isdecimal() else float(text)


def _print(sweep: Record) -> None:
    trials = ranked(sweep)
    search = (
        f"{sweep['method']}, {sweep['max_trials']} trials, for the {sweep['goal']} of {sweep['objective']}"
    )
    best = (
        sweep["best"]
        and f"trial {trials[0]['number']}, task {trials[0]['task_id'][:8]}: {settings(trials[0])}"
    )
    output.print_fields(
        {
            **runs.heading(sweep),
            "search": search,
            "trials": runs.counts(sweep),
            "best": best,
            "warning": sweep["warning"],
        }
    )
    header, *rows = table(sweep)
    print()
    output.print_table(
        (*header, "detail"),
        ((row[0], output.status(row[1]), *row[2:], trial["reason"]) for row, trial in zip(rows, trials)),
    )
