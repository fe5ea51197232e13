"""What a real NATS, set up with users.conf, lets each service do."""

import logging
from contextlib import AsyncExitStack

import nats.errors
import nats.js.errors
import pytest

from crossdock_chassis import bus as bus_module
from crossdock_chassis import bus_rights
from crossdock_chassis.bus import Bus, NotMade
from crossdock_chassis.dialing import Dialer
from crossdock_proto.base import new_id
from tests.harness.waiting import eventually
from tests.trust.parts import Parts

API = "$JS.API"
FROM = "crossdock.v1.from"
OWN = "CROSSDOCK.metrics-ingest--scheduler"
OTHERS = "CROSSDOCK.model-registry--scheduler"


@pytest.fixture(scope="module")
def parts(credentials, nats_on_path):
    parts = Parts(credentials.parent, credentials)
    parts.start_nats()
    yield parts
    parts.stop()


@pytest.fixture
async def join(parts):
    """Connects as a user, whose `refused` gathers what NATS says. Each test begins with no stream."""
    dialer = Dialer(parts.credentials / "authority/ca.crt")

    async def join(user, prepare=lambda bus: None):
        bus = Bus(parts.nats_url(user), user, dialer)
        bus.refused, log_error = [], bus._log_error

        async def keep(error):
            bus.refused.append(str(error))
            await log_error(error)

        bus._log_error = keep
        prepare(bus)
        await bus.connect()
        exits.push_async_callback(bus.close)
        return bus

    async with AsyncExitStack() as exits:
        join.operator = await join("operator")
        for stream in await join.operator.jetstream.streams_info():
            await join.operator.jetstream.delete_stream(stream.config.name)
        yield join


async def refuses(bus, says=(), hears=()):
    """As each of the service's users."""
    for client in {bus.client, bus._stream_client}:
        bus.refused.clear()
        for subject in says:
            await client.publish(subject, b"{}")
        for subject in hears:
            await client.subscribe(subject)
        await client.flush()
        wanted = [f'publish to "{each}"' for each in says] + [f'subscription to "{each}"' for each in hears]
        assert bus.refused == [f"nats: permissions violation for {each}".lower() for each in wanted]


def gather_into(heard):
    async def hear(message):
        heard.append(message)

    return hear


@pytest.mark.parametrize("service", bus_rights.SERVICES)
async def test_no_service_speaks_or_listens_as_another_or_changes_the_stream(join, service):
    others = [each for each in bus_rights.SERVICES if each != service]
    actions = ("UPDATE", "DELETE", "PURGE", "MSG.GET", "MSG.DELETE", "SNAPSHOT", "RESTORE")
    await refuses(
        await join(service),
        says=[
            *(f"{FROM}.{other}.event.task.completed.red" for other in others),
            *(f"crossdock.v1.resent.{other}.scheduler.nonce" for other in others),
            *(f"crossdock.v1.inbox.{each}.nonce" for each in bus_rights.SERVICES),
            *(f"{API}.STREAM.{action}.CROSSDOCK" for action in actions),
            f"{API}.STREAM.CREATE.MINE",
            f"{API}.DIRECT.GET.CROSSDOCK",
            f"{API}.CONSUMER.CREATE.CROSSDOCK",
            f"{API}.CONSUMER.LIST.CROSSDOCK",
            f"{API}.ACCOUNT.PURGE.$G",
            "crossdock.v1.request.task.enqueue",
        ],
        hears=[
            *(f"crossdock.v1.inbox.{other}.>" for other in others),
            *(f"crossdock.v1.delivery.{other}.*" for other in others),
            *(f"crossdock.v1.resend.{other}" for other in others),
            *(f"crossdock.v1.resent.scheduler.{other}.*" for other in others),
            *(">", f"{FROM}.>", f"{FROM}.*.command.>", "_INBOX.>", "$JS.>", "$SYS.>"),
        ],
    )


@pytest.mark.parametrize("service", [each for each in bus_rights.SERVICES if each != "gateway"])
async def test_only_the_gateway_has_requests_sessions_and_the_making_of_the_stream(join, service):
    await refuses(
        await join(service),
        says=[
            f"{API}.STREAM.CREATE.CROSSDOCK",
            f"{API}.STREAM.INFO.CROSSDOCK",
            "crossdock.v1.session.a.b",
            "_INBOX.a",
        ],
        hears=["crossdock.v1.request.>", "crossdock.v1.session.>", f"{FROM}.gateway.>"],
    )


