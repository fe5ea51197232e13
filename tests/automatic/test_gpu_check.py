"""`make gpu-check` with no GPU. The card here is the stand-in for NVIDIA's library, whose figures never move."""

import os
import re
import subprocess
import sys

import pytest

from deploy.lab import gpu_check


def test_with_no_card_it_says_so_and_fails(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    with pytest.raises(SystemExit, match=r"Nothing was checked: .*(no working NVIDIA driver|shows no card)"):
        gpu_check.main()


def test_a_python_that_is_not_there_is_refused(capsys, tmp_path):
    with pytest.raises(SystemExit):
        gpu_check.main(["--python", str(tmp_path / "python")])
    assert f'there is no program "{tmp_path}/python"' in capsys.readouterr().err


@pytest.mark.slow
def test_a_card_that_is_in_use_is_refused(nvml_library, pytestconfig):
    done = check(nvml_library, pytestconfig, "gpu_check.main()")
    assert done.returncode == 1
    assert "Nothing was checked: 8.0 of the card's 80.0 GiB are in use" in done.stdout


@pytest.mark.slow
@pytest.mark.timeout(1800)
def test_on_a_cpu_every_step_runs_and_no_check_passes(nvml_library, pytestconfig, nats_on_path):
    rehearsal = "gpu_check._MOST_IN_USE = 1; gpu_check.main(['--engine=transformers'], device='cpu')"
    done = check(nvml_library, pytestconfig, rehearsal)

    assert done.returncode == 1
    assert re.findall(r"^\| .* \| \*\*failed\*\* \| (.*) \|$", done.stdout, re.MULTILINE) == [
        "it learnt its facts, but took 0.0 GiB of the card, so it ran on the CPU",
        "the samples show only 10% busy and 0.0 GiB taken, by a task that multiplies matrices and holds 1 GiB",
        "a task that asked for 64 TiB ended failed, with the cause exit_code",
        "each replica answered, but they took 0.0 and 0.0 of the card's 80 GiB, and not 0.25 GiB to half of it each",
    ], done.stdout[-6000:]


def check(library, config, call):
    return subprocess.run(
        [sys.executable, "-c", f"from deploy.lab import gpu_check; {call}"],
        cwd=config.rootpath,
        env=os.environ
        | {
            "LD_LIBRARY_PATH": str(library.parent),
            "CUDA_VISIBLE_DEVICES": "0",
            "CROSSDOCK_TORCH_CPU_INDEX": "",
            "OMP_NUM_THREADS": "1",
        },
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
