"""Whatever befalls the submitter, a task's code runs once. Through a real stack and a real Slurm."""

import pytest

from tests.harness.waiting import wait_until
from tests.slurm.wrappers import wrappers_in

NOTE = 'echo called >>"$here/sbatch-calls"'
AWAIT_END = 'while [ -e "$here/holding" ]; do sleep 0.1; done'


@pytest.fixture(scope="module")
def shims(slurm_lab):
    with wrappers_in(slurm_lab) as made:
        yield made


@pytest.fixture(scope="module")
def split_stack(start_stack, slurm_lab, shims):
    """Jobs on `held` wait until a test releases them, so that no runner tells Crossdock that its job exists."""
    setup = {
        "clusters": {"hpc": slurm_lab.cluster(command_env=shims.env, command_timeout=4)},
        "queues": {"held": {"targets": [{"cluster": "hpc", "sbatch": {"hold": True}}]}},
        "teams": {"red": {"queues": ["held"]}},
    }
    return start_stack(setup, split=True)


class Case:
    """One task, whose code notes each of its runs and then waits to be let go."""

    def __init__(self, stack, lab, shims):
        self.stack, self.lab, self.shims = stack, lab, shims
        self.api = stack.api_for("red")

    def enqueue(self):
        code = f"""
import os, time
os.chdir({str(self.shims.folder)!r})
with open("runs", "a") as runs:
    print(os.environ["SLURM_JOB_ID"], file=runs)
while not os.path.exists("finish"):
    time.sleep(0.05)
"""
        self.id = self.stack.submit(code, queue="held", api=self.api)

    def task(self):
        return self.stack.task(self.id, self.api)

    def recorded_job(self):
        return next((attempt["job"] for attempt in self.task()["attempts"]), None)

    def jobs(self, states="all"):
        attempts = tuple(attempt["id"] for attempt in self.task()["attempts"])
        rows = self.lab.run("squeue", "-h", "-t", states, "-o", "%i %j").splitlines()
        return [row.split()[0] for row in rows if row.endswith(attempts)]

    def problem(self):
        return next(cluster for cluster in self.api.pages("/clusters") if cluster["name"] == "hpc")["problem"]

    def start(self):
        self.lab.run("scontrol", "release", ",".join(self.jobs()))
        self.stack.wait(self.id, "running", api=self.api)
        wait_until(lambda: self.shims.notes("runs"))

    def assert_completes_once(self):
        (self.shims.folder / "finish").touch()
        self.stack.wait(self.id, "completed", api=self.api)
        assert len(self.stack.wait_released(self.id, self.api)["attempts"]) == 1
        assert len(self.shims.notes("runs")) == 1


@pytest.fixture
def case(split_stack, slurm_lab, shims):
    (shims.folder / "holding").touch()
    yield Case(split_stack, slurm_lab, shims)
    for path in shims.folder.iterdir():
        path.unlink()


@pytest.mark.slow
def test_the_submitter_is_killed_between_sbatch_and_recording_the_job(case, shims):
    shims.wrap("sbatch", f'"$real" "$@"; {NOTE}; {AWAIT_END}')
    case.enqueue()
    wait_until(lambda: shims.notes("sbatch-calls"))
    assert case.recorded_job() is None
    case.stack.kill("slurm-submitter")

    assert [wait_until(case.recorded_job)] == case.jobs()
    case.start()
    case.assert_completes_once()
    assert shims.notes("sbatch-calls") == ["called"]


@pytest.mark.slow
def test_sbatch_accepts_the_job_and_then_times_out(case, shims):
    shims.wrap("sbatch", f'"$real" "$@" >/dev/null; {NOTE}; {AWAIT_END}')
    case.enqueue()

    assert [wait_until(case.recorded_job)] == case.jobs()
    case.start()
    case.assert_completes_once()
    assert shims.notes("sbatch-calls") == ["called"]


@pytest.mark.slow
def test_a_job_that_arrives_after_its_replacement_does_not_run_the_code(case, shims):
    shims.wrap(
        "sbatch",
        """if [ ! -e "$here/late" ]; then
  cat >"$here/late"
  echo "sbatch: error: Batch job submission failed: Socket timed out on send/recv operation" >&2; exit 1
fi
"$real" "$@" && "$real" "$@" <"$here/late" >/dev/null""",
    )
    case.enqueue()
    wait_until(case.recorded_job)
    assert len(case.jobs()) == 2

    case.start()
    wait_until(lambda: case.jobs("pending,running,completing") == shims.notes("runs")[:1])
    case.assert_completes_once()


@pytest.mark.slow
def test_a_failed_status_query_changes_nothing(case, shims):
    case.enqueue()
    wait_until(case.recorded_job)
    case.start()
    wait_until(lambda: case.task()["attempts"][0]["job_state"] == "running")
    before = case.task()

    shims.wrap(
        "squeue",
        'echo failed >>"$here/queries"; echo "slurm_load_jobs error: Unable to contact slurm controller" >&2; exit 1',
    )
    assert "Unable to contact slurm controller" in wait_until(case.problem)
    # A submitter that has never read the cluster must not take it for empty either.
    case.stack.kill("slurm-submitter")
    failed = len(shims.notes("queries"))
    wait_until(lambda: len(shims.notes("queries")) >= failed + 4)
    after = case.task()
    assert (after["status"], after["attempts"]) == ("running", before["attempts"])
    assert case.jobs("running") == case.jobs() == shims.notes("runs")

    shims.unwrap("squeue")
    wait_until(lambda: case.problem() is None)
    case.assert_completes_once()
