"""Stands in for training: its weight is the sum of its steps, so a step that is lost or repeated shows."""

import argparse
import json
import os
import signal
import time
from pathlib import Path

from crossdock import OutputModel, Task
from crossdock.errors import CrossdockError

parser = argparse.ArgumentParser()
parser.add_argument("--steps", type=int, default=30)
parser.add_argument("--interval", type=int, default=10)
parser.add_argument("--pace", type=float, default=0, help="seconds a step")
parser.add_argument("--hold", type=int, help="the step after which the first attempt waits for its fate")
parser.add_argument("--heed", action="store_true", help="save when warned")
parser.add_argument("--linger", action="store_true", help="try to commit once told to stop")
parser.add_argument("--bulky", action="store_true", help="begin a long save before holding")
args = parser.parse_args()
task = Task.init()
signals = []


def write(state):
    Path("out").mkdir(exist_ok=True)
    Path("out/state.json").write_text(json.dumps(state))


def save(state):
    write(state)
    task.save_checkpoint("out", step=state["step"])


def register(name):
    OutputModel(task=task, name=name).update_weights_package(weights_path="out", auto_delete_file=False)


def warned():
    return bool(signals) or (args.heed and task.should_stop())


def hold(state):
    task.flush(wait_for_uploads=True)
    if args.bulky:
        for number in range(5000):
            Path(f"out/shard-{number}").write_bytes(os.urandom(64))
        save(state)
    print("holding", flush=True)
    while not warned():
        time.sleep(0.05)


def linger():
    save({"step": 999, "weight": -1})
    task.flush(wait_for_uploads=True)
    try:
        register("stale")
    except CrossdockError as error:
        print("no model:", error, flush=True)


def train():
    folder = task.latest_checkpoint()
    state = json.loads(Path(folder, "state.json").read_text()) if folder else {"step": 0, "weight": 0}
    for step in range(state["step"] + 1, args.steps + 1):
        time.sleep(args.pace)
        state = {"step": step, "weight": state["weight"] + step}
        task.get_logger().report_scalar("weight", "train", state["weight"], step)
        stopping = warned()
        if step == args.hold and not folder:
            hold(state)
            stopping = True
        if signals:
            return linger()
        if stopping or step % args.interval == 0:
            save(state)
        if stopping:
            return None
    write(state)
    register("trained")
    return task.mark_finished()


if args.linger:
    signal.signal(signal.SIGTERM, lambda number, _: signals.append(number))
train()
