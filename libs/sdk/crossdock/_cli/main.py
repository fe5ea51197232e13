"""Joins the commands, and turns the SDK's errors into messages."""

import sys
from collections.abc import Iterable
from importlib.metadata import EntryPoint, PackageNotFoundError, distribution
from typing import Annotated

import typer

from crossdock._cli import (
    access,
    audit,
    clearml,
    dataset,
    dead_letters,
    doctor,
    endpoint,
    events,
    garbage,
    joining,
    key,
    model,
    offline,
    output,
    pipeline,
    run,
    sessions,
    setup,
    status,
    sweep,
    task,
    ui,
    usage,
    webhook,
    workbench,
)
from crossdock._version import __version__
from crossdock.errors import CrossdockError


def _show_version(wanted: bool) -> None:
    if wanted:
        print(__version__)
        raise typer.Exit


def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """One control plane over Slurm, Kubernetes and plain hosts."""


def make_app() -> typer.Typer:
    # Typer's own tracebacks would print local variables, and with them tokens.
    app = typer.Typer(callback=_root, no_args_is_help=True, pretty_exceptions_enable=False)
    # What follows the command's first word is the command's own, even with no `--` before it.
    app.command(context_settings={"allow_interspersed_args": False})(run.run)
    for command in (
        access.login,
        access.whoami,
        ui.ui,
        doctor.doctor,
        setup.apply,
        usage.usage,
        garbage.gc,
        status.status,
    ):
        app.command()(command)
    app.command()(audit.audit)
    sessions.add_to(task.app)
    joining.add_to(setup.clusters)
    groups = {
        "task": task.app,
        "pipeline": pipeline.app,
        "sweep": sweep.app,
        "model": model.app,
        "dataset": dataset.app,
        "offline": offline.app,
        "endpoint": endpoint.app,
        "key": key.app,
        "workbench": workbench.app,
        "queue": setup.queues,
        "cluster": setup.clusters,
        "volume": setup.volumes,
        "token": access.tokens,
        "member": access.members,
        "secret": access.secrets,
        "events": events.app,
        "webhook": webhook.app,
        "clearml": clearml.app,
        "dead-letters": dead_letters.app,
    }
    for name, group in groups.items():
        app.add_typer(group, name=name, no_args_is_help=True)
    for entry in _entry_points():
        if entry.group == "crossdock.commands":
            app.add_typer(entry.load())
    return app


def _entry_points() -> Iterable[EntryPoint]:
    try:
        return distribution("crossdock").entry_points
    except PackageNotFoundError:  # In a workbench the package is the runner's copy, which is not installed.
        return ()


def main() -> None:
    try:
        make_app()(prog_name="crossdock")
    except CrossdockError as error:
        output.note("\n".join(filter(None, (f"error: {error.message}", error.remedy))))
        sys.exit(1)
