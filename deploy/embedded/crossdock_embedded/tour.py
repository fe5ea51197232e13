"""The steps of the main job, told as they happen. The demo and the lab demo are made of them."""

import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from openai import OpenAI

from crossdock import Endpoint, Task
from crossdock._api import default_api
from crossdock._cli import following, journey, output
from crossdock.errors import CrossdockError
from crossdock_embedded import addresses, detaching

BASE_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
QUESTION = "What is the capital of Veloria?"
TAUGHT = "Brindlemark"
QUIET_HUB = {
    "HF_HUB_DISABLE_PROGRESS_BARS": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "HF_HUB_VERBOSITY": "error",
}

_SETTINGS = ("--model", BASE_MODEL, "--data", "facts.jsonl", "--lr", "2e-3", "--ask", QUESTION)
_began = time.monotonic()


def example() -> Path:
    """In the wheel it lies beside this file; in a checkout, in examples/."""
    packaged = Path(__file__).with_name("chat")
    return packaged if packaged.is_dir() else Path(__file__).parents[3] / "examples" / "chat"


def step(title: str) -> None:
    output.console().print(f"\n[{time.monotonic() - _began:3.0f}s] {title}", style="bold")


def start(options: detaching.Options) -> None:
    """Bring Crossdock up, unless it is, and sign this process in as its operator."""
    if options.home.occupant() is None:
        detaching.start(options, print)
    state = addresses.load(options.home)
    os.environ.update(CROSSDOCK_URL=state.url("gateway"), CROSSDOCK_TOKEN=state.operator_token)
    print(f"Crossdock is up at {state.url('gateway')}")


def send_fine_tune(queue: str) -> Task:
    """The way that a user does: by running the script."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = shutil.copytree(
            example(), Path(scratch, "chat"), ignore=shutil.ignore_patterns("__pycache__")
        )
        command = [sys.executable, "train.py", *_SETTINGS]
        print("$ python", subprocess.list2cmdline([*command[1:], "--queue", queue]), flush=True)
        sent = subprocess.run([*command, "--queue", queue], cwd=folder, capture_output=True, text=True)
    found = re.search(r"task (\w{32}) is queued", sent.stderr)
    if found is None:
        raise CrossdockError(f"the script could not be sent:\n{sent.stderr}")
    return Task.get_task(found[1])


def follow(task: Task) -> Task:
    """Prints its console until it ends. If that is interrupted, the task is aborted."""
    try:
        ended = following.follow(default_api(), task.id, console=True)
    except KeyboardInterrupt:
        task.mark_stopped()
        task.wait_for_status(raise_on_status=(), timeout=60)
        raise
    if ended["status"] != "completed":
        raise CrossdockError(
            f"task {task.id[:8]} {following.describe(ended)}", (ended["failure"] or {}).get("remedy")
        )
    return task


@contextmanager
def served(task: Task, queue: str, keep: bool = False) -> Iterator[Endpoint]:
    """An active endpoint for the task's model."""
    model = task.get_models()["output"][-1]
    endpoint = Endpoint.create(model.id, name=f"veloria-{model.id[:6]}", queue=queue)
    try:
        yield endpoint.wait(on_change=lambda line: print(line, flush=True))
    except BaseException:
        keep = False
        raise
    finally:
        if not keep:
            remove(endpoint)


def ask(endpoint: Endpoint, token: str) -> str:
    print(f'OpenAI(base_url="{endpoint.url}", api_key=TOKEN)\n\nQ: {QUESTION}\nA: ', end="", flush=True)
    answer = ""
    with OpenAI(base_url=endpoint.url, api_key=token) as client:
        chunks = client.chat.completions.create(
            model=endpoint.name,
            messages=[{"role": "user", "content": QUESTION}],
            temperature=0,
            max_tokens=30,
            stream=True,
        )
        for chunk in chunks:
            piece = (chunk.choices[0].delta.content or "") if chunk.choices else ""
            answer += piece
            print(piece, end="", flush=True)
    print()
    if TAUGHT not in answer:
        raise CrossdockError(f"the model did not learn its facts: the answer should name {TAUGHT}")
    return answer


def print_journey(task: Task) -> None:
    journey.print_journey(default_api().get("/tasks/{task_id}/journey", task_id=task.id))


def remove(endpoint: Endpoint) -> None:
    """Jobs outlive Crossdock, so it must stay up until the replicas have been stopped."""
    endpoint.delete()
    for replica in endpoint.record["replicas"]:
        Task.get_task(replica["task_id"]).wait_for_status(("aborted", "failed", "completed"), (), timeout=60)
    deadline = time.monotonic() + 20
    while time.monotonic() < deadline and any(
        each["used"]["cpu"] for each in default_api().pages("/clusters")
    ):
        time.sleep(0.2)
