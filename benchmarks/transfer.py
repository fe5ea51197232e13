"""Push and pull of a model, beside the `minio` client alone on the same store."""

import filecmp
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path
from unittest.mock import patch

import psutil

from benchmarks import transfer_clients
from benchmarks.load import Options, Table, say
from crossdock_embedded import addresses, detaching, stack
from crossdock_embedded.home import Home
from deploy.lab import s3

SIZE = 5 * 10**9
ROUNDS = 3

_SHARDS = (0.4, 0.4, 0.2)
"""As Transformers saves 5 GB with `max_shard_size="2GB"`."""
_SMALL = {
    "config.json": 700,
    "generation_config.json": 200,
    "model.safetensors.index.json": 24_000,
    "tokenizer.json": 7_000_000,
    "tokenizer_config.json": 7_000,
}
_STORES: dict[str, Callable[[], AbstractContextManager[s3.S3Lab]]] = {
    "Garage": s3.running,
    "MinIO": s3.running_minio,
}
_COLUMNS = (
    "Store",
    "Way",
    "Crossdock, MB/s",
    "`minio` alone, MB/s",
    "Ratio",
    "CPU, s/GB (`minio`)",
    "Client's peak RSS, MiB (`minio`)",
    "Registry's peak RSS, MiB",
)


@dataclass(frozen=True)
class Run:
    seconds: float
    cpu: float
    """Of the client, the store and the registry."""
    memory: int
    registry_memory: int


def measure(options: Options) -> Table:
    table: Table = [_COLUMNS]
    with tempfile.TemporaryDirectory(prefix="crossdock-bench-") as scratch:
        model = _make_model(Path(scratch, "model"), options.scaled(SIZE))
        size = sum(path.stat().st_size for path in model.iterdir())
        for name, start in _STORES.items():
            runs: dict[str, list[Run]] = defaultdict(list)
            for number in range(ROUNDS):
                with start() as store, _up(Path(scratch, "home"), store) as home:
                    for side in ("crossdock", "minio")[:: -1 if number % 2 else 1]:
                        for job, run in _there_and_back(side, model, store, home):
                            runs[job].append(run)
            for way in ("push", "pull"):
                table.append((name, way, *_figures(runs[f"crossdock_{way}"], runs[f"minio_{way}"], size)))
    return table


def _make_model(folder: Path, size: int) -> Path:
    shards = {
        f"model-{number:05}-of-{len(_SHARDS):05}.safetensors": int(size * share)
        for number, share in enumerate(_SHARDS, 1)
    }
    folder.mkdir()
    for name, length in (_SMALL | shards).items():
        with (folder / name).open("wb") as file:
            for offset in range(0, length, 2**24):
                file.write(os.urandom(min(2**24, length - offset)))
    return folder


def _renew(model: Path) -> None:
    """Garage writes no block of 1 MiB that it has already, which would favour whoever pushed second."""
    for path in model.iterdir():
        with path.open("r+b", buffering=0) as file:
            for offset in range(0, path.stat().st_size - 16, 2**20):
                os.pwrite(file.fileno(), os.urandom(16), offset)


@contextmanager
def _up(folder: Path, store: s3.S3Lab) -> Iterator[Home]:
    """Split, so that the registry's memory is its own."""
    home = Home(folder)
    try:
        with patch.dict(os.environ, store.env):
            detaching.start(detaching.Options(home, split=True), say)
        yield home
    finally:
        stack.stop(home)
        shutil.rmtree(folder, ignore_errors=True)


def _there_and_back(side: str, model: Path, store: s3.S3Lab, home: Home) -> Iterator[tuple[str, Run]]:
    _renew(model)
    yield f"{side}_push", _run(f"{side}_push", model, store, home)
    with tempfile.TemporaryDirectory(dir=model.parent) as into:
        yield f"{side}_pull", _run(f"{side}_pull", Path(into), store, home)
        for path in model.iterdir():
            if not filecmp.cmp(path, next(Path(into).rglob(path.name)), shallow=False):
                raise RuntimeError(f"{side} brought {path.name} back changed")


def _run(job: str, folder: Path, store: s3.S3Lab, home: Home) -> Run:
    state, registry = (
        addresses.load(home),
        int((home.folder("run") / "model-registry").read_text().split()[0]),
    )
    login = {"CROSSDOCK_URL": state.url("gateway"), "CROSSDOCK_TOKEN": state.operator_token}
    env = os.environ | (store.env if job.startswith("minio") else login)
    os.sync()
    before = [_cpu_seconds(pid) for pid in (store.pid, registry)]
    command = [sys.executable, transfer_clients.__file__, job, str(folder)]
    client = json.loads(subprocess.run(command, env=env, check=True, stdout=subprocess.PIPE).stdout)
    in_store, in_registry = _cpu_seconds(store.pid) - before[0], _cpu_seconds(registry) - before[1]
    say(
        f"{job} took {client['seconds']:.2f} s. CPU seconds: "
        f"client {client['cpu']:.2f}, store {in_store:.2f}, registry {in_registry:.2f}"
    )
    cpu = client["cpu"] + in_store + in_registry
    return Run(client["seconds"], cpu, client["memory"], transfer_clients.peak_memory(registry))


def _cpu_seconds(pid: int) -> float:
    return sum(psutil.Process(pid).cpu_times()[:2])


def _figures(ours: list[Run], theirs: list[Run], size: int) -> tuple[str, ...]:
    speeds = [sorted(size / 1e6 / run.seconds for run in runs) for runs in (ours, theirs)]
    cpu = [statistics.median(run.cpu for run in runs) / size * 1e9 for runs in (ours, theirs)]
    memory = [max(run.memory for run in runs) / 2**20 for runs in (ours, theirs)]
    return (
        *(f"{statistics.median(each):.0f} ({each[0]:.0f} to {each[-1]:.0f})" for each in speeds),
        f"{statistics.median(speeds[0]) / statistics.median(speeds[1]):.0%}",
        f"{cpu[0]:.1f} ({cpu[1]:.1f})",
        f"{memory[0]:.0f} ({memory[1]:.0f})",
        f"{max(run.registry_memory for run in ours) / 2**20:.0f}",
    )
