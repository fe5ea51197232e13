"""Serving while events are late, from several routers, and while the control plane is down."""

import stat
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from types import SimpleNamespace

import openai
import pytest

from crossdock._transport import NETWORK_ERRORS, Transport
from crossdock_embedded import addresses
from crossdock_embedded.home import Home
from crossdock_embedded.wiring import environments
from tests.harness.serving import acting_on, ask, engine_state, openai_client, small_endpoint, small_model
from tests.harness.waiting import wait_until
from tests.router.rig import free_port, words


@pytest.fixture(scope="module")
def late_stack(start_stack):
    stack = start_stack(env={"CROSSDOCK_EVENT_DELAY": "0.5"})
    with acting_on(stack):
        yield stack


def readiness(url):
    with suppress(*NETWORK_ERRORS):
        return Transport().request("GET", f"{url}/readyz").status


@contextmanager
def second_router(stack, folder, **variables):
    """Its process, and a client for the team's URL there."""
    home, port = Home(stack.home), free_port()
    services = ["inference-router", "gateway", "scheduler", "serving-manager"]
    env = stack.env | environments(home, addresses.load(home), services)["inference-router"]
    env |= {"CROSSDOCK_PORT": str(port), "CROSSDOCK_DATA_DIR": str(folder)} | variables
    url = f"http://127.0.0.1:{port}"
    with subprocess.Popen(
        [sys.executable, "-m", "crossdock", "service", "inference-router"], env=env
    ) as process:
        try:
            wait_until(lambda: readiness(url) == 200)
            with openai.OpenAI(
                base_url=f"{url}/v1", api_key=stack.token, max_retries=0, timeout=60
            ) as client:
                yield SimpleNamespace(process=process, url=url, client=client)
        finally:
            process.terminate()


@pytest.mark.slow
def test_with_late_events_an_active_endpoint_answers_at_once_and_with_its_present_model(late_stack):
    with small_endpoint(small_model("First")) as endpoint:
        url = endpoint.url
        assert endpoint.wait(60).chat("Hello") == "First"
        endpoint.update(small_model("Second"))
        assert (endpoint.status, endpoint.record["updating"]) == ("active", True)
        assert endpoint.wait(60).chat("Hello") == "Second"
        assert endpoint.url == url


@pytest.mark.slow
def test_a_second_router_serves_beside_the_first_drains_on_sigterm_and_starts_again_alone(
    late_stack, tmp_path
):
    with small_endpoint(name="shared") as endpoint:
        first = openai_client(endpoint.wait(60), late_stack.token)
        address = ask(first).system_fingerprint
        with second_router(late_stack, tmp_path) as second:
            stream = ask(second.client, "hold", "shared", stream=True)
            second.process.terminate()
            wait_until(lambda: readiness(second.url) == 503)
            assert ask(first).choices
            for _ in range(3):
                engine_state(address, "release")
            assert words(stream) == ["Brindlemark", "it", "is"]
            assert second.process.wait(20) == 0
        nobody = f"127.0.0.1:{free_port()}"
        alone = {
            f"CROSSDOCK_{name}_URL": f"http://{nobody}"
            for name in ("GATEWAY", "SCHEDULER", "SERVING_MANAGER")
        }
        with second_router(late_stack, tmp_path, CROSSDOCK_NATS_URL=f"nats://{nobody}", **alone) as second:
            assert ask(second.client, model="shared").system_fingerprint == address
            with pytest.raises(openai.InternalServerError, match="gateway does not answer"):
                ask(second.client.copy(api_key="cdk_perhaps_new"))
        files = [file for file in tmp_path.rglob("*") if file.is_file()]
        assert {stat.S_IMODE(file.stat().st_mode) for file in files} == {0o600}
        assert not any(late_stack.token in file.read_text() for file in files)


@pytest.mark.slow
def test_no_request_fails_while_postgres_nats_and_every_service_stop_and_start(late_stack, tmp_path):
    with small_endpoint(name="steady") as endpoint, second_router(late_stack, tmp_path) as router:
        replicas = [each["task_id"] for each in endpoint.wait(60).record["replicas"]]
        address = ask(router.client, model="steady").system_fingerprint
        stream, answers, done = ask(router.client, "hold", "steady", stream=True), [], threading.Event()

        def keep_asking():
            while not done.wait(0.02):
                answers.append(ask(router.client, model="steady").system_fingerprint)

        with ThreadPoolExecutor() as threads:
            asking = threads.submit(keep_asking)
            try:
                late_stack.stop()
                before = len(answers)
                wait_until(lambda: len(answers) > before + 400 or asking.done())
                assert [model.id for model in router.client.models.list()] == ["steady"]
            finally:
                late_stack.start()
                done.set()
            asking.result()
        for _ in range(3):
            engine_state(address, "release")
        assert (words(stream), set(answers)) == (["Brindlemark", "it", "is"], {address})
        assert [each["task_id"] for each in endpoint.wait(60).record["replicas"]] == replicas
