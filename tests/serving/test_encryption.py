"""TLS between the routers and a replica."""

import http.client
import re
import ssl
import threading
from contextlib import closing

import openai
import pytest

from crossdock._serving import encryption
from crossdock_chassis.certificates import standalone
from crossdock_chassis.problems import Invalid
from crossdock_inference_router.connections import Connections
from crossdock_proto.engines import ReplicaReport
from crossdock_proto.routing import Address
from crossdock_serving_manager.encrypting import Encrypting
from tests.harness.serving import acting_on, ask, engine_state, openai_client, small_endpoint
from tests.harness.waiting import wait_until
from tests.serving.small_engine import Engine
from tests.traffic.routers import free_port

PEM = standalone("one").decode()


@pytest.fixture(scope="module")
def relayed():
    with Engine("127.0.0.1", 0, {}) as engine:
        threading.Thread(target=engine.serve_forever, daemon=True).start()
        encryption.relay(PEM, "127.0.0.1", port := free_port(), engine.server_port)
        yield Address(host="127.0.0.1", port=port)
        engine.shutdown()


def health(connection):
    with closing(connection):
        connection.request("GET", "/health")
        return connection.getresponse().status


def test_a_replica_admits_only_those_who_have_its_key(relayed):
    def over(tls):
        return http.client.HTTPSConnection(str(relayed), context=tls, timeout=10)

    assert health(over(encryption.context(PEM, server=False))) == 200
    keyless, other = (
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT),
        encryption.context(standalone("two").decode(), server=False),
    )
    for tls in (keyless, other):
        tls.check_hostname, tls.verify_mode = False, ssl.CERT_NONE
    for stranger in (http.client.HTTPConnection(str(relayed), timeout=10), over(keyless), over(other)):
        with pytest.raises((ConnectionError, ssl.SSLError, http.client.BadStatusLine)):
            health(stranger)


async def test_a_router_reaches_only_the_replica_that_it_means(relayed):
    with pytest.raises(ssl.SSLCertVerificationError):
        await Connections(relayed, standalone("one").decode()).open()


def test_a_report_with_no_certificate_or_half_of_one_is_refused():
    address = Address(host="node", port=27000)
    Encrypting(True).check(ReplicaReport(stage="routing", address=address, tls=PEM))
    for tls in (None, PEM[: PEM.index("-----BEGIN PRIVATE")]):
        with pytest.raises(Invalid, match="tls"):
            Encrypting(True).check(ReplicaReport(stage="routing", address=address, tls=tls))


@pytest.mark.slow
def test_an_endpoint_is_served_over_tls_as_it_is_without(start_stack):
    stack = start_stack(env={"CROSSDOCK_REPLICA_TLS": "true"})
    with acting_on(stack), small_endpoint(queue="local") as endpoint:
        client = openai_client(endpoint.wait(), stack.token)
        engine = ask(client).system_fingerprint
        task_id = endpoint.record["replicas"][0]["task_id"]
        said = wait_until(
            lambda: re.search(r"on (\S+), port (\d+), over TLS", "\n".join(stack.console(task_id)))
        )
        assert engine != f"{said[1]}:{said[2]}"
        with pytest.raises((ConnectionError, http.client.BadStatusLine)):
            health(http.client.HTTPConnection(said[1], int(said[2]), timeout=10))

        assert ask(client, long := "word " * 400_000).choices[0].message.content == "Brindlemark it is"
        assert int(engine_state(engine)["requests"][-1]["headers"]["Content-Length"]) > len(long)
        with ask(client, "hold", stream=True) as stream:
            assert next(stream).choices[0].delta.content == "Brindlemark"
            wait_until(lambda: engine_state(engine)["held"] == 1)
        wait_until(lambda: engine_state(engine)["held"] == 0)  # The engine has learnt that its caller left.
        with pytest.raises(openai.APIError):
            list(ask(client, "cut", stream=True))
        with ask(client, "flood", stream=True):
            sizes = []
            wait_until(
                lambda: sizes.append(engine_state(engine)["flooded"]) or sizes[-5:] == [sizes[-1] or -1] * 5
            )
            assert sizes[-1] < 100 * 2**20

        seen = [str(each) for each in (endpoint.record, stack.api.get("/events"), stack.console(task_id))]
        seen += [log.read_text() for log in (stack.home / "logs").iterdir()]
        assert "PRIVATE KEY" not in "".join(seen)
