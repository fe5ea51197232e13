"""The connection to a real NATS."""

from crossdock_chassis.bus import Bus
from crossdock_proto.base import new_id


async def test_a_flush_returns_only_once_the_server_has_all_that_came_before(stack):
    bus = Bus(stack.nats_url, "flusher")
    await bus.connect()
    try:
        for _ in range(200):
            subscription = await bus.client.subscribe(f"test.{new_id()}")
            await bus.client.publish(subscription.subject, b"echo")
            await bus.client.flush()
            assert subscription.pending_msgs == 1
    finally:
        await bus.close()
