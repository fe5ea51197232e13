"""Finds services by name, and runs them in this process until it is told to stop."""

import asyncio
import gc
import signal
from collections.abc import Mapping
from importlib.metadata import entry_points
from typing import Any

import uvloop

from crossdock_chassis import logs, open_files
from crossdock_chassis.problems import suggestion
from crossdock_chassis.service import Service, running
from crossdock_chassis.settings import BadSettings, Settings

_GROUP = "crossdock.services"


def service_names() -> list[str]:
    return sorted(entry_points(group=_GROUP).names)


def load_service(name: str) -> Service[Any]:
    for entry in entry_points(group=_GROUP, name=name):
        try:
            service: Service[Any] = entry.load()
        except ModuleNotFoundError as error:
            raise BadSettings(f"{name} needs {error.name}; install the extra `{name}`") from error
        return service
    known = service_names()
    raise BadSettings(
        f'there is no service "{name}"{suggestion(name, known) or "; there are " + ", ".join(known)}'
    )


def run(environments: Mapping[str, Mapping[str, str]]) -> None:
    """Run each named service with the settings in its variables, until SIGTERM or SIGINT."""
    gc.disable()  # Imports make no garbage, and looking for it would add a sixth to the start.
    services = [load_service(name) for name in environments]
    gc.freeze()
    gc.set_threshold(20_000)  # A request frees what it makes, so frequent looks would find little.
    gc.enable()
    planned = [(service, service.settings.from_env(environments[service.name])) for service in services]
    logs.configure(planned[0][1].log_level)
    open_files.raise_limit()
    uvloop.run(_run(planned))


async def _run(planned: list[tuple[Service[Any], Settings]]) -> None:
    async def keep(service: Service[Any], settings: Settings) -> None:
        # Those with no database of their own begin by asking the others, and would log that none answers.
        for owner_started in () if service.migrations else started.values():
            await owner_started.wait()
        async with running(service, settings):
            started.get(service.name, asyncio.Event()).set()
            await asyncio.Event().wait()

    started = {service.name: asyncio.Event() for service, _ in planned if service.migrations}
    stop = asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    tasks = [asyncio.create_task(keep(*each)) for each in planned]
    for task in tasks:
        task.add_done_callback(lambda _: stop.set())
    await stop.wait()
    for task in tasks:
        task.cancel()
    for outcome in await asyncio.gather(*tasks, return_exceptions=True):
        if isinstance(outcome, Exception):
            raise outcome
