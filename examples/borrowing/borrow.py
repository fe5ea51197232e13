"""One team borrows another's idle GPUs, gives them back in the middle of a fine-tune, and loses no work.

Run it as an operator, with the setup.yaml beside it in force. Other options go to ../chat/train.py.
"""

import argparse
import json
import os
import shlex
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

from crossdock import Task

CHAT = Path(__file__).resolve().parent.parent / "chat"
SMALL = ["--model", "HuggingFaceTB/SmolLM2-135M-Instruct", "--data", "facts.jsonl", "--lr", "2e-3"]
CROSSDOCK = [sys.executable, "-m", "crossdock"]


class Member:
    """Someone at a terminal. With no team, the operator who runs this script."""

    def __init__(self, team=None, user=None):
        self.name, self.env = team or "operator", dict(os.environ)
        if team:
            token = Member().ask("token", "create", "--team", team, "--user", user, "--expires", "2h")
            self.env["CROSSDOCK_TOKEN"] = token["token"]

    def start(self, *words):
        print(f"\n{self.name}$ crossdock {shlex.join(words)}", flush=True)
        return subprocess.Popen([*CROSSDOCK, *words], env=self.env)

    def do(self, *words):
        if self.start(*words).wait():
            sys.exit(1)

    def ask(self, command, *words, cwd=None):
        words = ["--json", *words] if command == "run" else [*words, "--json"]
        done = subprocess.run([*CROSSDOCK, command, *words], env=self.env, cwd=cwd, stdout=subprocess.PIPE)
        return sys.exit(1) if done.returncode else json.loads(done.stdout)

    def send(self, exits, *words, cwd=None):
        """The task is aborted if this script ends before it."""
        print(f"\n{self.name}$ crossdock {shlex.join(words)}", flush=True)
        task_id = self.ask(*words, cwd=cwd)["id"][:8]
        exits.callback(self.ask, "task", "abort", task_id)
        return task_id


def losses(task):
    curve = task.get_reported_scalars().get("loss", {}).get("train", {"x": [], "y": []})
    return dict(zip(curve["x"], curve["y"]))


def borrow_and_give_back(exits, operator, research, product, settings, step):
    task_id = research.send(
        exits, "run", "--queue", "anywhere", "--", "python", "train.py", *settings, cwd=CHAT
    )
    task, console = Task.get_task(task_id), research.start("task", "logs", "--follow", task_id)
    while console.poll() is None and len(losses(task)) < step:
        time.sleep(0.5)
    if console.poll() is not None:
        research.do("task", "wait", task_id)
        sys.exit("It finished before it could be preempted. Give it more --epochs.")

    empty = exits.enter_context(tempfile.TemporaryDirectory())
    owners = product.send(exits, "run", "--queue", "hpc-only", "--", "sleep", "20", cwd=empty)
    console.wait()
    research.do("task", "wait", task_id)
    product.do("task", "wait", owners)
    research.do("task", "show", task_id)
    operator.do("usage", "--by", "team,cluster")
    return task


def compare(moved, unbroken, tolerance):
    path = [attempt["cluster"] for attempt in moved.export_task()["attempts"]]
    if len(set(path)) < 2 or len(unbroken.export_task()["attempts"]) > 1:
        sys.exit(f"The first run was to move and the second not, but the first ran on {', '.join(path)}.")
    one, other = losses(moved), losses(unbroken)
    if one.keys() != other.keys():
        sys.exit(f"The moved run has {len(one)} steps, and the unbroken one {len(other)}.")
    finals = [task.get_reported_single_values()["eval_loss"] for task in (moved, unbroken)]
    gaps = [abs(finals[0] - finals[1]), *(abs(one[step] - other[step]) for step in one)]

    print(f"\neval_loss {finals[0]:.6f}  moved from {' to '.join(path)}\neval_loss {finals[1]:.6f}  unbroken")
    print(f"Over that and the loss of all {len(one)} steps, they differ by at most {max(gaps):.2g}.")
    if not all(gap <= tolerance for gap in gaps):
        sys.exit(f"That is more than the tolerance of {tolerance:g}.")
    print(f"That is within the tolerance of {tolerance:g}.")


def main():
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--at-step", type=int, default=5, help="when the owners want their GPUs back")
    parser.add_argument("--tolerance", type=float, default=0.001, help="the most by which a loss may differ")
    args, settings = parser.parse_known_args()
    operator, research, product = Member(), Member("research", "ada"), Member("product", "bo")
    os.environ.update(research.env)  # For the SDK, which reads the curves.

    with ExitStack() as exits:
        moved = borrow_and_give_back(exits, operator, research, product, [*SMALL, *settings], args.at_step)
        clone = research.send(
            exits, "task", "clone", moved.id[:8], "--name", "Unbroken", "--queue", "anywhere"
        )
        research.do("task", "wait", clone)
        compare(moved, Task.get_task(clone), args.tolerance)


if __name__ == "__main__":
    main()
