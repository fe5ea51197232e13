"""Prints a task's console, and follows a task until it ends, however often it is requeued."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Annotated, Optional

import typer

from crossdock._api import Api, Record, default_api
from crossdock._cli import output
from crossdock._cli.task_output import TaskId, print_as_json, print_console, writing
from crossdock._task_record import ENDED, LONG_POLL, OUTAGE_PATIENCE, next_state
from crossdock._tracking.console_reading import Selection, console_lines, download
from crossdock.errors import CrossdockError

_NEWS_AFTER = 1
"""Seconds for which a wait must last before it is worth a line."""
_LAST_WORDS = 5


def logs(
    task: TaskId,
    follow: Annotated[
        bool, typer.Option("--follow", "-f", help="Keep printing until the task ends.")
    ] = False,
    tail: Annotated[
        Optional[int], typer.Option(min=0, metavar="N", help="Start with the last N lines.")
    ] = None,
    search: Annotated[
        Optional[str], typer.Option("--search", "-s", metavar="TEXT", help="Only lines that hold this text.")
    ] = None,
    ignore_case: Annotated[
        bool, typer.Option("--ignore-case", "-i", help="Search in any letter case.")
    ] = False,
    attempt: Annotated[
        Optional[int], typer.Option(min=1, metavar="N", help="Only this attempt's lines.")
    ] = None,
    node: Annotated[
        Optional[int], typer.Option(min=0, metavar="RANK", help="Only this node's lines. The first is 0.")
    ] = None,
    stream: Annotated[
        Optional[str], typer.Option(metavar="NAME", help="Only stdout, stderr or crossdock.")
    ] = None,
    file: Annotated[
        Optional[Path], typer.Option("--output", "-o", metavar="FILE", help="Write to this file.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object a line.")] = False,
) -> None:
    """Print, search or download a task's console."""
    api, wanted = default_api(), Selection(search, ignore_case, attempt, node, stream and stream.lower())
    if file:
        _check(api, task, wanted)
    with writing(file) as out, _narrating(api, task) if follow else nullcontext():
        lines = console_lines(api, task, follow, tail, wanted)
        if as_json:
            found = print_as_json(lines, follow, out)
        elif file and not follow:
            found = bool(sum(out.buffer.write(part) for part in download(api, task, tail, wanted)))
        else:
            found = print_console(lines, follow, out, redraw=search is None)
    if not found and wanted != Selection():
        output.note("No line matches.")


def _check(api: Api, task_id: str, wanted: Selection) -> None:
    """Before a file is overwritten: that the request is sound, and whether lines have expired."""
    query = {**wanted.query(), "tail": 0}
    if expired_at := api.get("/tasks/{task_id}/console", task_id=task_id, query=query)["expired_at"]:
        output.note(f"The lines from before {expired_at[:10]} have expired.")


def follow(api: Api, task_id: str, console: bool) -> Record:
    """Says why the task waits or was requeued and, with `console`, prints its output. Returns the ended task."""
    if console:
        with _narrating(api, task_id):
            print_console(console_lines(api, task_id, follow=True))
    else:
        _narrate(api, task_id, len(_requeued(api, task_id)))
    return dict(api.get("/tasks/{task_id}", task_id=task_id))


def see_through(api: Api, task_id: str, console: bool, as_json: bool) -> None:
    """Follow the task and print how it ended. The exit status is 0 only if it completed."""
    try:
        task = follow(api, task_id, console and not as_json)
    except KeyboardInterrupt:
        output.note(f"\nThe task goes on. Stop it with `crossdock task abort {task_id[:8]}`.")
        raise typer.Exit(130) from None
    if as_json:
        output.print_json(task)
    else:
        for warning in task["warnings"]:
            output.note(f"warning: {warning}")
        if task["failure"] and not console:
            for line in task["failure"]["last_lines"][-15:]:
                output.note(f"  {line}")
        output.note(f"Task {task['id'][:8]} {describe(task)}")
        if task["failure"] and task["failure"]["remedy"]:
            output.note(task["failure"]["remedy"])
    if task["status"] != "completed":
        raise typer.Exit(1)


def describe(task: Record) -> str:
    """Its status, with the reason, stage or failure that goes with it."""
    if task["failure"]:
        return f"failed ({task['failure']['cause']}): {task['failure']['message']}"
    stage = task["stage"] if task["stage"] != "run" else None
    return ": ".join(filter(None, (task["status"], task["reason"] or stage)))


def _narrate(api: Api, task_id: str, known: int) -> None:
    """The first `known` requeues are no news."""
    state, told = next_state(api, task_id, None), None
    while state["status"] not in ENDED:
        untold = state["reason"] not in (None, told)
        before, state = (
            state,
            next_state(api, task_id, state["version"], _NEWS_AFTER if untold else LONG_POLL),
        )
        changes = state["version"] - before["version"]
        if untold and not changes:
            output.note(describe(state))
            told = state["reason"]
        # Between two looks it may have been requeued and started again.
        elif changes > 1 or state["status"] != before["status"]:
            for attempt in _requeued(api, task_id, OUTAGE_PATIENCE)[known:]:
                output.note(_describe_requeue(attempt))
                known, told = known + 1, None


def _requeued(api: Api, task_id: str, patience: Optional[float] = None) -> list[Record]:
    attempts = api.get("/tasks/{task_id}", task_id=task_id, patience=patience)["attempts"]
    return [attempt for attempt in attempts if attempt["outcome"] == "requeued"]


def _describe_requeue(attempt: Record) -> str:
    failure, step = attempt["failure"], attempt["checkpoint_step"]
    saved = "" if step is None else f", with a checkpoint of step {step}"
    return (
        f'Attempt {attempt["number"]} on "{attempt["cluster"]}" ended ({failure["cause"]}): {failure["message"]}\n'
        f"The task is back in its queue{saved}."
    )


@contextmanager
def _narrating(api: Api, task_id: str) -> Iterator[None]:
    """Beside a block that lasts until the task has ended."""
    known = len(_requeued(api, task_id))

    def narrate() -> None:
        with suppress(CrossdockError):  # The console's reader meets the same error, and reports it.
            _narrate(api, task_id, known)

    narrator = threading.Thread(target=narrate, daemon=True)
    narrator.start()
    yield
    narrator.join(_LAST_WORDS)
