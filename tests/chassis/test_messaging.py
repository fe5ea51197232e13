"""The outbox and the inbox, between two small services on a real Postgres and a real NATS."""

import asyncio
import json
from contextlib import AsyncExitStack

import aiohttp
import pytest

from crossdock_chassis import database, inbox
from crossdock_chassis.inbox import Handler
from crossdock_chassis.keys import Keys, create_keys
from crossdock_chassis.problems import Unavailable
from crossdock_chassis.service import Service, running
from crossdock_chassis.settings import BadSettings, Settings
from crossdock_chassis.web import bind
from crossdock_proto.base import Contract, new_id
from crossdock_proto.identity import Identity
from crossdock_proto.messages import STREAM, MessageType, source_subjects
from tests.harness.waiting import eventually


class Number(Contract):
    value: int


COUNTED = MessageType("number.counted", Number, "For tests.")
IGNORED = MessageType("number.ignored", Number, "For tests.")


class Pair:
    """A source, and a sink that keeps each number that it is sent."""

    def __init__(self, stack, folder):
        self.source_name, self.sink_name = (f"{role}-{new_id()[:8]}" for role in ("source", "sink"))
        self.faults = {}
        self.folder = folder
        self._stack = stack
        (folder / "0001_numbers.sql").write_text("CREATE TABLE numbers (position serial, value int)")
        create_keys(folder, ["gateway", self.sink_name])

    def source(self, **settings):
        async def wire(*_):
            pass

        return self._run(self.source_name, wire, settings)

    def sink(self, **settings):
        async def keep(tx, number, _message):
            await tx.execute("INSERT INTO numbers (value) VALUES ($1)", number.value)
            if self.faults.get(number.value):
                raise self.faults[number.value].pop()

        async def wire(chassis, _):
            chassis.provide(chassis.keys)
            chassis.consume(self.source_name, Handler(COUNTED, keep))

        return self._run(self.sink_name, wire, settings)

    def _run(self, name, wire, settings):
        given = Settings(
            database_url=self._stack.database_url,
            nats_url=self._stack.nats_url,
            keys_dir=self.folder,
            **settings,
        )
        return running(Service(name, Settings, wire, migrations=self.folder), given)


@pytest.fixture
def pair(stack, tmp_path, monkeypatch):
    monkeypatch.setattr(inbox, "RETRY_PAUSES", (0.01, 0.01))
    return Pair(stack, tmp_path)


async def send(source, *values, kind=COUNTED):
    async with source.database.transaction() as tx:
        for value in values:
            tx.emit(kind, Number(value=value), subject=str(value), team="red")


async def kept(sink, count):
    async def enough():
        rows = await sink.database.fetch("SELECT value FROM numbers ORDER BY position")
        return len(rows) >= count and [row["value"] for row in rows]

    return await eventually(enough, what=f"{count} numbers")


async def published(source):
    query = "SELECT published = (SELECT count(*) FROM outbox) FROM outbox_state"
    await eventually(lambda: source.database.fetchval(query))


async def test_events_are_cloudevents_numbered_without_gaps_and_a_rollback_sends_none(pair):
    async with pair.source() as source:
        await send(source, 1)
        with pytest.raises(ZeroDivisionError):  # noqa: PT012
            async with source.database.transaction() as tx:
                tx.emit(COUNTED, Number(value=2), subject="2", team="red")
                await tx._flush()
                raise ZeroDivisionError
        await send(source, 3)
        await source.bus.connected.wait()
        subscription = await source.bus.jetstream.subscribe(source_subjects(pair.source_name))
        first, second = [json.loads((await subscription.next_msg(10)).data) for _ in range(2)]

    assert [(int(each["sequence"]), each["data"]["value"]) for each in (first, second)] == [(1, 1), (2, 3)]
    assert (first["specversion"], first["type"]) == ("1.0", "crossdock.number.counted.v1")


async def test_with_two_replicas_on_each_side_and_a_leader_lost_each_event_is_applied_once(pair):
    async with AsyncExitStack() as exits:
        async with pair.sink(), pair.source() as first:
            second, sink = (
                await exits.enter_async_context(pair.source()),
                await exits.enter_async_context(pair.sink()),
            )
            await asyncio.gather(*(send(source, value) for value, source in enumerate([first, second] * 50)))
        await send(second, *range(100, 1200))
        values = await kept(sink, 1200)

    assert sorted(values[:100]) + values[100:] == list(range(1200))


async def test_what_the_bus_lost_before_a_later_event_is_resent(pair):
    async with pair.source() as source, pair.sink() as sink:
        await send(source, 0)
        await kept(sink, 1)
        publish = source.bus.publish

        async def lose(subject, message_id, message):
            if json.loads(message)["data"]["value"] == 3:
                await publish(subject, message_id, message)

        source.bus.publish = lose
        await send(source, 1, 2, 3)
        assert await kept(sink, 4) == [0, 1, 2, 3]


