"""`crossdock pipeline`."""

from typing import Annotated, Optional

import typer

from crossdock._api import Record, default_api
from crossdock._cli import output, runs
from crossdock._cli.output import JsonFlag
from crossdock._runs.pipeline import PipelineController, detail

app = typer.Typer(help="Look at pipelines, and wait for, abort or rerun them.")

Which = Annotated[str, typer.Argument(metavar="PIPELINE", help="Its id, or the start of its id.")]

_PARENTS_SHOWN = 4
_LINES_SHOWN = 15


@app.command("list")
def list_pipelines(
    status: runs.Statuses = None,
    project: Optional[str] = None,
    name: Optional[str] = None,
    limit: runs.Limit = 30,
    as_json: JsonFlag = False,
) -> None:
    """List your team's pipelines, newest first."""
    query = {"status": [each.lower() for each in status or ()], "project": project, "name": name}
    runs.print_list(default_api().pages("/pipelines", query), limit, "steps", as_json, "No pipeline matches.")


@app.command()
def show(pipeline: Which, as_json: JsonFlag = False) -> None:
    """Show a pipeline and each of its steps: what it follows, and why it waits, failed or was skipped."""
    runs.finish(PipelineController.get(pipeline), "pipeline", False, as_json, _print)


@app.command()
def wait(pipeline: Which, as_json: JsonFlag = False) -> None:
    """Wait for a pipeline to end. The exit status is 0 only if it completed."""
    runs.finish(PipelineController.get(pipeline), "pipeline", True, as_json, _print)


@app.command()
def abort(pipeline: Which, reason: runs.Reason = "", as_json: JsonFlag = False) -> None:
    """Stop a pipeline and its tasks. An endpoint that it has made stays."""
    found = PipelineController.get(pipeline)
    found.abort(reason)
    found.wait(raise_on_failure=False, quiet=True)
    runs.finish(found, "pipeline", False, as_json, _print)


@app.command()
def rerun(
    pipeline: Which,
    edits: Annotated[
        Optional[list[str]],
        typer.Option(
            "--set", metavar="NAME=VALUE", help="Change one of the pipeline's parameters. Repeatable."
        ),
    ] = None,
    fresh: Annotated[
        Optional[list[str]], typer.Option(metavar="STEP", help="Run this step again even so. Repeatable.")
    ] = None,
    wait: runs.WaitFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Start a pipeline again, over its base tasks as they are now. Steps whose inputs are the same are reused."""
    started = PipelineController.get(pipeline).rerun(output.pairs(edits, "--set"), fresh or ())
    runs.finish(started, "pipeline", wait, as_json, _print)


@app.command()
def journey(pipeline: Which, as_json: JsonFlag = False) -> None:
    """Show where the time went, in the one trace of all its tasks and endpoints."""
    runs.print_journey(PipelineController.get(pipeline), as_json)


@app.command()
def delete(pipeline: Which) -> None:
    """Delete a pipeline that has ended. Its tasks, models and endpoints stay."""
    found = PipelineController.get(pipeline)
    found.delete()
    output.note(f"Deleted pipeline {found.id[:8]}.")


def _print(pipeline: Record) -> None:
    parameters = "\n".join(f"{name} = {value}" for name, value in pipeline["parameters"].items())
    output.print_fields(
        {**runs.heading(pipeline), "rerun of": pipeline["rerun_of"], "parameters": parameters}
    )
    print()
    rows = (
        (
            step["name"],
            _parents(step["parents"]),
            output.status(step["status"] + (f" (try {step['tries']})" if step["tries"] > 1 else "")),
            step["queue"],
            (step["task_id"] or "")[:8],
            runs.took(step["started_at"], step["ended_at"]),
            detail(step),
        )
        for step in pipeline["steps"]
    )
    output.print_table(("step", "after", "status", "queue", "task", "took", "detail"), rows)
    for step in [each for each in pipeline["steps"] if each["failure"]][:3]:
        lines = "\n".join(step["failure"]["last_lines"][-_LINES_SHOWN:])
        print()
        output.print_fields(
            {
                step["name"]: step["failure"]["message"],
                "last lines": lines,
                "remedy": step["failure"]["remedy"],
            }
        )


def _parents(names: list[str]) -> str:
    more = len(names) - _PARENTS_SHOWN
    return ", ".join(names[:_PARENTS_SHOWN]) + (f" and {more} more" if more > 0 else "")
