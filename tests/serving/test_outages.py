"""Serving while events are late, and while the control plane is down."""

import stat
import subprocess
import sys
from contextlib import contextmanager, suppress

import openai
import pytest

from crossdock._transport import NETWORK_ERRORS, Transport
from crossdock_embedded import addresses
from crossdock_embedded.home import Home
from crossdock_embedded.wiring import environments
from tests.harness.serving import acting_on, ask, openai_client, small_endpoint, small_model
from tests.harness.waiting import wait_until


@pytest.fixture(scope="module")
def late_stack(start_stack):
    stack = start_stack(env={"CROSSDOCK_EVENT_DELAY": "0.5"})
    with acting_on(stack):
        yield stack


@contextmanager
def router_alone(stack, **variables):
    home = Home(stack.home)
    services = ["inference-router", "gateway", "scheduler", "serving-manager"]
    env = environments(home, addresses.load(home), services)
    command = [sys.executable, "-m", "crossdock", "service", "inference-router"]

    def is_up():
        with suppress(*NETWORK_ERRORS):
            return Transport().request("GET", f"{stack.router_url}/readyz").status == 200

    with subprocess.Popen(command, env=stack.env | env["inference-router"] | variables) as router:
        try:
            wait_until(is_up)
            yield
        finally:
            router.terminate()


def test_with_late_events_an_active_endpoint_answers_at_once_and_with_its_present_model(late_stack):
    with small_endpoint(small_model("First")) as endpoint:
        url = endpoint.url
        assert endpoint.wait(60).chat("Hello") == "First"
        endpoint.update(small_model("Second"))
        assert (endpoint.status, endpoint.record["updating"]) == ("active", True)
        assert endpoint.wait(60).chat("Hello") == "Second"
        assert endpoint.url == url


@pytest.mark.slow
def test_a_router_that_starts_with_everything_else_down_serves_from_its_files(late_stack):
    with small_endpoint() as endpoint:
        client = openai_client(endpoint.wait(60), late_stack.token)
        replicas, address = endpoint.record["replicas"], ask(client).system_fingerprint
        late_stack.stop()
        try:
            files = list((late_stack.home / "data" / "inference-router").iterdir())
            assert [stat.S_IMODE(file.stat().st_mode) for file in files] == [0o600, 0o600]
            assert not any(late_stack.token in file.read_text() for file in files)
            with router_alone(late_stack, CROSSDOCK_SILENCE_LIMIT="2s"):
                assert ask(client).system_fingerprint == address
                with pytest.raises(openai.InternalServerError, match="gateway does not answer"):
                    ask(openai_client(endpoint, "cdk_perhaps_new"))
                with pytest.raises(openai.InternalServerError, match="the engine sent nothing for 2s"):
                    ask(client, "hold")
        finally:
            late_stack.start()
        assert endpoint.wait(60).record["replicas"] == replicas
        assert ask(client).system_fingerprint == address
