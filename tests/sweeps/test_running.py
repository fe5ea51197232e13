"""Sweeps on a real installation."""

import json
import re
import shutil
import sys
from datetime import datetime

import pytest

from crossdock import Range, Sweep, Task
from crossdock._api import default_api, new_id
from crossdock.errors import Invalid, NotFound, UnexpectedStatus
from tests.harness.runs import base_task, declared, script_task
from tests.harness.serving import acting_on
from tests.harness.waiting import wait_until

TRAINING = """
import argparse, time
from crossdock import Task
parser = argparse.ArgumentParser()
parser.add_argument("--level", type=float, default=0)
parser.add_argument("--size", type=int, default=0)
parser.add_argument("--hang-above", type=float, default=100)
args = parser.parse_args()
log = Task.init().get_logger()
assert args.size != 13, "unlucky"
for step in range(1, 11):
    log.report_scalar("loss", "eval", args.level + args.size + 1 / step, step)
    if step == 5 and args.level > args.hang_above:
        time.sleep(600)
"""


def most_at_once(trials):
    """By their tasks' own records."""
    tasks = [Task.get_task(each["task_id"]).export_task() for each in trials]
    spans = [[datetime.fromisoformat(task[end]) for end in ("enqueued_at", "ended_at")] for task in tasks]
    return max(sum(start <= moment < end for start, end in spans) for moment, _ in spans)


def test_a_grid_runs_within_its_cap_and_gives_the_best_trial_and_a_table(signed_in, tmp_path):
    options = [
        "--vary",
        "Args/level=1..2",
        "--vary",
        "Args/size=10,13,0",
        "--objective",
        "loss",
        "--watch",
        "los/eval",
        "--method",
        "GRID",
    ]
    done = signed_in.cli(
        "sweep", "create", script_task(tmp_path, TRAINING), *options, "-q", "local", "--wait", "--json"
    )
    sweep = Sweep.get(json.loads(done.stdout)["id"])

    outcomes = [(each["status"], each["value"]) for each in sweep.trials]
    assert outcomes == [*(("completed", value + 0.1) for value in (1, 2, 11, 12)), *[("failed", None)] * 2]
    assert sweep.best_task().get_parameters(cast=True) == {
        "Args/level": 1,
        "Args/size": 0,
        "Args/hang_above": 100,
    }
    assert most_at_once(sweep.trials) == 2
    assert sweep.table().splitlines()[1].split()[1:6] == ["completed", "1.1", "1", "0", "local"]
    shown = signed_in.cli("sweep", "show", sweep.id[:8]).stdout
    assert re.search(r"best +trial \d, task \w+: Args/level=1, Args/size=0", shown)
    assert 'no series "los/eval" to stop early by; did you mean "loss/eval"?' in shown
    assert "4 completed, 2 failed" in signed_in.cli("sweep", "list").stdout

    outsider = signed_in.api_for("blue", "eve", "admin")
    assert sweep.id not in [each["id"] for each in outsider.pages("/sweeps")]
    for method, path in [("GET", ""), ("DELETE", ""), ("POST", "/abort"), ("POST", "/waiters")]:
        with pytest.raises(NotFound):
            outsider.request(
                method, f"/sweeps/{sweep.id}{path}", data=b"{}", headers={"Content-Type": "application/json"}
            )


def test_poor_trials_are_stopped_from_their_live_metrics(signed_in, tmp_path):
    """The poor ones would run for ten minutes."""
    space, fixed = {"Args/level": [1, 2, 3, 50, 60]}, {"Args/hang_above": 10}
    sweep = Sweep(
        script_task(tmp_path, TRAINING), space, "loss/eval", method="grid", parallel=5, parameters=fixed
    )
    assert sweep.start("local").wait(60)

    assert [each["status"] for each in sweep.trials[-2:]] == ["stopped", "stopped"]
    assert [each["value"] for each in sweep.trials[-2:]] == [50.2, 60.2]
    assert "its best loss/eval by step 5 was 60.2" in sweep.trials[-1]["reason"]
    assert Task.get_task(sweep.trials[-1]["task_id"]).status == "aborted"
    assert sweep.best["parameters"] == {"Args/level": 1}


def test_a_sweep_whose_first_trials_all_fail_gives_up_and_names_the_cause(signed_in):
    base = base_task(
        "from crossdock import Task; Task.init().get_logger().report_single_value('eval_loss', 1)"
    )
    sweep = Sweep(base, {"Args/lr": Range(0.1, 1.0)}, "eval-loss", max_trials=100, parallel=3).start("local")
    with pytest.raises(UnexpectedStatus, match='reported no "eval-loss"; did you mean "eval_loss"'):
        sweep.wait(60)
    assert 5 <= len(sweep.trials) <= 7


