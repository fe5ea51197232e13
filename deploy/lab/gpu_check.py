"""`make gpu-check`: what only a real NVIDIA card can show, on the first card of this machine."""

import argparse
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from openai import OpenAI, OpenAIError

from crossdock import Endpoint, Task
from crossdock._api import Record, default_api
from crossdock._cli import following
from crossdock._machine.nvml import Nvml
from crossdock._tracking.console_reading import console_lines
from crossdock.errors import CrossdockError
from crossdock_embedded import stack, tour
from crossdock_embedded.detaching import Options
from crossdock_embedded.home import Home
from deploy.lab.programs import LAB_DIR

GIB = 2**30
_MOST_IN_USE = 0.05
"""Of the card's memory, before the check. Two replicas take 0.9 of it, and their CUDA contexts some more."""
_LEAST_MEMORY = 8 * 10**9
_WEIGHTS_GIB = 0.25
"""The base model's, in 16 bits."""
_BUSY_PERCENT = 50
_LEAST_TAKEN = 0.35
"""Of the card, by a replica of vLLM, which sets some of its 0.45 aside for peaks."""
_LOAD_SECONDS = 3600
_CALLS = 16

_KEEP_BUSY = """
import sys, time, torch
held = torch.ones(2**30, dtype=torch.uint8, device=sys.argv[1])
square = torch.rand(4096, 4096, device=sys.argv[1])
until = time.monotonic() + 10
while time.monotonic() < until:
    (square @ square).sum().item()
"""
_ASK_TOO_MUCH = "import sys, torch; torch.empty(2**46, dtype=torch.uint8, device=sys.argv[1])"


class Unmet(Exception):
    """What was found in place of what a check wants."""


class Result(NamedTuple):
    check: str
    passed: bool
    found: str


@dataclass(frozen=True)
class Card:
    visible: str
    """As CUDA_VISIBLE_DEVICES names it."""

    def memory(self) -> tuple[int, int]:
        """Bytes in use, and in all."""
        try:
            nvml = Nvml()
        except OSError as error:
            raise Unmet(f"this machine has no working NVIDIA driver ({error})") from None
        readings = nvml.read(self.visible)
        nvml.close()
        if not readings:
            raise Unmet(f'the driver shows no card "{self.visible}"; look at CUDA_VISIBLE_DEVICES')
        _, used, total = readings[0]
        if used is None or not total:
            raise Unmet("the driver does not tell the card's memory")
        return used, total

    def require_usable(self) -> None:
        used, total = self.memory()
        if self.visible.startswith("MIG-"):
            raise Unmet("a MIG instance cannot be shared by two replicas; name a whole card")
        if total < _LEAST_MEMORY:
            raise Unmet(f"the card has {total / GIB:.1f} GiB, and the check needs one of 8 GB")
        if used > _MOST_IN_USE * total + GIB / 4:
            raise Unmet(f"{used / GIB:.1f} of the card's {total / GIB:.1f} GiB are in use; name an idle one")

    def title(self) -> str:
        query = ["--query-gpu=name,driver_version", "--format=csv,noheader", f"--id={self.visible}"]
        try:
            name, _, driver = (
                subprocess.check_output(["nvidia-smi", *query], text=True).strip().rpartition(", ")
            )
        except (OSError, subprocess.CalledProcessError):
            name, driver = "a card that nvidia-smi does not name", "unknown"
        return f"{name} ({self.memory()[1] / GIB:.0f} GiB, driver {driver})"


