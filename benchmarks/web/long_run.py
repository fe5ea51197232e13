"""A run with ten long curves and a long console, sent through the API."""

import random
import time

from benchmarks.web.history import PROJECTS, Reporter, stated
from crossdock._api import Api
from crossdock._tracking.records import MACHINE, Lines, Scalars

CURVES = [
    (title, series) for title in ("loss", "accuracy", "norm", "entropy", "kl") for series in ("train", "eval")
]
RARE_LINE = "RuntimeWarning: overflow encountered in exp"
"""Printed once, near the end."""
LAST_LINE = "Training has finished"

_POINTS_AT_ONCE = 8000
_LINES_AT_ONCE = 1000


def fill(api: Api, name: str, points: int, lines: int) -> str:
    chance, began = random.Random(name), int(time.time() * 1000) - points
    run = Reporter(api, stated(chance, name) | {"project": PROJECTS[0]})
    for first in range(0, points, _POINTS_AT_ONCE):
        steps = range(first, min(points, first + _POINTS_AT_ONCE))
        times = range(began + steps.start, began + steps.stop)
        run.send(
            Scalars(
                *curve, steps, [1 / (0.3 + 9 * step / points) + chance.random() / 5 for step in steps], times
            )
            for curve in CURVES
        )
    seconds = range(began // 1000 - 3600, began // 1000, 10)
    used = [4 * chance.random() for _ in seconds]
    run.send(
        [Scalars(f"{MACHINE}machine", "node0/cpu_cores", seconds, used, [1000 * each for each in seconds])]
    )
    for first in range(0, lines, 10 * _LINES_AT_ONCE):
        starts = range(first, min(lines, first + 10 * _LINES_AT_ONCE), _LINES_AT_ONCE)
        parts = (range(start, min(lines, start + _LINES_AT_ONCE)) for start in starts)
        run.send(
            Lines("stdout", "\n".join(_line(chance, at, lines) for at in part), "\n", began) for part in parts
        )
    run.end()
    return run.task_id


def _line(chance: random.Random, number: int, lines: int) -> str:
    if number == lines - 1:
        return LAST_LINE
    if number == lines * 9 // 10:
        return RARE_LINE
    figures = f"loss {chance.uniform(0.1, 3):.4f} | lr {chance.uniform(1e-5, 1e-3):.2e} | norm {chance.random():.3f}"
    return f"epoch {number // 5000} | step {number} | {figures} | {chance.randrange(9000, 12_000)} tokens/s"