def test_an_abort_stops_its_trials(signed_in):
    sweep = Sweep(base_task("import time; time.sleep(600)"), {"Args/a": range(9)}, "loss").start("local")
    wait_until(lambda: [each["status"] for each in sweep.trials] == ["running"] * 2)
    signed_in.cli("sweep", "abort", sweep.id)
    assert sweep.status == "aborted"
    assert [Task.get_task(each["task_id"]).status for each in sweep.trials] == ["aborted"] * 2
    signed_in.cli("sweep", "delete", sweep.id)
    with pytest.raises(NotFound):
        sweep.reload()


def test_what_cannot_work_is_refused_before_any_trial_runs(signed_in):
    base, project = base_task(parameters=declared(lr="float", size="int")), new_id()
    refused = {
        'no parameter "Args/lrr"; did you mean "Args/lr"?': {"space": {"Args/lrr": [1]}},
        '"big" is not a whole number': {"space": {"Args/size": [1, "big"]}},
        "must be whole too": {"space": {"Args/size": Range(0.5, 2)}},
        "a grid needs a list of values": {"space": {"Args/lr": Range(0, 1)}, "method": "grid"},
        "the grid has 10,000 points": {"space": {"Args/size": Range(1, 10_000)}, "method": "grid"},
        "must be below high": {"space": {"Args/lr": Range(2, 1)}},
        "lies above 0": {"space": {"Args/lr": Range(0, 1, log=True)}},
        "neither a list of values nor a Range": {"space": {"Args/lr": (0.1, 1)}},
        "Args/lr is given twice": {"parameters": {"lr": 1}},
        '"x" is not a whole number': {"parameters": {"Args/size": "x"}},
        "'grid', 'random' or 'bayes'": {"method": "tpe"},
        'queue "locl" does not exist': {"queues": ["local", "locl"]},
    }
    for message, changes in refused.items():
        options = {
            "space": {"Args/lr": [1]},
            "objective": "loss",
            "project": project,
            "queues": "local",
        } | changes
        queues = options.pop("queues")
        with pytest.raises(Invalid, match=re.escape(message)):
            Sweep(base, **options).start(queues)
    assert not list(default_api().pages("/sweeps", {"project": project}))


@pytest.mark.slow
def test_trials_keep_to_the_teams_limit_leave_a_full_queue_and_outlast_a_restart(start_stack, tmp_path):
    host = {"kind": "host", "python": sys.executable}
    own = start_stack(
        {
            "clusters": {
                name: host | {"capacity": {"cpu": size}} for name, size in (("full", 1), ("a", 1), ("b", 8))
            },
            "queues": {name: {"targets": [{"cluster": name}]} for name in ("full", "a", "b")},
            "teams": {"lab": {"queues": ["full", "a", "b"], "limit": {"cpu": 3}}},
        }
    )
    api = own.api_for("lab")
    own.wait(own.submit("import time; time.sleep(600)", "full", api), "running", api=api)
    own.env["CROSSDOCK_TOKEN"] = api.credentials.token
    with acting_on(own):
        space = {"Args/level": Range(0.0, 9.0)}
        sweep = Sweep(
            script_task(tmp_path, TRAINING), space, "loss", max_trials=10, parallel=6, early_stop=False
        )
        sweep.start(["full", "a", "b"])
        wait_until(lambda: sweep.reload()["counts"].get("completed", 0) >= 3)
        own.stop()
        own.start()
        assert sweep.wait(120)

        assert [each["status"] for each in sweep.trials] == ["completed"] * 10
        assert {each["queue"] for each in sweep.trials} == {"a", "b"}
        attempts = [Task.get_task(each["task_id"]).export_task()["attempts"] for each in sweep.trials]
    spans = [(each["created_at"], each["released_at"] or "9") for [each] in attempts]
    assert max(sum(start <= moment < end for start, end in spans) for moment, _ in spans) == 2


@pytest.mark.slow
@pytest.mark.timeout(600)
def test_the_example_finds_a_good_learning_rate_and_stops_poor_trials(stack, tmp_path, pytestconfig):
    folder = shutil.copytree(pytestconfig.rootpath / "examples" / "sweep", tmp_path / "sweep")
    rows = [line.split() for line in stack.python("sweep.py", cwd=folder).stdout.splitlines()[1:-1]]
    assert len(rows) == 12
    assert float(rows[0][2]) < 0.3
    assert "stopped" in [row[1] for row in rows]
