"""`--checkpoint-dir`, `--output-model` and `--stop-signal`, for a script with no SDK lines."""

import json

import pytest

from tests.checkpoints.jobs import PRELUDE

RESUMES = """
if Path("out").exists():
    print("found", sorted((str(path), path.read_text()) for path in Path("out").rglob("*") if path.is_file()))
    sys.exit(0)
"""
SAVES_ON_SIGNAL = """
def save(*_):
    write("out/state", "saved")
    sys.exit(0)
signal.signal(signal.{}, save)
until("never")
"""
QUICK = {"checkpoint_dir": "out", "checkpoint_quiet": 0.2, "requeue": False}


def test_a_file_that_is_still_open_never_counts_however_long_it_is_quiet(start):
    source = """
write("out/step-10/weights", "whole")
log = open("out/train.log", "w")
until("second")
half = open("out/step-10/weights", "w")
print("ha", end="", file=half, flush=True)
time.sleep(1.5)
until("never")
"""
    job = start(RESUMES + source, **QUICK)
    job.says("Saved the checkpoint of step 10")
    job.open("second")
    job.says("at never")
    job.runner().children()[0].kill()

    assert "may be half-written" in job.says("The last changes to out are not saved")
    job.wait("failed")
    job.run_again()
    assert job.says("found") == "found [('out/step-10/weights', 'whole')]"


def test_a_save_counts_only_once_its_marker_is_written_last(start):
    source = """
write("out/weights", 1)
write("out/done", 1)
until("second")
write("out/weights", 2)
time.sleep(1)
sys.exit(1)
"""
    job = start(RESUMES + source, **QUICK, checkpoint_marker="done")
    job.says("Saved the checkpoint of step 1")
    job.open("second")
    job.wait("failed")
    assert "done was not written last" in job.says("are not saved")

    job.run_again()
    assert job.says("found") == "found [('out/done', '1'), ('out/weights', '1')]"


@pytest.mark.parametrize(
    ("stop_signal", "wrapper"), [(None, []), ("SIGUSR1", ["sh", "-c", '"$@"; echo exported', "sh"])]
)
def test_a_command_saves_on_its_signal_and_is_not_taken_as_completed(start, stop_signal, wrapper):
    source = SAVES_ON_SIGNAL.format(stop_signal or "SIGTERM")
    job = start(source, wrapper=wrapper, **QUICK, stop_signal=stop_signal, output_model="out")
    job.says("at never")
    job.evict()

    assert job.wait("failed")["models"]["output"] == []
    assert job.steps() == [1]
    assert "exported" not in job.console()


@pytest.mark.slow
def test_a_command_that_cannot_resume_gets_all_of_its_time(start):
    job = start("time.sleep(600)", time_limit="2s")
    assert job.wait("failed")["failure"]["cause"] == "time_limit"
    assert not any("to save and exit" in line for line in job.console())


def test_run_registers_the_model_that_the_command_wrote_and_no_stale_one(stack, tmp_path):
    (tmp_path / "train.py").write_text(PRELUDE + "for path in sys.argv[1:]: write(path, os.getpid())")
    (tmp_path / "final").mkdir()
    (tmp_path / "final/weights").write_text("from last week")

    def run(*options):
        return json.loads(stack.cli("run", "--wait", "--json", *options, cwd=tmp_path, check=False).stdout)

    options = "--priority 7 --retries 2 --nodes 1 --no-requeue --keep-checkpoints 1 --stop-signal usr2"
    options += " --checkpoint-dir out --output-model final -- python train.py final/weights out/step_30.pt"
    task = run(*options.split())
    assert task["status"] == "completed"
    fields = ("priority", "retries", "requeue", "preemptible", "keep_checkpoints", "stop_signal")
    assert [task[field] for field in fields] == [7, 2, False, True, 1, "SIGUSR2"]
    [model] = stack.api.pages("/models", {"task": task["id"]})
    assert (model["name"], model["attempt"]) == ("final", 1)
    assert stack.cli("task", "checkpoints", task["id"]).stdout.splitlines()[1].split()[:2] == ["30", "1"]

    failure = run("--output-model", "final", "--", "python", "train.py")["failure"]
    assert (failure["cause"], failure["message"]) == (
        "no_output",
        '"final" is as it was before the command ran',
    )
