"""Clusters whose jobs only sleep, so that a test of the scheduler's policies starts no process for a task."""

import asyncio
import threading
from contextlib import ExitStack, contextmanager

import pytest

from deploy.lab import sleeping


def cluster(**capacity):
    """For a set-up's `clusters`."""
    return sleeping.CLUSTER | {"capacity": capacity}


def sleep(seconds=float("inf")):
    """A task's command. By default it runs until it is aborted or preempted."""
    return sleeping.command(seconds)


@contextmanager
def sleeping_launchers(stack, *clusters):
    """Serves those clusters for the length of the block. Afterwards they are silent, and their jobs are gone."""
    tokens = {name: stack.api.post("/tokens", {"cluster": name})["token"] for name in clusters}
    stop = threading.Event()

    async def serve():
        async with sleeping.launchers(stack.url, tokens):
            await asyncio.to_thread(stop.wait)

    thread = threading.Thread(target=asyncio.run, args=[serve()])
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()


@pytest.fixture(scope="module")
def start_sleeping_stack(start_stack):
    """Like `start_stack`, with a launcher for each of the set-up's `external` clusters."""
    with ExitStack() as exits:

        def start(setup, **options):
            stack = start_stack(setup, **options)
            external = [name for name, settings in setup["clusters"].items() if settings.get("external")]
            exits.enter_context(sleeping_launchers(stack, *external))
            exits.callback(stack.wind_up)
            return stack

        yield start
