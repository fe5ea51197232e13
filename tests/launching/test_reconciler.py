"""The reconcile loop against a cluster in memory, where the order of things can be chosen."""

from time import monotonic

import pytest

from crossdock_chassis.loops import supervised
from crossdock_launching.backend import Job, Submitted
from crossdock_launching.batching import batches
from crossdock_launching.reconciler import Reconciler
from crossdock_proto.attempts import Failure, JobReport, JobState
from crossdock_proto.clusters import HostCluster
from crossdock_proto.identity import Info
from crossdock_proto.launching import ClusterWork
from tests.harness.launches import launch
from tests.harness.waiting import eventually

GATEWAY = Info.model_construct(url="http://127.0.0.1:1", runner="0" * 64)
NO_MEMORY = Failure(cause="out_of_memory", message="over its limit")


def work(*assignments):
    return ClusterWork(name="main", cluster=HostCluster(kind="host"), assignments=list(assignments))


def attempt(**fields):
    return launch(**fields).assignment


class Cluster:
    period = 0.01

    def __init__(self):
        self.jobs, self.messages, self.cancelled, self.reads = {}, [], [], 0
        self.loop = Reconciler("0123abcd", work(), GATEWAY, lambda site: self, self.publish)

    def assign(self, *assignments):
        self.loop.assign(work(*assignments), GATEWAY, monotonic())

    def show(self, assignment, state, **fields):
        self.jobs[assignment.attempt_id] = Job(assignment.attempt_id, "7", state, **fields)

    def reports(self, state):
        return [report for message in self.messages for report in message.jobs if report.state == state]

    async def passes(self):
        enough = self.reads + 5
        await eventually(lambda: self.reads >= enough)

    async def publish(self, message):
        self.messages.append(message)

    async def observe(self):
        self.reads += 1
        return list(self.jobs.values())

    async def submit(self, made):
        self.show(made.assignment, JobState.WAITING)
        return Submitted("7", "the script")

    async def cancel(self, job):
        self.cancelled.append(job.attempt_id)

    async def explain(self, assignment, job):
        return NO_MEMORY

    async def remove(self, attempt_id, jobs):
        del self.jobs[attempt_id]


@pytest.fixture
async def cluster():
    made = Cluster()
    async with supervised([made.loop.run]):
        yield made


async def test_a_burst_of_attempts_is_reported_in_one_message(cluster):
    cluster.assign(*(attempt() for _ in range(600)))
    await eventually(lambda: cluster.reports("waiting"))
    assert len(next(message.jobs for message in cluster.messages if message.jobs)) == 600


def test_a_message_stays_within_what_the_bus_and_the_contract_take():
    large = JobReport(attempt_id="a" * 32, state="waiting", rendered="é" * 100_000)
    small = JobReport(attempt_id="a" * 32, state="running")
    assert [len(batch) for batch in batches([large] * 5)] == [2, 2, 1]
    assert [len(batch) for batch in batches([small] * 1001)] == [1000, 1]


async def test_a_part_of_the_list_starts_its_attempts_and_says_nothing_of_the_others(cluster):
    earlier, later = attempt(), attempt()
    cluster.assign(earlier)
    await eventually(lambda: cluster.jobs)
    cluster.loop.amend(work(later))
    await eventually(lambda: later.attempt_id in cluster.jobs)
    await cluster.passes()
    assert cluster.cancelled == []

    cluster.assign(later)
    assert set(await eventually(lambda: cluster.cancelled)) == {earlier.attempt_id}


async def test_a_report_is_repeated_until_the_list_agrees_and_the_script_is_not_sent_after_that(cluster):
    placed = attempt()
    cluster.assign(placed)
    await eventually(lambda: len(cluster.reports("waiting")) >= 2)
    assert {report.rendered for report in cluster.reports("waiting")} == {"the script"}

    cluster.assign(placed.model_copy(update={"job": "7", "job_state": JobState.WAITING}))
    assert not cluster.loop.awaits_list
    cluster.show(placed, JobState.STARTING, reason="Pulling image")
    [starting, *_] = await eventually(lambda: cluster.reports("starting"))
    assert (starting.reason, starting.rendered, cluster.loop.awaits_list) == ("Pulling image", None, True)


async def test_a_hopeless_job_is_cancelled_only_once_its_attempt_has_the_cause(cluster):
    stuck, no_image = attempt(job="7", job_state="starting"), Failure(cause="image", message="not found")
    cluster.show(stuck, JobState.STARTING, doomed=no_image)
    cluster.assign(stuck)
    assert (await eventually(lambda: cluster.reports("starting")))[0].failure == no_image
    await cluster.passes()
    assert (cluster.cancelled, cluster.loop.awaits_list) == ([], True)

    cluster.assign(stuck.model_copy(update={"outcome": "failed"}))
    await eventually(lambda: cluster.cancelled)


@pytest.mark.parametrize(
    ("outcome", "failure"),
    [(None, NO_MEMORY), ("failed", NO_MEMORY), ("requeued", NO_MEMORY), ("completed", None)],
)
async def test_an_ended_job_is_explained_and_kept_until_the_scheduler_has_let_it_go(
    cluster, outcome, failure
):
    ended = attempt(job="7", outcome=outcome)
    cluster.show(ended, JobState.ENDED)
    cluster.assign(ended)
    assert (await eventually(lambda: cluster.reports("ended")))[0].failure == failure
    await cluster.passes()
    assert cluster.jobs

    cluster.assign()
    await eventually(lambda: not cluster.jobs)
