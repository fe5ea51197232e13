"""How the runners of several nodes find node 0, and what keeps a second job's nodes out."""

import pytest

from crossdock._api import new_id
from crossdock.errors import Conflict, Forbidden, Invalid
from tests.harness.waiting import wait_until

pytestmark = pytest.mark.slow

MEETING = {"job": "7", "address": "node1", "port": 4000}


@pytest.fixture
def group(stage):
    """The launcher's puppet, the team, and an assignment of two nodes."""
    hpc, red = stage.set({"hpc": {"gpu": 4}}, {"red": {}})
    return hpc, red, hpc.assignment(stage.submit(red, nodes=2))


def claim(hpc, assignment):
    hpc.runner(assignment, "claim", {"claimant": new_id(), "node": "node1", "meeting": MEETING})


def test_only_the_nodes_of_the_job_that_won_learn_the_address(group):
    hpc, red, assignment = group
    assert hpc.runner(assignment, "join", {"job": "8", "rank": 1})["meeting"] is None
    claim(hpc, assignment)

    assert hpc.runner(assignment, "join", {"job": "7", "rank": 1})["meeting"] == MEETING
    with pytest.raises(Conflict, match="another job has claimed"):
        hpc.runner(assignment, "join", {"job": "8", "rank": 1})
    with pytest.raises(Invalid, match="has no node 2"):
        hpc.runner(assignment, "join", {"job": "7", "rank": 2})
    with pytest.raises(Forbidden):
        red.post("/attempts/{id}/join", {"job": "7", "rank": 1}, id=assignment["attempt_id"])
    hpc.runner(assignment, "end", {"outcome": "completed"})
    with pytest.raises(Conflict, match="has ended"):
        hpc.runner(assignment, "join", {"job": "7", "rank": 1})


def test_a_running_task_tells_of_nodes_that_its_cluster_has_yet_to_start(stage, group):
    hpc, red, assignment = group

    def reason():
        return stage.stack.task(assignment["task_id"], red)["reason"]

    claim(hpc, assignment)
    hpc.report(assignment, "waiting", reason="pod 1: Insufficient cpu")
    wait_until(lambda: reason() == "waiting for its other nodes: pod 1: Insufficient cpu")
    hpc.report(assignment, "running")
    wait_until(lambda: reason() is None)
