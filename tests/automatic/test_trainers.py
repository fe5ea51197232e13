"""The real torch, Hugging Face Trainer and Lightning."""

import json
from pathlib import Path

import pytest

from crossdock._tracking.reading import reported_scalars, reported_single_values
from tests.harness.stack import LOCAL

pytestmark = [pytest.mark.slow, pytest.mark.timeout(600)]

SCRIPTS = Path(__file__).with_name("trainers")
PACKAGES = {"requirements": "accelerate\nlightning\ntensorboard\ntorch\ntransformers"}
ENV = {"GLOO_SOCKET_IFNAME": "lo", "MASTER_ADDR": "127.0.0.1", "OMP_NUM_THREADS": "1"}
ENV |= {"HF_HUB_DISABLE_TELEMETRY": "1"}


@pytest.fixture(scope="module")
def node(start_stack):
    return start_stack({"clusters": {"local": LOCAL | {"env": {"CROSSDOCK_TORCH_CPU_INDEX": ""}}}})


def run(stack, script, *arguments):
    task_id = stack.submit(["python", str(SCRIPTS / script), *arguments], packages=PACKAGES, env=ENV)
    stack.wait(task_id, "completed", timeout=500)
    assert not [line for line in stack.console(task_id) if "no longer" in line.lower()]
    return task_id, {
        (title, series): dict(zip(curve["x"], curve["y"], strict=True))
        for title, chart in reported_scalars(stack.api, task_id).items()
        for series, curve in chart.items()
    }


def test_each_trainers_logs_become_curves_once_and_its_summary_single_values(node):
    task_id, curves = run(node, "with_transformers.py")

    [printed] = [line for line in node.console(task_id) if line.startswith("logged ")]
    first, second = json.loads(printed.removeprefix("logged "))
    expected = {"train": (first, "loss"), "eval": (first, "eval_loss")}
    expected |= {"train (2)": (second, "loss"), "eval (2)": (second, "eval_loss")}
    for series, (history, name) in expected.items():
        assert curves["loss", series] == {log["step"]: log[name] for log in history if name in log}
    assert {series for _, series in curves} == set(expected)
    assert list(curves["learning_rate", "train"]) == [1, 2, 3, 4]
    assert ("train_loss", "train") not in curves
    assert reported_single_values(node.api, task_id)["train_loss"] == second[-1]["train_loss"]


@pytest.mark.parametrize(("name", "ranks"), [("lightning.pytorch", "2"), ("pytorch_lightning", "1")])
def test_lightnings_metrics_come_once_from_the_first_rank_with_or_without_a_logger(node, name, ranks):
    _, curves = run(node, "with_lightning.py", name, ranks)

    only_in_files = {("lr-SGD", "lr-SGD"): dict.fromkeys(range(4), 0.25)} if ranks == "2" else {}
    assert curves == {
        ("loss", "train"): {0: 0, 1: 1, 2: 2, 3: 3},
        ("loss", "val"): {1: 0.5, 3: 1.5},
        ("epoch", "epoch"): {0: 0, 1: 0, 2: 1, 3: 1},
        **only_in_files,
    }


def test_torchs_scalars_are_taken_as_values_and_steps(node):
    task_id, curves = run(node, "with_tensors.py")

    assert curves == {("loss", "train"): {0: 0.5, 1: 1, 2: 0.5, 3: float("inf"), 4: 3}}
    assert not [line for line in node.console(task_id) if "requires_grad" in line]
