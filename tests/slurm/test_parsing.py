import pytest

from crossdock_launching.backend import Site
from crossdock_proto.attempts import Cause, JobState
from crossdock_slurm_submitter import failures, parsing, timing
from crossdock_slurm_submitter.commands import END_OF_FILES, END_OF_JOBS
from crossdock_slurm_submitter.shell import SlurmError
from tests.harness.launches import launch

SITE = Site("0123abcd", "hpc", print)
ATTEMPT = "a" * 32
NAME = SITE.job_name(ATTEMPT)


def observed(*rows, files=()):
    return parsing.observation(SITE, "\n".join([*files, END_OF_FILES, *rows, END_OF_JOBS, ""]))


def job(state, reason="None", status=0, partition="gpu", used="0:10", given="cpu=1", preempted="N/A"):
    (only,) = observed(
        f"{NAME}|7|{state}|{status}|{partition}|node1|30:00|{used}|{given}|{preempted}|{reason}|"
    ).jobs
    return only


@pytest.mark.parametrize(
    "state", ["COMPLETING", "SUSPENDED", "REQUEUE_HOLD", "SPECIAL_EXIT", "NEW_IN_SLURM_30"]
)
def test_a_job_is_not_ended_unless_slurm_says_so(state):
    assert job(state).state is not JobState.ENDED


@pytest.mark.parametrize(
    ("state", "reason", "words"),
    [("CONFIGURING", "None", "CONFIGURING on node1"), ("RUNNING", "Prolog", "Prolog on node1")],
)
def test_a_job_whose_node_makes_ready_is_starting(state, reason, words):
    assert (job(state, reason).state, job(state, reason).reason) == (JobState.STARTING, words)


def test_a_time_is_read_in_each_of_slurms_forms():
    forms = ["5", "5:07", "2:05:07", "1-2", "1-2:05", "1-02:05:07", "UNLIMITED", "1:2:3:4"]
    assert list(map(timing.seconds, forms)) == [300, 307, 7507, 93600, 93900, 93907, None, None]


def test_other_jobs_and_files_are_passed_over():
    other = Site("4567abcd", "hpc", print).job_name(ATTEMPT)
    seen = observed(
        f"{other}|1|RUNNING|0|p|n|1:00|None|", "my|odd", "name|2|RUNNING|", files=[f"{other}.1.log", other]
    )
    assert (seen.jobs, seen.unused) == ([], [])


def test_a_purged_job_is_known_from_its_log():
    seen = observed(
        f"{NAME}|8|RUNNING|0|gpu|node1|30:00|0:10|cpu=1|N/A|None|",
        files=[NAME, f"{NAME}.7.log", f"{NAME}.8.log"],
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
        ("TIMEOUT", 15, "", Cause.TIME_LIMIT, "time limit of 30m"),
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


@pytest.mark.parametrize(
    ("state", "facts", "cause"),
    [
        ("COMPLETED", {"used": "27:40"}, Cause.TIME_LIMIT),
        ("FAILED", {"used": "27:40", "status": "143:0"}, Cause.TIME_LIMIT),
        ("FAILED", {"used": "27:40", "status": "83:0"}, Cause.RUNNER),
        ("CANCELLED", {"used": "27:40"}, Cause.LOST),
        ("COMPLETED", {"used": "20:00"}, Cause.LOST),
        ("COMPLETED", {"preempted": "2026-01-01T00:00:00"}, Cause.PREEMPTED),
    ],
)
def test_a_job_that_heeded_a_warning_has_the_warnings_cause(state, facts, cause):
    assert failures.ended(launch(grace=120).assignment, job(state, **facts).details, "").cause == cause


def test_the_memory_limit_is_the_one_that_slurm_gave():
    row = job("OUT_OF_MEMORY", given="cpu=2,mem=1.50G,node=1").details
    assert (
        failures.ended(launch().assignment, row, "").message == "the job used more than its 1.5Gi of memory"
    )
