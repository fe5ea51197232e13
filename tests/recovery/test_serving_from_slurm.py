"""Replicas on Slurm, and how a replica that is about to go gets a successor first."""

from contextlib import contextmanager

import pytest

from crossdock.errors import Invalid
from tests.harness.serving import acting_on, small_endpoint
from tests.harness.waiting import wait_until
from tests.recovery.conftest import setup
from tests.recovery.serving import replaced, replicas, steady_traffic

# The lab's nodes have no firewall. Like one, this cuts off all but the node's own check, which names no client.
BEHIND_A_FIREWALL = """
import http.server, sys
class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        if "User-Agent" not in self.headers:
            self.send_response(200)
            self.end_headers()
http.server.HTTPServer((sys.argv[1], int(sys.argv[2])), Handler).serve_forever()
"""


@pytest.fixture
def no_request_fails(labs):
    """Gives the task of an endpoint's one replica, and afterwards sees it replaced under steady traffic."""

    @contextmanager
    def serving(queue):
        with acting_on(labs), small_endpoint(queue=queue) as endpoint:
            [first] = replaced(endpoint)
            with steady_traffic(endpoint, labs.token) as traffic:
                old = traffic.addresses()
                yield first
                serving.successors = list(replaced(endpoint, first))
                traffic.addresses(but=old)
            assert traffic.failed == []
            assert {each.answer for each in traffic.calls} == {"Brindlemarkitis"}

    return serving


def leaving(stack, task_id):
    return wait_until(lambda: stack.task(task_id)["leaving"])


def cluster_of(stack, task_id):
    return stack.task(task_id)["attempts"][-1]["cluster"]


@pytest.mark.slow
def test_a_preempted_replica_serves_on_slurm_until_its_successor_does_in_a_pod(labs, no_request_fails):
    with no_request_fails("slurm-then-kubernetes-gpu") as first:
        assert cluster_of(labs, first) == "slurm"
        urgent = labs.submit(["sleep", "300"], "slurm-gpu", priority=1)
        assert "higher priority" in leaving(labs, first)["reason"]

    assert cluster_of(labs, no_request_fails.successors[0]) == "kubernetes"
    labs.wait(urgent, "running")
    labs.api.post("/tasks/{task_id}/abort", task_id=urgent)


@pytest.mark.slow
def test_a_replica_that_slurm_preempts_serves_on_within_the_partitions_grace(
    labs, slurm_lab, no_request_fails
):
    with no_request_fails("slurm-patient-anywhere") as first:
        node = labs.task(first)["attempts"][0]["node"]
        urgent = ["--partition=urgent", f"--nodelist={node}", "--cpus-per-task=32", "--output=/dev/null"]
        slurm_lab.run("sbatch", *urgent, "--wrap=true")
        assert leaving(labs, first)["reason"] == "its cluster sent SIGTERM"


@pytest.mark.slow
def test_an_engine_outlasts_a_sigterm_to_every_process_of_its_job(labs, slurm_lab, no_request_fails):
    with no_request_fails("slurm") as first:
        job = wait_until(lambda: labs.task(first)["attempts"][0]["job"])
        slurm_lab.run("scancel", "--full", "--signal=TERM", job)
        assert leaving(labs, first)["by"]


@pytest.mark.slow
def test_a_replica_is_replaced_before_its_time_limit(labs, no_request_fails):
    with no_request_fails("slurm-half-a-minute") as first:
        pass
    assert labs.task(first)["status"] == "aborted"


@pytest.mark.slow
def test_a_replica_says_when_its_time_limit_is_near(labs):
    tagged = {"type": "service", "system_tags": ["replica"]}
    replica, other = (
        labs.submit(["sleep", "300"], "slurm", time_limit="6s", **each) for each in (tagged, {})
    )

    assert leaving(labs, replica)["reason"] == "its time limit is near"
    assert labs.task(other)["leaving"] is None
    assert labs.wait(replica, "failed")["leaving"] is None


@pytest.mark.slow
def test_a_replica_leaves_a_drained_cluster_but_only_once_it_has_somewhere_to_go(
    labs, slurm_lab, k8s_lab, no_request_fails, request
):
    def drain(*names):
        changed = setup(slurm_lab, k8s_lab)
        for name in names:
            changed["clusters"][name]["drained"] = True
        labs.apply(changed)

    request.addfinalizer(drain)
    with no_request_fails("kubernetes-then-slurm") as first:
        drain("kubernetes", "slurm")
        assert leaving(labs, first) == {"reason": 'cluster "kubernetes" is drained', "by": None}
        drain("slurm")
        wait_until(lambda: labs.task(first)["leaving"] is None)
        assert labs.task(first)["status"] == "running"
        drain("kubernetes")

    assert cluster_of(labs, no_request_fails.successors[0]) == "slurm"


@pytest.mark.slow
def test_a_node_that_the_router_cannot_reach_is_named(labs, slurm_lab):
    engine = {"command": ["python", "-c", f"exec({BEHIND_A_FIREWALL!r})", "{host}", "{port}"]}
    with acting_on(labs), small_endpoint(engine=engine, queue="slurm") as endpoint:
        words = f"the router cannot reach the replica at {slurm_lab.host}:"
        wait_until(lambda: endpoint.status == "loading" and words in (endpoint.record["reason"] or ""))
        assert endpoint.record["stage"] == "routing"


@pytest.mark.slow
def test_a_replica_is_never_placed_on_nodes_with_no_network(labs, slurm_lab, k8s_lab, request):
    changed = setup(slurm_lab, k8s_lab)
    changed["clusters"]["isolated"] = slurm_lab.cluster(network=False)
    changed["queues"]["isolated"] = {"targets": [{"cluster": "isolated"}]}
    changed["queues"]["either"] = {"targets": [{"cluster": "isolated"}, {"cluster": "slurm"}]}
    labs.apply(changed)
    request.addfinalizer(lambda: labs.apply(setup(slurm_lab, k8s_lab)))
    wait_until(lambda: all(each["seen_at"] for each in labs.api.pages("/clusters")))

    with acting_on(labs):
        with (
            pytest.raises(Invalid, match='nodes of "isolated" have no network'),
            small_endpoint(queue="isolated"),
        ):
            pass
        with small_endpoint(queue="either") as endpoint:
            [task_id] = replicas(endpoint.wait(60))
            assert cluster_of(labs, task_id) == "slurm"