async def test_a_last_event_that_the_bus_lost_is_fetched_when_idle(pair, monkeypatch):
    monkeypatch.setattr(inbox, "IDLE_PERIOD", 0.2)
    async with pair.source() as source, pair.sink() as sink:
        await send(source, 0)
        await kept(sink, 1)
        source.bus.publish = lambda *_: asyncio.sleep(0)
        await send(source, 1)
        assert await kept(sink, 2) == [0, 1]


async def test_a_consumer_gets_what_was_sent_while_it_was_down_though_the_source_is_down_now(pair):
    async with pair.source() as source:
        async with pair.sink() as sink:
            await send(source, 1)
            await send(source, 0, kind=IGNORED)
            await kept(sink, 1)
            await published(source)
        await send(source, 2)
        await published(source)
    async with pair.sink() as sink:
        assert await kept(sink, 2) == [1, 2]


async def test_a_consumer_goes_on_while_a_frozen_leader_keeps_its_subscription(pair):
    async with pair.source() as source:
        await source.bus.ensure_stream()
        durable = f"{pair.sink_name}--{pair.source_name}"
        await source.bus.jetstream.subscribe(
            source_subjects(pair.source_name), durable=durable, manual_ack=True
        )
        async with pair.sink() as sink:
            for number in range(2):
                await send(source, number)
                assert await kept(sink, number + 1) == [*range(number + 1)]


async def test_rubbish_on_the_subject_blocks_nothing(pair):
    async with pair.source() as source, pair.sink() as sink:
        await source.bus.connected.wait()
        await source.bus.jetstream.publish(
            COUNTED.subject(pair.source_name, "red"), b"not json", stream=STREAM
        )
        await send(source, 1)
        assert await kept(sink, 1) == [1]


async def test_a_failing_event_is_retried_then_kept_as_a_dead_letter_that_an_operator_replays(pair):
    pair.faults = {
        1: [ValueError("once")] * 2,
        2: [ValueError("always")] * 100,
        3: [Unavailable("a peer is down")] * 4,
    }
    with bind("127.0.0.1", 0) as probe:
        port = probe.getsockname()[1]
    operator = Keys(pair.folder, "gateway").sign(Identity(kind="user", name="op", operator=True))
    letters = f"http://127.0.0.1:{port}/api/v1/services/{pair.sink_name}/dead-letters"

    async with (
        pair.source() as source,
        pair.sink(port=port) as sink,
        aiohttp.ClientSession(headers={"Authorization": f"Bearer {operator}"}) as http,
    ):
        await send(source, 0, 1, 2, 3)
        assert await kept(sink, 3) == [0, 1, 3]
        [letter] = (await (await http.get(letters)).json())["items"]
        assert (letter["message"]["data"], letter["error"]) == ({"value": 2}, "ValueError('always')")

        assert (await http.post(f"{letters}/{letter['id']}/replay")).status == 409
        pair.faults.clear()
        assert (await http.post(f"{letters}/{letter['id']}/replay")).status == 204
        assert await kept(sink, 4) == [0, 1, 3, 2]
        assert (await (await http.get(letters)).json())["items"] == []


async def test_the_test_switch_holds_events_back(pair):
    async with pair.source(event_delay=0.3) as source, pair.sink() as sink:
        await send(source, 1)
        await kept(sink, 1)
        assert await source.database.fetchval("SELECT now() - created_at >= interval '0.3 s' FROM outbox")


async def test_migrations_run_once_when_replicas_start_together_and_bar_an_older_release_only_by_saying_so(
    pair,
):
    later = pair.folder / "0002_first_number.sql"
    later.write_text("INSERT INTO numbers (value) VALUES (7)")

    async def start():
        async with pair.source() as source:
            return await kept(source, 1)

    assert await asyncio.gather(*(start() for _ in range(4))) == [[7]] * 4
    later.unlink()
    assert await start() == [7]

    later.write_text("")
    breaking = pair.folder / "0003_no_position.sql"
    breaking.write_text("-- needs: 2\nALTER TABLE numbers ALTER value SET NOT NULL")
    await start()
    breaking.unlink()
    await start()
    later.unlink()
    with pytest.raises(BadSettings, match="a later release"):
        await start()


async def test_a_replica_that_is_still_in_a_transaction_loses_its_locks_unless_it_must_keep_them(
    pair, monkeypatch
):
    monkeypatch.setattr(database, "STILL_LIMIT", "500ms")
    lock = "SELECT pg_advisory_xact_lock(hashtext($1))"
    async with pair.sink() as frozen, pair.sink() as other:

        async def freeze():
            async with frozen.database.transaction() as tx:
                await tx.execute(lock, pair.sink_name)
                await tx.execute("INSERT INTO numbers (value) VALUES (1)")
                await asyncio.wait_for(other.database.execute(lock, pair.sink_name), 30)

        with pytest.raises(database.DATABASE_DOWN) as raised:
            await freeze()
        assert not isinstance(raised.value, TimeoutError)

        async with frozen.database.transaction() as tx:
            await tx.keep_locks()
            await other.database.execute("SELECT pg_sleep(1)")
            await tx.execute("INSERT INTO numbers (value) VALUES (2)")
        assert await kept(other, 1) == [2]