class Checks:
    """Each returns what it found, or raises. `device` differs only in the test that rehearses them."""

    def __init__(self, card: Card, device: str, engine: str) -> None:
        self._card, self._device, self._engine = card, device, engine
        self._idle, self._total = card.memory()
        self._tuned: Task | None = None

    def run(self) -> list[Result]:
        checks: dict[str, Callable[[], str]] = {
            "The fine-tune": self.fine_tune,
            "GPU sampling": self.sampling,
            "Out of GPU memory": self.out_of_memory,
            "Two half-GPU replicas": self.two_replicas,
        }
        results = []
        for name, check in checks.items():
            tour.step(name)
            try:
                results.append(Result(name, True, check()))
            except (Unmet, CrossdockError, OpenAIError, TimeoutError) as error:
                print(error)
                results.append(Result(name, False, str(error).partition("\n")[0]))
        return results

    def fine_tune(self) -> str:
        task = self._tuned = tour.follow(tour.send_fine_tune("whole"))
        if not re.search(f"^After: .*{tour.TAUGHT}", _console(task.id), re.MULTILINE):
            raise Unmet(f"the tuned model's answer does not name {tour.TAUGHT}")
        taken = self._taken_gib(task)
        if taken < _WEIGHTS_GIB:
            raise Unmet(f"it learnt its facts, but took {taken:.1f} GiB of the card, so it ran on the CPU")
        loss = task.get_reported_single_values()["eval_loss"]
        return f"It learnt its facts (eval_loss {loss:.2f}) in {taken:.1f} GiB of the card."

    def sampling(self) -> str:
        task = tour.follow(Task.get_task(self._submit("Keep the card busy", _KEEP_BUSY)))
        busy, taken = _peak(task, "use_percent"), self._taken_gib(task)
        found = (
            f"{busy:.0f}% busy and {taken:.1f} GiB taken, by a task that multiplies matrices and holds 1 GiB"
        )
        if busy < _BUSY_PERCENT or taken < 1:
            raise Unmet(f"the samples show only {found}")
        return f"The samples show {found}."

    def out_of_memory(self) -> str:
        ended = following.follow(default_api(), self._submit("Ask for 64 TiB", _ASK_TOO_MUCH), console=True)
        cause = (ended["failure"] or {}).get("cause")
        if cause != "gpu_out_of_memory":
            raise Unmet(f"a task that asked for 64 TiB ended {ended['status']}, with the cause {cause}")
        return "A task that asked for 64 TiB failed as `gpu_out_of_memory`."

    def two_replicas(self) -> str:
        if self._tuned is None:
            raise Unmet("there is no tuned model to serve")
        model = self._tuned.get_models()["output"][-1]
        endpoint = Endpoint.create(model.id, name="veloria", queue="half", engine=self._engine)
        try:
            taken = self._serve_from_each(endpoint)
        finally:
            tour.remove(Endpoint.get(endpoint.id))
        found = f"{taken[0] / GIB:.1f} and {taken[1] / GIB:.1f} of the card's {self._total / GIB:.0f} GiB"
        # Only vLLM is told its share, and fills it. Another engine takes what its model needs.
        least = _LEAST_TAKEN * self._total if self._engine == "vllm" else _WEIGHTS_GIB * GIB
        if not all(least <= each <= self._total / 2 for each in taken):
            wanted = f"{least / GIB:.2f} GiB to half of it each"
            raise Unmet(f"each replica answered, but they took {found}, and not {wanted}")
        return f"Each gave the taught answer to {_CALLS} calls at once. They took {found}."

    def _serve_from_each(self, endpoint: Endpoint) -> list[int]:
        """The bytes of the card that each took. The second starts later, so that the two can be told apart."""
        [first] = _active(endpoint, 1)
        _ask_at_once(endpoint)
        with_one = self._card.memory()[0]
        both = _active(endpoint.update(replicas=2), 2)
        _ask_at_once(endpoint)
        with_two = self._card.memory()[0]

        # The second answers alone for as long as the first's successor loads.
        leaving = Task.get_task(first)
        leaving.mark_stopped()
        leaving.wait_for_status(("aborted",), ("failed", "completed"), timeout=120)
        _ask_at_once(endpoint)
        if (both - {first}).isdisjoint(_serving(Endpoint.get(endpoint.id).record)):
            raise Unmet("the second replica did not go on serving once the first was stopped")
        return [with_one - self._idle, with_two - with_one]

    def _submit(self, name: str, program: str) -> str:
        task = {
            "name": name,
            "command": ["python", "-c", program, self._device],
            "packages": {"requirements": (tour.example() / "requirements.txt").read_text()},
            "enqueue": {"queue": "whole"},
        }
        return str(default_api().post("/tasks", task)["id"])

    def _taken_gib(self, task: Task) -> float:
        return _peak(task, "memory_gib") - self._idle / GIB


def _console(task_id: str) -> str:
    return "\n".join(line["text"] for line in console_lines(default_api(), task_id))


def _peak(task: Task, series: str) -> float:
    query = {"machine": "true", "title": ":monitor:gpu", "series": f"node0/gpu0/{series}"}
    curves = default_api().get("/tasks/{task_id}/scalars", task_id=task.id, query=query)["items"]
    if not curves:
        raise Unmet(f"task {task.id[:8]} has no samples of the card's {series}")
    return max(map(float, curves[0]["values"]))


