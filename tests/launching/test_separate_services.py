"""Each service in a process of its own, and a launcher that runs elsewhere with its cluster's token."""

import json
import os
import subprocess
import sys

import pytest

from crossdock._api import Api
from crossdock._credentials import Credentials
from crossdock._transport import Transport
from crossdock.errors import Conflict, Forbidden
from crossdock_embedded.stack import SERVICES
from tests.harness.stack import LOCAL
from tests.harness.waiting import wait_until

pytestmark = pytest.mark.slow

SLEEP = "import os, time; print(os.environ['CUDA_VISIBLE_DEVICES'] or 'none'); time.sleep(600)"


@pytest.fixture(scope="module")
def split(start_stack):
    clusters = {
        "local": LOCAL,
        "gpus": LOCAL | {"capacity": {"gpu": 2}},
        "far": LOCAL | {"external": True},
        "no-python": LOCAL | {"python": "/no/such/python"},
        "no-scratch": LOCAL | {"workdir": "/dev/null/scratch"},
    }
    queues = {name: {"targets": [{"cluster": name}]} for name in clusters}
    return start_stack({"clusters": clusters, "queues": queues}, split=True)


def test_every_service_has_its_own_process_health_and_json_log(split):
    assert len({split.pid(service) for service in SERVICES}) == 12
    for service in SERVICES:
        for probe in ("healthz", "readyz"):
            assert Transport().request("GET", f"{split.service_url(service)}/{probe}").status == 200
        lines = (split.home / "logs" / f"{service}.log").read_text().splitlines()
        assert "started" in [
            entry["message"] for entry in map(json.loads, lines) if entry["service"] == service
        ]


def test_a_restarted_launcher_keeps_its_jobs_and_their_gpus(split):
    first = split.submit(SLEEP, "gpus", resources={"gpu": 1})
    assert wait_until(lambda: split.console(first)) == ["0"]
    split.kill("host-launcher")

    halves = [split.submit(SLEEP, "gpus", resources={"gpu": 0.5}) for _ in range(2)]
    assert [wait_until(lambda each=each: split.console(each)) for each in halves] == [["1"], ["1"]]
    assert split.task(first)["status"] == "running"
    with pytest.raises(Conflict, match='cluster "gpus" still has jobs'):
        split.apply({"clusters": {}})
    split.cli("task", "abort", first)
    split.wait_released(first)


def test_a_job_sees_none_of_its_launchers_settings(split):
    task_id = split.submit("import os; print(*os.environ)")
    split.wait(task_id, "completed")
    names = split.console(task_id)[0].split()
    assert "CROSSDOCK_URL" in names
    assert not {"CROSSDOCK_DATABASE_URL", "CROSSDOCK_NATS_URL", "CROSSDOCK_KEYS_DIR"} & set(names)


def test_an_external_cluster_is_served_only_by_its_own_launcher_which_stops_gracefully(split, tmp_path):
    task_id = split.submit("print('far away')", "far")
    wait_until(lambda: split.task(task_id)["reason"] == 'cluster "far" has no launcher that has reported yet')
    silent = split.cli("doctor", "--cluster", "far", "--timeout", "1", check=False)
    assert "crossdock service host-launcher" in silent.stdout

    token = split.cli("token", "create", "--cluster", "far").stdout.strip()
    api = Api(Credentials(split.url, token))
    assert [each["name"] for each in api.get("/launchers/work", query={"kind": "host"})["clusters"]] == [
        "far"
    ]
    with pytest.raises(Forbidden):
        api.get("/tasks")

    settings = {
        "GATEWAY_URL": split.url,
        "LAUNCHER_TOKEN": token,
        "DATA_DIR": str(tmp_path),
    }
    env = {"PATH": os.environ["PATH"]} | {f"CROSSDOCK_{name}": value for name, value in settings.items()}
    with subprocess.Popen(
        [sys.executable, "-m", "crossdock", "service", "host-launcher"], env=env
    ) as launcher:
        try:
            split.wait(task_id, "completed")
            split.wait_released(task_id)
        finally:
            launcher.terminate()
    assert launcher.returncode == 0


@pytest.mark.parametrize(("cluster", "remedy"), [("no-python", "`python`"), ("no-scratch", "`workdir`")])
def test_the_doctor_says_how_to_mend_a_cluster(split, cluster, remedy):
    done = split.cli("doctor", "--cluster", cluster, "--json", check=False)
    [finding] = json.loads(done.stdout)
    assert (done.returncode, finding["ok"], remedy in finding["remedy"]) == (1, False, True)


def test_a_node_with_no_route_back_fails_with_the_remedy(start_stack):
    cut_off = LOCAL | {"gateway_url": "http://127.0.0.1:1"}
    stack = start_stack(
        {"clusters": {"cut-off": cut_off}, "queues": {"q": {"targets": [{"cluster": "cut-off"}]}}}
    )
    failure = stack.wait(stack.submit("pass", "q", patience="1s"), "failed")["failure"]
    assert (failure["cause"], "`gateway_url`" in failure["remedy"]) == ("runner", True)


@pytest.mark.parametrize(
    ("name", "message"),
    [("schedular", 'did you mean "scheduler"'), ("scheduler", "CROSSDOCK_NATS_URL is not set")],
)
def test_a_service_that_cannot_start_says_why(split, name, message):
    refused = split.cli("service", name, check=False)
    assert (refused.returncode, message in refused.stderr) == (1, True)
