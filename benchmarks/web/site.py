"""A real installation with a share of the full load in it."""

import asyncio
import json
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from benchmarks.load import Options, say
from benchmarks.web import history, long_run, others
from crossdock._api import Api
from crossdock._credentials import Credentials
from crossdock_embedded import addresses, detaching, stack
from crossdock_embedded.home import Home

TASKS, LINES, POINTS = 100_000, 1_000_000, 1_000_000

_HOST = {"kind": "host", "capacity": {"gpu": 8, "cpu": 64}, "python": sys.executable}
_SETUP = {
    "clusters": dict.fromkeys(history.CLUSTERS, _HOST),
    "queues": {
        "train": {"resources": {"gpu": 1}, "targets": [{"cluster": name} for name in history.CLUSTERS]}
    },
    "teams": {"default": {"queues": ["train", "local"], "guaranteed": {"gpu": 8}}},
}


@dataclass(frozen=True)
class Site:
    url: str
    api: Api
    points: int
    ids: dict[str, str]
    """Of what the pages show, by the names that their addresses use."""


@contextmanager
def running(folder: Path, size: Options) -> Iterator[Site]:
    """Fills it, unless an earlier run has filled that folder to this size."""
    folder = folder.resolve() / f"{size.scaled(TASKS)}-tasks"
    home, record, config = Home(folder / "home"), folder / "filled.json", folder / "setup.json"
    if home.path.exists() and not record.exists():
        raise SystemExit(f"{folder} was left half filled. Delete it, and run this again.")
    folder.mkdir(parents=True, exist_ok=True)
    config.write_text(json.dumps(_SETUP))
    try:
        url = detaching.start(detaching.Options(home, config=config, split=size.split), say)
        state = addresses.load(home)
        api = Api(Credentials(url, state.operator_token), patience=60)
        if not record.exists():
            record.write_text(json.dumps(_fill(api, state.database_url, size)))
        asyncio.run(history.settle(state.database_url))
        yield Site(url, api, size.scaled(POINTS), json.loads(record.read_text()))
    finally:
        stack.stop(home)


def _fill(api: Api, database_url: str, size: Options) -> dict[str, str]:
    say(f"Filling an installation with {size.scaled(TASKS):,} tasks")
    made = others.fill(api)
    history.fill(api, database_url, size.scaled(TASKS))
    return made | {
        "task": long_run.fill(api, "Long run", size.scaled(POINTS), size.scaled(LINES)),
        "other": long_run.fill(api, "Second long run", size.scaled(POINTS), 1),
    }
