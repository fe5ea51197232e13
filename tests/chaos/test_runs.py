"""`make chaos`, in small."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from deploy.lab import s3
from deploy.lab.chaos import plan, plants, report, rules, trial
from deploy.lab.chaos.plan import Fault, Kind

pytestmark = [
    pytest.mark.skipif(bool(s3.unavailable()), reason=s3.unavailable() or ""),
    pytest.mark.timeout(900),
]

SHORT = [
    Fault(kind=Kind.JETSTREAM, target="nats", seconds=1),
    Fault(kind=Kind.KILL, target="scheduler", seconds=1),
    Fault(kind=Kind.POSTGRES_CRASH, target="postgres", seconds=1),
    Fault(kind=Kind.FREEZE, target="metrics-ingest", seconds=3),
    Fault(kind=Kind.KILL, target="gateway", seconds=1),
]


def chaos(*options):
    command = [sys.executable, "-m", "deploy.lab.chaos", *options]
    done = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    return done.returncode, done.stdout + done.stderr


def test_a_short_run_on_a_host_loses_nothing_and_output_that_is_then_deleted_is_missed(tmp_path):
    with trial.prepared(plan.make(1, 20, ["host"], SHORT), tmp_path / "home", print) as run:
        run.work()
        evidence = run.evidence()
        findings = rules.check(evidence)
        assert not any(findings.values()), report.text(evidence, findings)

        plants.lose_some_output(run.installation)
        broken = {rules.RULES[title] for title, found in rules.check(run.evidence()).items() if found}
    assert broken == {rules.lines_once, rules.scalars_once, rules.models_once}


@pytest.mark.slow
def test_planted_faults_fail_the_run(tmp_path):
    status, printed = chaos("--tasks=20", "--plant", f"--folder={tmp_path}")
    assert status == 1, printed
    for found in (
        "ran 2 times under",
        r"held \d+ of \d, by the jobs' notes",
        "FAIL Every line is there once",
    ):
        assert re.search(found, printed), printed


@pytest.mark.slow
def test_a_run_on_all_three_clusters_with_every_kind_of_fault_loses_nothing(tmp_path, slurm_lab, k8s_lab):
    status, printed = chaos("--tasks=60", f"--folder={tmp_path}")
    assert status == 0, printed