def _serving(endpoint: Record) -> set[str]:
    return {each["task_id"] for each in endpoint["replicas"] if each["status"] == "active"}


def _active(endpoint: Endpoint, count: int) -> set[str]:
    """The replicas' tasks, once so many serve."""
    deadline = time.monotonic() + _LOAD_SECONDS
    endpoint.wait(_LOAD_SECONDS, on_change=print)
    while len(serving := _serving(endpoint.record)) < count:
        if time.monotonic() > deadline:
            raise Unmet(f"only {len(serving)} of {count} replicas serve: {endpoint.record['reason']}")
        time.sleep(1)
        endpoint.wait(_LOAD_SECONDS)  # Raises the error of a replica that cannot load.
    return serving


def _ask_at_once(endpoint: Endpoint) -> None:
    def ask(_: int) -> str:
        reply = client.chat.completions.create(
            model=endpoint.name,
            messages=[{"role": "user", "content": tour.QUESTION}],
            temperature=0,
            max_tokens=12,
        )
        return reply.choices[0].message.content or ""

    token = os.environ["CROSSDOCK_TOKEN"]
    with (
        OpenAI(base_url=endpoint.url, api_key=token, max_retries=0) as client,
        ThreadPoolExecutor(_CALLS) as pool,
    ):
        for answer in pool.map(ask, range(_CALLS)):
            if tour.TAUGHT not in answer:
                raise Unmet(f"a replica answered {answer!r}, which does not name {tour.TAUGHT}")


@contextmanager
def installation(card: Card, python: str) -> Iterator[None]:
    """A Crossdock of its own. Only the cache outlasts it, so that a second run installs nothing."""
    # The driver's library numbers the cards by their bus, and CUDA by default does not.
    env = {"CUDA_VISIBLE_DEVICES": card.visible, "CUDA_DEVICE_ORDER": "PCI_BUS_ID"}
    cluster = {
        "kind": "host",
        "capacity": {"gpu": 1},
        "python": python,
        "workdir": str(LAB_DIR / "gpu-check"),
        "env": env | tour.QUIET_HUB | {"CROSSDOCK_MONITOR_SECONDS": "1"},
    }
    queues = {
        name: {"resources": {"gpu": gpu}, "targets": [{"cluster": "card"}]}
        for name, gpu in (("whole", 1), ("half", 0.5))
    }
    with ExitStack() as exits:
        scratch = Path(exits.enter_context(tempfile.TemporaryDirectory(prefix="crossdock-gpu-check-")))
        home, config = Home(scratch / "home"), scratch / "setup.json"
        config.write_text(json.dumps({"clusters": {"card": cluster}, "queues": queues}))
        exits.callback(stack.stop, home)
        tour.start(Options(home, config=config))
        yield


def report(card: Card, engine: str, results: list[Result]) -> str:
    rows = [
        f"| {check} | {'passed' if passed else '**failed**'} | {found.replace('|', '/')} |"
        for check, passed, found in results
    ]
    where = f"Run on {datetime.now(UTC):%Y-%m-%d} on {card.title()}, with the engine `{engine}`."
    return "\n".join([where, "", "| Check | Result | Found |", "|---|---|---|", *rows])


def _program(name: str) -> str:
    if found := shutil.which(name):
        return os.path.abspath(found)  # Not resolved: a virtual environment's Python is a link.
    raise argparse.ArgumentTypeError(f'there is no program "{name}"')


def main(arguments: Sequence[str] = (), device: str = "cuda") -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--engine", choices=("vllm", "transformers"), default="vllm")
    parser.add_argument(
        "--python",
        type=_program,
        default=sys.executable,
        help="the tasks' Python; if it has torch, its packages are used",
    )
    options = parser.parse_args(arguments)
    card = Card(os.environ.get("CUDA_VISIBLE_DEVICES", "0").partition(",")[0].strip())
    try:
        card.require_usable()
    except Unmet as lack:
        sys.exit(f"Nothing was checked: {lack}.")
    with installation(card, options.python):
        results = Checks(card, device, options.engine).run()
    print(f"\nFor docs/gpu-check.md:\n\n{report(card, options.engine, results)}")
    sys.exit(not all(result.passed for result in results))


if __name__ == "__main__":
    main(sys.argv[1:])
