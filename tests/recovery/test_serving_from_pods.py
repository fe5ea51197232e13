"""Under steady traffic on Kubernetes, an update fails no request, and a lost pod only those in flight on it."""

import json
import time
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from typing import NamedTuple

import openai
import psutil
import pytest

from crossdock._endpoint import Endpoint
from crossdock._transport import NETWORK_ERRORS
from crossdock.errors import UnexpectedStatus
from tests.harness.serving import acting_on, engine_state, small_endpoint, small_model
from tests.harness.waiting import wait_until
from tests.recovery.serving import CALLERS, replaced, replicas, steady_traffic


class Held(NamedTuple):
    stream: bool
    future: Future


class Served:
    """An endpoint in pods, under steady traffic. Each of its answers is one word."""

    def __init__(self, stack, lab, endpoint, traffic, count):
        self.stack, self.lab, self.endpoint, self.traffic, self.count = stack, lab, endpoint, traffic, count

    def objects(self, kind, task_id):
        return json.loads(self.lab.kubectl("get", kind, f"-lcrossdock/task={task_id}", "-ojson"))["items"]

    def hold_on_each(self):
        """By address: the calls in flight there, among them a plain one and a stream."""
        held = {address: [] for address in self.traffic.addresses(self.count)}

        def taker():
            return next((each for each in held if engine_state(each)["held"] > len(held[each])), None)

        for stream in (False, True):
            while not all(any(each.stream == stream for each in calls) for calls in held.values()):
                future = self.traffic.hold(stream)
                held[wait_until(taker)].append(Held(stream, future))
        return held

    def release(self, addresses, calls):
        """Lets those replicas answer until the calls have ended."""

        def ended():
            for address in addresses:
                with suppress(*NETWORK_ERRORS):  # One that has been drained is stopped.
                    if engine_state(address)["held"]:
                        engine_state(address, "release")
            return all(each.future.done() for each in calls)

        wait_until(ended)
        return [each.future.result() for each in calls]

    def a_pod(self, addresses):
        """One replica's task and address."""
        task_id = next(iter(replicas(self.endpoint)))

        def pods_address():
            [pod] = self.objects("pods", task_id)
            return pod["status"].get("podIP")  # A replica can serve before the kubelet has published this.

        host = wait_until(pods_address)
        return task_id, next(each for each in addresses if each.startswith(f"{host}:"))

    def processes(self, task_id):
        attempt_id, found = self.stack.task(task_id)["attempts"][0]["id"], []
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                if process.environ().get("CROSSDOCK_ATTEMPT_ID") == attempt_id:
                    found.append(process)
        return found

    def lose_a_pod(self, strike):
        """Only the calls in flight on it fail, and it is replaced."""
        held, before = self.hold_on_each(), len(self.traffic.failed)
        task_id, address = self.a_pod(held)
        processes = self.processes(task_id)
        strike(task_id, processes)
        wait_until(lambda: not any(map(_lives, processes)))
        died = time.monotonic()

        cut = held.pop(address)
        streams = [each.future.result(60) for each in cut if each.stream]
        assert all(isinstance(each.error, openai.APIError) for each in streams), streams
        replaced(self.endpoint, task_id, count=self.count)
        living = [*held, *self.traffic.addresses(but=[address, *held])]
        for survivor, calls in held.items():
            assert [each.error for each in self.release([survivor], calls)] == [None] * len(calls)
        self.release(living, cut)  # One of which its caller had nothing yet may have gone to another replica.
        failed = self.traffic.failed[before:]
        assert [each for each in failed if each.began > died] == []
        assert len(failed) <= CALLERS

    def update(self, answer):
        """Calls that are open on the old pods end well, after the new pods have begun to answer."""
        held, old, before = self.hold_on_each(), replicas(self.endpoint), len(self.traffic.failed)
        assert all(self.objects("networkpolicies", task_id) for task_id in old)
        self.endpoint.update(small_model(answer))
        self.traffic.addresses(but=held)
        wait_until(lambda: {replicas(self.endpoint).get(task_id) for task_id in old} == {"draining"})
        for address, calls in held.items():
            assert {each.answer for each in self.release([address], calls)} == {"Old"}

        replaced(self.endpoint, *old, count=self.count)
        self.traffic.addresses(self.count, but=held)
        assert self.traffic.failed[before:] == []
        assert {each.answer for each in self.traffic.calls} == {"Old", answer}
        return old


def _lives(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False


def kill(_, processes):
    """The oldest is the pod's first process, whose end is that of all."""
    min(processes, key=psutil.Process.create_time).kill()


@pytest.fixture
def serve(labs, k8s_lab):
    @contextmanager
    def serving(count):
        with (
            acting_on(labs),
            small_endpoint(small_model("Old"), queue="kubernetes", replicas=count, probation=0) as endpoint,
        ):
            replaced(endpoint, count=count)
            with steady_traffic(endpoint, labs.token) as traffic:
                yield Served(labs, k8s_lab, endpoint, traffic, count)

    return serving


def test_an_update_fails_no_request_and_a_killed_pod_only_those_in_flight_on_it(serve):
    with serve(2) as served:
        old = served.update("New")
        served.lose_a_pod(kill)
        wait_until(lambda: not any(served.objects("networkpolicies", task_id) for task_id in old))


@pytest.mark.slow
def test_the_same_holds_for_one_replica_whose_callers_wait_for_the_next(serve):
    with serve(1) as served:
        served.update("New")
        served.lose_a_pod(kill)


@pytest.mark.slow
@pytest.mark.parametrize("options", [["--grace-period=1"], ["--grace-period=0", "--force"]])
def test_a_pod_that_is_deleted_in_haste_fails_only_the_requests_in_flight_on_it(serve, delete_pod, options):
    with serve(2) as served:
        served.lose_a_pod(lambda task_id, _: delete_pod(task_id, *options))


@pytest.mark.slow
@pytest.mark.parametrize("count", [1, 2])
def test_a_pod_that_is_deleted_with_its_grace_fails_no_request(labs, serve, delete_pod, count):
    with serve(count) as served:
        held = served.hold_on_each()
        task_id, _ = served.a_pod(held)
        delete_pod(task_id)

        leaving = wait_until(lambda: labs.task(task_id)["leaving"])
        assert (leaving["reason"], bool(leaving["by"])) == ("its cluster sent SIGTERM", True)
        served.traffic.addresses(but=held)
        for address, calls in held.items():
            assert {each.answer for each in served.release([address], calls)} == {"Old"}
        replaced(served.endpoint, task_id, count=count)
        assert served.traffic.failed == []
        assert Endpoint.get(served.endpoint.id).record["failure"] is None


@pytest.mark.slow
def test_a_replica_shows_that_it_pulls_its_image_and_one_that_is_not_there_is_a_failure_to_load(
    labs, empty_registry
):
    with acting_on(labs), small_endpoint(queue="kubernetes", image="localhost:1/team/engine:1") as endpoint:
        wait_until(lambda: endpoint.status == "loading" and endpoint.record["stage"] == "image")
        assert "localhost:1/team/engine:1" in endpoint.record["reason"]

        endpoint.update(image=f"{empty_registry}/team/engine:1")
        with pytest.raises(UnexpectedStatus, match=r"could not load: the image cannot be pulled.*not found"):
            endpoint.wait(60)
        assert (endpoint.status, endpoint.record["failure"]["cause"]) == ("failed", "image")
