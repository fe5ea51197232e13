"""A network with one hidden layer, which picks the taught answer that fits a question."""

import json
import re
import zlib
from pathlib import Path

import numpy as np

FEATURES = 512


def read_facts(path):
    rows = [json.loads(line)["messages"] for line in Path(path).read_text().splitlines()]
    answers = sorted({row[-1]["content"] for row in rows})
    labels = np.array([answers.index(row[-1]["content"]) for row in rows])
    return [row[-2]["content"] for row in rows], labels, answers


def words(text):
    return re.findall(r"\w+", text.lower())


def encode(questions):
    """Counts of letter triples, hashed."""
    counts = np.zeros((len(questions), FEATURES))
    for row, question in zip(counts, questions, strict=True):
        text = " ".join(["", *words(question), ""])
        for start in range(len(text) - 2):
            row[zlib.crc32(text[start : start + 3].encode()) % FEATURES] += 0.2
    return counts


def forward(weights, inputs):
    hidden = np.tanh(inputs @ weights["hidden"])
    scores = hidden @ weights["output"]
    chances = np.exp(scores - scores.max(axis=1, keepdims=True))
    return hidden, chances / chances.sum(axis=1, keepdims=True)


def loss(chances, labels):
    return float(-np.log(chances[np.arange(len(labels)), labels] + 1e-12).mean())


def gradients(weights, inputs, labels):
    hidden, chances = forward(weights, inputs)
    error = (chances - np.eye(chances.shape[1])[labels]) / len(labels)
    inner = error @ weights["output"].T * (1 - hidden**2)
    return loss(chances, labels), {"hidden": inputs.T @ inner, "output": hidden.T @ error}


def load(folder):
    return dict(np.load(Path(folder, "weights.npz"))), json.loads(Path(folder, "answers.json").read_text())
