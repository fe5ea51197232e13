import pytest

from crossdock_proto.attempts import Cause, JobState
from crossdock_slurm_submitter import failures, parsing
from crossdock_slurm_submitter.commands import END_OF_FILES, END_OF_JOBS
from crossdock_slurm_submitter.shell import SlurmError
from tests.slurm.launches import launch, new_site

SITE = new_site()
ATTEMPT = "a" * 32
NAME = SITE.job_name(ATTEMPT)


def observed(*rows, files=()):
    return parsing.observation(SITE, "\n".join([*files, END_OF_FILES, *rows, END_OF_JOBS, ""]))


def job(state, reason="None", status=0, partition="gpu"):
    (only,) = observed(f"{NAME}|7|{state}|{status}|{partition}|node1|30:00|{reason}|").jobs
    return only


@pytest.mark.parametrize(
    "state", ["COMPLETING", "SUSPENDED", "REQUEUE_HOLD", "SPECIAL_EXIT", "NEW_IN_SLURM_30"]
)
def test_a_job_is_not_ended_unless_slurm_says_so(state):
    assert job(state).state is not JobState.ENDED


def test_other_jobs_and_files_are_passed_over():
    other = new_site().job_name(ATTEMPT)
    seen = observed(
        f"{other}|1|RUNNING|0|p|n|1:00|None|", "my|odd", "name|2|RUNNING|", files=[f"{other}.1.log", other]
    )
    assert (seen.jobs, seen.unused) == ([], [])


def test_a_purged_job_is_known_from_its_log():
    seen = observed(
        f"{NAME}|8|RUNNING|0|gpu|node1|30:00|None|", files=[NAME, f"{NAME}.7.log", f"{NAME}.8.log"]
    )
    assert {job.id: job.state for job in seen.jobs} == {"7": JobState.ENDED, "8": JobState.RUNNING}


def test_a_folder_alone_is_no_job():
    seen = observed(files=[NAME])
    assert (seen.jobs, seen.unused) == ([], [NAME])


@pytest.mark.parametrize(
    "output",
    [
        f"{END_OF_FILES}\n{NAME}|7|RUNNING|0|gpu|node1|30:00|None|\n",
        f"{END_OF_FILES}\n{NAME}|7|RUNNING\n{END_OF_JOBS}\n",
        f"{END_OF_FILES}\n7 gpu {NAME} R\n{END_OF_JOBS}\n",
    ],
)
def test_an_answer_that_might_hide_a_job_is_an_error(output):
    with pytest.raises(SlurmError):
        parsing.observation(SITE, output)


@pytest.mark.parametrize(
    ("reason", "partition", "doomed"),
    [
        ("QOSMaxWallDurationPerJobLimit", "gpu", True),
        ("QOSMaxGRESPerJob", "gpu", True),
        ("DependencyNeverSatisfied", "gpu", True),
        ("PartitionTimeLimit", "short,long", False),
        ("QOSMaxGRESPerUser", "gpu", False),
        ("PartitionDown", "gpu", False),
        ("ReqNodeNotAvail, UnavailableNodes:node[1-2]", "gpu", False),
    ],
)
def test_only_a_wait_with_no_end_is_doomed(reason, partition, doomed):
    waiting = job("PENDING", reason, partition=partition)
    assert (waiting.reason, waiting.doomed is not None) == (reason, doomed)


@pytest.mark.parametrize(
    "words",
    [
        "Socket timed out on send/recv operation",
        "Unable to contact slurm controller (connect failure)",
        "Zero Bytes were transmitted or received",
        "QOSMaxSubmitJobPerUserLimit",
    ],
)
def test_trouble_that_may_pass_is_no_refusal(words):
    assert failures.refusal(1, f"sbatch: error: Batch job submission failed: {words}\n") is None


def test_a_killed_sbatch_is_no_refusal():
    assert failures.refusal(137, "sbatch: warning: something\n") is None


def test_the_job_id_is_found_among_a_wrappers_lines():
    assert parsing.job_id("Your balance is\n1200\n42;cluster\n") == "42"
    assert parsing.job_id("Welcome\n") is None


STOPPED = "slurmstepd: error: *** JOB 7 ON node1 CANCELLED AT 2026-01-01T00:00:00 {}***"


@pytest.mark.parametrize(
    ("state", "status", "log", "cause", "words"),
    [
        ("TIMEOUT", 15, "", Cause.TIME_LIMIT, "time limit of 30:00"),
        ("NODE_FAIL", 0, "", Cause.NODE_LOST, "node1"),
        ("OUT_OF_MEMORY", 253, "", Cause.OUT_OF_MEMORY, "2Gi"),
        ("FAILED", 9, "slurmstepd: error: Detected 1 oom_kill event", Cause.OUT_OF_MEMORY, "2Gi"),
        ("FAILED", 9, "", Cause.LOST, "signal 9"),
        ("FAILED", 53, "", Cause.RUNNER, "cannot open the job's log"),
        ("FAILED", "81:0", "", Cause.RUNNER, "older than 3.9"),
        ("COMPLETED", 0, "", Cause.LOST, "reported no end"),
        (None, 0, STOPPED.format("DUE TO TIME LIMIT "), Cause.TIME_LIMIT, "time limit"),
        (None, 0, STOPPED.format("DUE TO PREEMPTION "), Cause.PREEMPTED, "preempted"),
        (None, 0, STOPPED.format(""), Cause.LOST, "cancelled"),
        (None, 0, "", Cause.LOST, "vanished"),
    ],
)
def test_an_end_has_a_cause(state, status, log, cause, words):
    row = job(state, status=status).details if state else None
    failure = failures.ended(launch(task={"memory": "2Gi"}).assignment, row, log)
    assert (failure.cause, failure.last_lines) == (cause, log.splitlines())
    assert words in failure.message
    assert failure.remedy
