"""What the public NATS user can and cannot do."""

import json
import stat

import nats

from crossdock._api import new_id
from crossdock_embedded import addresses
from crossdock_embedded.home import Home
from crossdock_proto.messages import SERVICE_INBOX, STREAM
from tests.harness.waiting import eventually

ENQUEUE = "crossdock.v1.request.task.enqueue"


async def test_it_can_neither_read_nor_publish_anything_else(sender):
    unread = [">", "crossdock.v1.from.>", "crossdock.v1.request.>", f"{SERVICE_INBOX}.>"]
    unsent = [
        "crossdock.v1.from.scheduler.event.task.completed.red",
        "crossdock.v1.resend.scheduler",
        f"$JS.API.STREAM.MSG.GET.{STREAM}",
        "_INBOX.another",
    ]
    for subject in unread:
        await sender.bus.subscribe(subject)
    for subject in unsent:
        await sender.bus.publish(subject, b"{}")
    await eventually(lambda: len(sender.errors) == len(unread + unsent), timeout=10)
    for subject, error in zip(unread + unsent, sender.errors, strict=True):
        assert "permissions violation" in error
        assert subject.lower() in error


async def test_it_overhears_nothing_of_the_services(stack, sender):
    everything = await sender.bus.subscribe("_INBOX.>")
    reply = await sender.send()
    stack.wait(reply["id"], "completed", api=sender.api)
    await sender.bus.flush()
    assert [json.loads((await everything.next_msg()).data)] * everything.delivered == [reply]


async def test_it_cannot_make_the_gateway_publish_on_crossdocks_subjects(stack, sender):
    target = f"crossdock.v1.resend.{new_id()}"
    async with await nats.connect(stack.nats_url, inbox_prefix="operator.inbox") as operator:
        heard = await operator.subscribe(target)
        await operator.flush()
        await sender.bus.publish(ENQUEUE, b"{", reply=target, headers=sender.headers())
        assert "error" in await sender.send(b"{")
        await operator.flush()
        assert heard.delivered == 0


def test_the_operators_url_is_in_a_private_file(stack):
    file = stack.home / "nats/operator.url"
    assert (file.read_text(), stat.S_IMODE(file.stat().st_mode)) == (f"{stack.nats_url}\n", 0o600)


def test_a_home_without_a_public_password_gains_one_that_lasts(tmp_path):
    (tmp_path / "state.json").write_text('{"version": 1, "nats_token": "kept"}')
    state = addresses.settle(Home(tmp_path), ["nats"], None, None)
    assert ":kept@" in state.nats_url
    assert addresses.load(Home(tmp_path)).public_nats_url == state.public_nats_url
