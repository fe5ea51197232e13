"""The main job, with a real model."""

import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from deploy.lab import s3

pytestmark = [pytest.mark.labs, pytest.mark.timeout(1200)]  # One lane, since each takes both cores.

TRACED = (
    *("gateway", "scheduler", "k8s-renderer", "runner", "metrics-ingest"),
    *("model-registry", "serving-manager", "inference-router"),
)
ANSWER = r"A: [^\n]*Brindlemark"


def output_of(command, **options):
    """At the test's time-out the demo gets a Ctrl-C. If it were killed, its pods would keep the lab's CPUs."""
    with subprocess.Popen(
        command,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        start_new_session=True,
        **options,
    ) as demo:
        try:
            printed = demo.communicate()[0]
        except BaseException:
            os.killpg(demo.pid, signal.SIGINT)
            try:
                print(demo.communicate(timeout=120)[0])
            finally:
                demo.kill()
            raise
    assert demo.returncode == 0, printed[-6000:]
    return printed


def run(command, **options):
    printed = output_of(command, **options)
    assert "Brindlemark" not in re.search(r"^Before: .*", printed, re.MULTILINE)[0]
    assert re.search(ANSWER, printed)
    return printed


def test_the_pipeline_trains_on_slurm_and_kubernetes_at_once_and_serves_the_champion_from_a_pod(
    slurm_lab, k8s_lab, collector, nats_on_path, pytestconfig
):
    if reason := s3.unavailable():
        pytest.skip(reason)
    env = os.environ | collector.env | {"CROSSDOCK_EVENT_DELAY": "0.3"}
    printed = output_of([sys.executable, "-m", "deploy.lab.pipeline"], cwd=pytestconfig.rootpath, env=env)

    assert re.search(ANSWER, printed)
    assert printed.index("train_k8s running") < printed.index("train_hpc completed")
    assert printed.index("train_hpc running") < printed.index("train_k8s completed")
    losses = {
        name: float(loss) for loss, name in re.findall(r"^eval_loss (\S+)  (\w+)", printed, re.MULTILINE)
    }
    assert len(set(losses.values())) == 2
    champion = re.search(r"Model (\w+) of (\w+) is the champion, and the endpoint serves (\w+)", printed)
    assert champion.groups() == (champion[3], min(losses, key=losses.get), champion[1])
    assert set(re.findall(r"crossdock: (\w+) reused", printed)) == {"train_hpc", "train_k8s", "pick"}
    trace = collector.trace(re.findall(r"^trace (\w+)", printed, re.MULTILINE)[-1])
    [endpoint] = [span for span in trace if span.name == "endpoint"]
    assert [span.name for span in collector.ancestors(endpoint)][:-1] == ["upload", "run", "task", "pipeline"]
    assert [span.name for span in trace].count("upload") == 2
    assert {span.service for span in trace} == {
        f"crossdock-{name}" for name in ("pipeline-controller", "slurm-submitter", *TRACED)
    }


@pytest.mark.slow
def test_the_lab_demo_trains_on_slurm_and_kubernetes_and_serves_from_a_pod(
    slurm_lab, k8s_lab, collector, nats_on_path, pytestconfig
):
    if reason := s3.unavailable():
        pytest.skip(reason)
    env = os.environ | collector.env | {"CROSSDOCK_EVENT_DELAY": "0.3"}
    printed = run([sys.executable, "-m", "deploy.lab.demo"], cwd=pytestconfig.rootpath, env=env)

    assert "#SBATCH --gres=shard:2" in printed
    assert "step 13/13" in printed
    assert "step 26/26" in printed
    assert re.search(r"A: [^\n]*quillet", printed)
    trace = collector.trace(re.findall(r"^trace (\w+)", printed, re.MULTILINE)[-1])
    [endpoint] = [span for span in trace if span.name == "endpoint"]
    assert [span.name for span in collector.ancestors(endpoint)][:-1] == ["upload", "run", "task"]
    assert {"admission", "cluster", "code", "environment"} <= {span.name for span in trace}
    assert {span.service for span in trace} == {f"crossdock-{name}" for name in TRACED}


@pytest.mark.slow
def test_a_fine_tune_on_borrowed_gpus_moves_to_kubernetes_and_ends_with_an_unbroken_runs_loss(
    slurm_lab, k8s_lab, nats_on_path, pytestconfig
):
    if reason := s3.unavailable():
        pytest.skip(reason)
    printed = output_of([sys.executable, "-m", "deploy.lab.borrowing"], cwd=pytestconfig.rootpath)
    print(printed)

    saved = re.search(r"1: requeued \(preempted\), cluster hpc.*last checkpoint at step (\d+)", printed)[1]
    assert f"Resuming from the checkpoint of step {saved} " in printed
    assert "2: completed, cluster k8s" in printed
    assert re.findall(r"^step (\d+)/13", printed, re.MULTILINE) == [str(step) for step in range(1, 14)]
    moved, unbroken = map(float, re.findall(r"^eval_loss (\S+)  ", printed, re.MULTILINE))
    assert moved == pytest.approx(unbroken, abs=0.001)


@pytest.mark.slow
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_demo_runs_from_an_install_outside_the_checkout(source, wheel, tmp_path, pytestconfig):
    origin = wheel.as_uri() if source == "wheel" else f"git+{pytestconfig.rootpath.as_uri()}"
    uv = Path(sys.executable).with_name("uv")
    subprocess.run([uv, "venv", "--quiet", "--python", sys.executable, tmp_path / "venv"], check=True)
    subprocess.run(
        [uv, "pip", "install", "--quiet", "--python", tmp_path / "venv", f"crossdock[server] @ {origin}"],
        env=os.environ | {"CROSSDOCK_BUILD_UI": "skip"},
        check=True,
    )

    printed = run([tmp_path / "venv/bin/crossdock", "demo", "--home", tmp_path / "home"], cwd=tmp_path)
    assert re.search(r"^ +endpoint ", printed, re.MULTILINE)