async def test_a_service_reads_only_its_sources_and_touches_no_other_consumer(join):
    calls = [
        f"CONSUMER.CREATE.{OWN}.{FROM}.scheduler.>",
        f"CONSUMER.DURABLE.CREATE.{OWN}",
        "STREAM.INFO.CROSSDOCK",
    ]
    calls += [f"CONSUMER.{action}.{OTHERS}" for action in ("INFO", "DELETE", "MSG.NEXT")]
    await refuses(
        await join("metrics-ingest"),
        says=[
            "crossdock.v1.resend.gateway",
            "crossdock.v1.consumer-wanted.metrics-ingest.gateway",
            "crossdock.v1.consumer-wanted.model-registry.scheduler",
            "crossdock.v1.delivery.model-registry.scheduler",
            f"$JS.ACK.{OTHERS}.1.99.99.0.0",
            *(f"{api}.{call}" for api in (API, bus_rights.FENCED_API) for call in calls),
        ],
        hears=[
            "crossdock.v1.delivery.model-registry.scheduler",
            "crossdock.v1.delivery.metrics-ingest.gateway",
        ],
    )


async def test_the_gateway_makes_the_stream_for_a_service_that_misses_it(join, monkeypatch):
    scheduler = await join("scheduler")
    with monkeypatch.context() as patch:
        patch.setattr(bus_module, "_MAKING_PAUSES", [0])
        with pytest.raises(NotMade, match="the gateway has yet to make it"):
            await scheduler.ensure_stream()
    await join("gateway")
    heard, metrics = [], await join("metrics-ingest")
    await metrics.follow("scheduler", gather_into(heard))
    await scheduler.publish(f"{FROM}.scheduler.event.task.completed.red", new_id(), "news")
    await eventually(lambda: heard)
    await heard[0].ack_sync(30)
    assert (heard[0].subject, heard[0].data) == (f"{FROM}.scheduler.event.task.completed.red", b"news")
    assert (await metrics.jetstream.consumer_info(*OWN.split("."))).ack_floor.stream_seq == 1
    assert (metrics.refused, scheduler.refused) == ([], [])
    with pytest.raises(nats.js.errors.Error, match="another replica"):
        await (await join("metrics-ingest")).follow("scheduler", gather_into([]))


async def test_a_source_answers_a_request_to_resend_nowhere_but_on_the_subject_for_that(join):
    scheduler = await join(
        "scheduler", lambda bus: bus.answer_resends(lambda asked: asked.respond(b"backlog"))
    )
    metrics, target = await join("metrics-ingest"), f"{FROM}.scheduler.event.task.completed.red"
    forged = await join.operator.client.subscribe(target)
    await join.operator.client.flush()
    await metrics.client.publish("crossdock.v1.resend.scheduler", b"0", reply=target)
    assert (await metrics.ask_to_resend("scheduler", 0)).data == b"backlog"
    await join.operator.client.flush()
    assert forged.delivered == 0
    await scheduler.close()
    with pytest.raises(nats.errors.NoRespondersError):
        await metrics.ask_to_resend("scheduler", 0)


async def test_a_reply_subject_neither_calls_jetstreams_api_nor_plants_a_message(join):
    await join("gateway")
    metrics, registry = await join("metrics-ingest"), await join("model-registry")
    for bus in (metrics, registry):
        await bus.follow("scheduler", gather_into([]))
    calls = [
        "STREAM.PURGE.CROSSDOCK",
        "STREAM.MSG.DELETE.CROSSDOCK",
        "STREAM.DELETE.CROSSDOCK",
        f"CONSUMER.DELETE.{OTHERS}",
    ]
    targets = [f"{api}.{call}" for api in (API, bus_rights.FENCED_API) for call in calls]
    targets += [f"{FROM}.gateway.event.token.revoked.red"]
    for target in targets:
        await metrics._stream_client.publish(f"{FROM}.metrics-ingest.event.a", b"", reply=target)
        await metrics._stream_client.publish(f"$JS.ACK.{OWN}.1.1.1.0.0", b"", reply=target)
    await metrics._stream_client.request(f"$JS.ACK.{OWN}.1.1.1.0.0", b"", 30)
    await metrics.publish(f"{FROM}.metrics-ingest.event.a", new_id(), "")
    state = (await join.operator.jetstream.stream_info("CROSSDOCK", ">")).state
    assert (state.subjects, state.consumer_count) == ({f"{FROM}.metrics-ingest.event.a": len(targets) + 1}, 2)
    assert metrics.refused == []


async def test_a_refusal_is_one_clear_line_in_the_log(join, caplog):
    await refuses(await join("scheduler"), says=["crossdock.v1.new"] * 2)
    [record] = [each for each in caplog.records if each.levelno == logging.ERROR]
    assert all(part in record.message for part in ("scheduler", '"crossdock.v1.new"', "users.conf"))


async def test_a_named_sender_is_answered_where_no_other_sender_listens(join):
    async def answer(request):
        await request.respond(b"done")

    await join("gateway", lambda bus: bus.listen("crossdock.v1.request.>", answer))
    sender = await join("sender-ci")
    inbox = await sender.client.subscribe("_INBOX_ci.a")
    await sender.client.publish("crossdock.v1.request.task.enqueue", reply=inbox.subject)
    assert (await inbox.next_msg(30)).data == b"done"
    await refuses(sender, says=[f"{API}.STREAM.NAMES"], hears=["_INBOX.>", f"{FROM}.>"])
    await refuses(await join("public"), hears=["_INBOX_ci.>"])
