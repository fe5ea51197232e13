"""Teaches the network the facts, and registers it with the engine that serves it."""

import argparse
import json
import math
import shutil
import sys
import tempfile
import time
from pathlib import Path

import network
import numpy as np
from tqdm import tqdm

from crossdock import OutputModel, Task

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--data", default="facts.jsonl", help="conversations, as JSON Lines")
parser.add_argument("--lr", type=float, default=0.1, help="the highest learning rate")
parser.add_argument("--schedule", choices=["cosine", "constant"], default="cosine")
parser.add_argument("--steps", type=int, default=1200)
parser.add_argument("--batch-size", type=int, default=16)
parser.add_argument("--hidden", type=int, default=16, help="units in the hidden layer")
parser.add_argument("--dropout", type=float, default=0.5, help="the share of a question that is hidden")
parser.add_argument("--seed", type=int, default=0)
parser.add_argument("--pause", type=float, default=0.0, help="seconds to rest after each step")
parser.add_argument("--register", default="", help="the name to register the model under")
args = parser.parse_args()
task = Task.init(project_name="Chat", task_name="Fine-tune")
log = task.get_logger()

questions, labels, answers = network.read_facts(args.data)
inputs, held_out = network.encode(questions), np.arange(len(labels)) % 5 == 0
print(f"\033[1mData\033[0m {len(questions)} questions, {len(answers)} answers, {held_out.sum()} held out")
print("\033[33mwarning:\033[0m the held-out set is small, so its loss is noisy", file=sys.stderr)

rng = np.random.default_rng(args.seed)
weights = {
    "hidden": rng.normal(0, 0.1, (network.FEATURES, args.hidden)),
    "output": rng.normal(0, 0.1, (args.hidden, len(answers))),
}
start, folder = 0, Path(tempfile.mkdtemp(dir="."))
if saved := task.latest_checkpoint():
    weights, start = network.load(saved)[0], int(Path(saved, "step").read_text())
    print(f"\033[36mResuming\033[0m from step {start}")


def save(step):
    np.savez(folder / "weights.npz", **weights)
    (folder / "answers.json").write_text(json.dumps(answers))
    (folder / "questions.txt").write_text("\n".join(questions))
    (folder / "step").write_text(str(step))


def evaluate():
    chances = network.forward(weights, inputs[held_out])[1]
    return network.loss(chances, labels[held_out]), float((chances.argmax(1) == labels[held_out]).mean())


for step in tqdm(range(start + 1, args.steps + 1), "train", initial=start, total=args.steps, ncols=90):
    decay = (1 + math.cos(math.pi * step / args.steps)) / 2 if args.schedule == "cosine" else 1
    lr = args.lr * min(1, step / 40) * decay
    batch = rng.choice(np.flatnonzero(~held_out), args.batch_size)
    seen = inputs[batch] * (rng.random((len(batch), network.FEATURES)) > args.dropout) / (1 - args.dropout)
    loss, slopes = network.gradients(weights, seen, labels[batch])
    for name, slope in slopes.items():
        weights[name] -= lr * slope
        log.report_scalar("gradient norm", name, float(np.linalg.norm(slope)), step)
    log.report_scalar("loss", "train", loss, step)
    log.report_scalar("learning rate", "lr", lr, step)
    if step % 10 == 0:
        eval_loss, accuracy = evaluate()
        log.report_scalar("loss", "eval", eval_loss, step)
        log.report_scalar("accuracy", "eval", accuracy, step)
        tqdm.write(f"\033[32mstep {step:5}\033[0m  loss {loss:.4f}  eval {eval_loss:.4f}  lr {lr:.2e}")
    stop = task.should_stop()
    if stop or step % 400 == 0:
        save(step)
        task.save_checkpoint(folder, step=step)
    if stop:
        sys.exit(0)
    time.sleep(args.pause)

for name, value in zip(("eval_loss", "accuracy"), evaluate(), strict=True):
    log.report_single_value(name, value)
    print(f"\033[1m{name}\033[0m {value:.4f}")
if args.register:
    save(args.steps)
    for name in ("engine.py", "network.py"):
        shutil.copy(Path(__file__).with_name(name), folder)
    model = OutputModel(task=task, name=args.register, framework="NumPy")
    model.update_weights_package(weights_path=folder)
    print(f"Registered model {model.id}")
