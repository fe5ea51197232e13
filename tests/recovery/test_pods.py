"""The real runner and a real replica in pods."""

import pytest

from crossdock._endpoint import Endpoint
from tests.harness.serving import acting_on, small_endpoint
from tests.harness.waiting import wait_until


def test_a_task_saves_and_registers_its_model_in_a_restricted_namespace(labs, run):
    training = run("trainer", queue="restricted")

    assert training.completed() == [("restricted", "completed")]
    assert training.checkpoints()[0] == (1, 30)
    assert len(list(labs.api.pages("/models", {"task": training.id}))) == 1


@pytest.mark.slow
def test_a_replica_whose_pod_is_deleted_is_replaced_by_another_task(labs, delete_pod):
    def replicas():
        return [replica["task_id"] for replica in Endpoint.get(endpoint.id).record["replicas"]]

    with acting_on(labs), small_endpoint(queue="kubernetes") as endpoint:
        assert endpoint.wait(60).chat("Hello") == "Brindlemark it is"
        [first] = replicas()
        delete_pod(first)

        dead = labs.wait(first, "failed")
        assert (dead["failure"]["cause"], len(dead["attempts"])) == ("preempted", 1)
        wait_until(lambda: first not in replicas())
        assert endpoint.wait(60).chat("Hello") == "Brindlemark it is"
        assert (len(replicas()), endpoint.record["failure"]) == (1, None)
