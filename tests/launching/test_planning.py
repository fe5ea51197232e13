"""What a launcher does about an attempt."""

import pytest

from crossdock_host_launcher.gpus import assign
from crossdock_launching.backend import Job, Site
from crossdock_launching.planning import Sighting, Step, leading_job, next_step
from crossdock_proto.attempts import Failure, JobState
from crossdock_proto.launching import Assignment

WAITING, STARTING, RUNNING, ENDED = (Job("attempt", "1", state) for state in JobState)
DOOMED = Job("attempt", "1", JobState.WAITING, doomed=Failure(cause="image", message="no such image"))


def step(*jobs, current=True, submitted=False, wanted="run", job=None, claimed=False, outcome=None):
    return next_step(
        Assignment.model_construct(wanted=wanted, job=job, claimed=claimed, outcome=outcome),
        Sighting(jobs, current, submitted),
    )


def test_only_an_attempt_that_never_had_a_job_is_submitted():
    assert step() == Step.SUBMIT
    assert (
        step(ENDED)
        == step(job="1")
        == step(claimed=True)
        == step(submitted=True)
        == step(wanted="gone")
        == Step.CONCLUDE
    )


@pytest.mark.parametrize("facts", [{}, {"job": "1"}, {"wanted": "gone"}])
def test_nothing_follows_from_a_read_that_began_before_the_job_may_have_been_made(facts):
    assert step(current=False, **facts) == step(ENDED, current=False, **facts) == Step.WAIT


def test_a_duplicate_that_lost_its_claim_does_not_end_the_attempt():
    assert step(ENDED, RUNNING) == step(WAITING, ENDED) == step(DOOMED, RUNNING) == Step.FOLLOW


def test_the_job_that_has_come_furthest_is_the_one_reported():
    assert leading_job([ENDED, WAITING, STARTING]) is STARTING
    assert leading_job([STARTING, RUNNING]) is RUNNING


def test_an_unwanted_or_hopeless_job_is_cancelled_and_holds_its_room_until_it_is_seen_to_end():
    assert step(RUNNING, wanted="gone") == step(DOOMED, outcome="failed") == Step.CANCEL


def test_a_site_knows_only_its_own_jobs():
    ours, *others = (
        Site(*names, print) for names in [("aaaa0000", "hpc"), ("bbbb0000", "hpc"), ("aaaa0000", "other")]
    )
    name = ours.job_name("1" * 32)
    assert [site.attempt_of(name) for site in (ours, *others)] == ["1" * 32, None, None]


def test_a_hosts_fractions_share_a_gpu_and_leave_others_whole():
    devices = ["0", "1", "2"]
    assert assign(0.5, devices, [{"1": 0.5}]) == {"1": 0.5}
    assert assign(2, devices, [{"1": 0.5}]) == {"0": 1, "2": 1}
    assert assign(0.6, devices, [dict.fromkeys(devices, 0.6)]) is None
    assert assign(0, devices, []) == {}
