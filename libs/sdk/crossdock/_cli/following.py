"""Follows a task in the terminal until it ends."""

import threading
from contextlib import suppress

import typer

from crossdock._api import Api, Record
from crossdock._cli import output
from crossdock._cli.task_output import print_console
from crossdock._task_record import ENDED, LONG_POLL, next_state
from crossdock._tracking.reading import console_lines
from crossdock.errors import CrossdockError

_NEWS_AFTER = 1
"""Seconds for which a wait must last before it is worth a line."""


def follow(api: Api, task_id: str, console: bool) -> Record:
    """Says why the task waits and, with `console`, prints its output. Returns the ended task."""
    if console:
        threading.Thread(target=_narrate_quietly, args=(api, task_id), daemon=True).start()
        print_console(console_lines(api, task_id, follow=True))
    else:
        _narrate(api, task_id)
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
    return ": ".join(filter(None, (task["status"], task["reason"] or task["stage"])))


def _narrate(api: Api, task_id: str) -> None:
    state, told = next_state(api, task_id, None), None
    while state["status"] not in ENDED:
        untold = state["reason"] not in (None, told)
        before, state = (
            state,
            next_state(api, task_id, state["version"], _NEWS_AFTER if untold else LONG_POLL),
        )
        if untold and state["version"] == before["version"]:
            output.note(describe(state))
            told = state["reason"]


def _narrate_quietly(api: Api, task_id: str) -> None:
    with suppress(CrossdockError):  # The console's reader meets the same error, and reports it.
        _narrate(api, task_id)
