"""A small network learns to tell two spirals apart. It needs only the standard library."""

import argparse
import math
import random

from crossdock import Task

HIDDEN = 32


def spirals(count, rng):
    rows = []
    for number in range(count):
        label, turn = number % 2, rng.uniform(0.1, 1)
        angle = turn * 2.5 * math.pi + label * math.pi
        rows.append(
            (
                3 * turn * math.cos(angle) + rng.gauss(0, 0.1),
                3 * turn * math.sin(angle) + rng.gauss(0, 0.1),
                label,
            )
        )
    return rows


def forward(units, x, y):
    """Each unit is its weights for x and y, its bias, and its weight in the answer."""
    hidden = [math.tanh(a * x + b * y + bias) for a, b, bias, _ in units]
    score = sum(value * unit[3] for value, unit in zip(hidden, units))
    return hidden, (1 + math.tanh(score / 2)) / 2


def loss(units, rows):
    chances = [abs(1 - label - forward(units, x, y)[1]) for x, y, label in rows]
    return -sum(math.log(max(chance, 1e-12)) for chance in chances) / len(rows)


def learn(units, batch, lr):
    slopes = [[0.0] * 4 for _ in units]
    for x, y, label in batch:
        hidden, answer = forward(units, x, y)
        for slope, unit, value in zip(slopes, units, hidden):
            inner = (answer - label) * unit[3] * (1 - value * value)
            for place, change in enumerate((inner * x, inner * y, inner, (answer - label) * value)):
                slope[place] += change
    for unit, slope in zip(units, slopes):
        unit[:] = [weight - lr * change / len(batch) for weight, change in zip(unit, slope)]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--lr", type=float, default=0.01)
    parser.add_argument("--batch-size", type=int, default=32)
    parser.add_argument("--epochs", type=int, default=150)
    args = parser.parse_args()
    log = Task.init(project_name="Spirals", task_name="Train").get_logger()

    rng = random.Random(0)
    train, held_out = spirals(2000, rng), spirals(500, rng)
    units = [[rng.gauss(0, 1), rng.gauss(0, 1), rng.gauss(0, 1), 0.0] for _ in range(HIDDEN)]
    for epoch in range(1, args.epochs + 1):
        rng.shuffle(train)
        for start in range(0, len(train), args.batch_size):
            learn(units, train[start : start + args.batch_size], args.lr)
        # By epoch, since trials are compared at the same iteration, and a step's size differs between them.
        log.report_scalar(title="loss", series="eval", value=loss(units, held_out), iteration=epoch)


if __name__ == "__main__":
    main()
