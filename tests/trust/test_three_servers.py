"""The services' accounts on a NATS cluster, whose servers know each other by their certificate."""

from contextlib import AsyncExitStack, suppress

import pytest

from crossdock_chassis.bus import BUS_ERRORS, Bus
from crossdock_chassis.dialing import Dialer
from crossdock_proto.base import new_id
from tests.harness.lanes import PORTS
from tests.harness.waiting import eventually
from tests.trust.parts import Parts

pytestmark = [pytest.mark.slow, pytest.mark.timeout(400)]

NODES = ("a", "b", "c")
SUBJECT = "crossdock.v1.from.scheduler.event.task.completed.red"


@pytest.fixture
def parts(credentials, nats_on_path):
    parts, own = Parts(credentials.parent, credentials), credentials / "nats"
    routes = {node: f"127.0.0.1:{next(PORTS)}" for node in NODES}
    try:
        for node in NODES:
            parts.ports[node] = next(PORTS)
            cluster = f"""server_name: {node}
            cluster {{
                name: test, listen: "{routes[node]}", routes: {[f"nats://{each}" for each in routes.values()]}
                tls {{ cert_file: "{own}/tls.crt", key_file: "{own}/tls.key", ca_file: "{own}/ca.crt", timeout: 30 }}
            }}"""
            parts.start_nats(node, cluster)
        yield parts
    finally:
        parts.stop()


async def at_last(action):
    """JetStream is silent or refuses while it has no leader."""

    async def once():
        with suppress(*BUS_ERRORS):
            return [await action()]

    return (await eventually(once, timeout=120, what=action))[0]


async def test_messages_cross_servers_and_accounts_and_go_on_when_the_consumers_leader_restarts(parts):
    dialer, heard = Dialer(parts.credentials / "authority/ca.crt"), {}

    async def hear(message):
        heard[message.data.decode()] = message.subject
        await message.ack()

    async def passes(text):
        async def acknowledged():
            info = await at_last(
                lambda: metrics.jetstream.consumer_info("CROSSDOCK", "metrics-ingest--scheduler")
            )
            return text in heard and not info.num_ack_pending and info

        message_id = new_id()
        await at_last(lambda: scheduler.publish(SUBJECT, message_id, text))
        return await eventually(acknowledged, timeout=120)

    async with AsyncExitStack() as exits:
        places = zip(("gateway", "scheduler", "metrics-ingest"), NODES, strict=True)
        _, scheduler, metrics = buses = [Bus(parts.nats_url(*place), place[0], dialer, 3) for place in places]
        for bus in buses:
            await bus.connect()
            exits.push_async_callback(bus.close)
        await at_last(lambda: metrics.follow("scheduler", hear))
        cluster = (await passes("before")).cluster
        assert len(cluster.replicas) == 2
        parts.stop(cluster.leader)
        parts.started[cluster.leader].start()
        await passes("after")
    assert heard == {"before": SUBJECT, "after": SUBJECT}
