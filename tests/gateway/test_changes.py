"""The hints that tell an open page what to read again."""

import asyncio
from contextlib import closing

import nats
import pytest
from nats.aio.msg import Msg

from crossdock._api import Api, new_id
from crossdock._credentials import Credentials
from crossdock_chassis.bus import Bus
from crossdock_gateway.changes import hub
from crossdock_gateway.changes.hints import Hint, concerns_all_teams, hints_of
from crossdock_proto import catalogue, events
from crossdock_proto.base import now
from crossdock_proto.messages import Message
from tests.gateway.browsers import Browser


def until(changes, kind, wanted_id=None):
    """The messages up to the one with that hint."""
    heard = []
    for message in changes:
        heard.append(message)
        if kind in message and (wanted_id is None or wanted_id in message[kind]):
            return heard
        assert heard.count({}) < 3, heard
    pytest.fail(f"the stream ended after {heard}")


def event(team="red", **data):
    return Message(
        id=new_id(), source="/crossdock/x", type="x", subject="s", time=now(), team=team, data=data
    )


def test_a_team_hears_of_its_own_task_and_others_only_that_room_changed(stack):
    red, blue = stack.api_for("red"), stack.api_for("blue")
    with closing(Browser(stack, red).changes()) as ours, closing(Browser(stack, blue).changes()) as theirs:
        assert (next(ours), next(theirs)) == ({"all": []}, {"all": []})
        task_id = stack.submit(["true"], api=red)
        until(ours, "task", task_id)
        stack.wait_released(task_id, red)
        heard = until(theirs, "task", blue.post("/tasks", {"name": "last"})["id"])
    assert task_id not in str(heard)
    assert {tuple(message["usage"]) for message in heard if "usage" in message} == {()}


async def test_others_hear_that_a_queue_grew_though_nobody_of_its_team_listens():
    hearing = hub.Hub(Bus("nats://unused", "gateway"))
    queued = event("red", system_tags=[]).model_dump_json().encode()
    with hearing.listener("blue") as listener:
        hearing._hear(Msg(None, subject=events.TASK_QUEUED.subject("scheduler", "red"), data=queued))
        assert [(each.kind, each.ids) for each in listener.take().changes] == [("usage", [])]


def test_the_task_list_has_new_metrics_by_the_time_of_a_later_hint(stack):
    script = (
        "from crossdock import Task; task = Task.init('p', 'n'); print(task.id);"
        "task.get_logger().report_scalar('loss', 'train', 0.5, 1)"
    )
    api = stack.api_for("red")
    with closing(Browser(stack, api).changes()) as changes:
        next(changes)
        as_red = {"CROSSDOCK_TOKEN": api.credentials.token}
        task_id = stack.python("-c", script, cwd=stack.home / "logs", env=as_red).stdout.strip()
        until(changes, "metrics", task_id)
        until(changes, "task", task_id)
        while not stack.task(task_id, api)["metrics"]["series"]:
            until(changes, "task", task_id)


def test_the_stream_ends_when_its_sign_in_or_token_does(stack):
    token = stack.api.post("/tokens", {"team": "red", "user": "leaver"})
    api = Api(Credentials(stack.url, token["token"]))
    leaving, staying = Browser(stack, api), Browser(stack, api)
    first, second = leaving.changes(), staying.changes()
    assert (next(first), next(second)) == ({"all": []}, {"all": []})
    leaving.ask("DELETE", "/sign-in")
    assert {} not in list(first)
    until(second, "task", api.post("/tasks", {"name": "still heard"})["id"])
    api.post(f"/tokens/{token['id']}/revoke")
    assert {} not in list(second)


def test_every_event_that_changes_a_record_has_a_hint():
    sample = event(task_id="t", system_tags=[])
    names = [kind.name for kind in catalogue.message_types() if kind.kind == "event"]
    silent = [name for name in names if not hints_of(name, sample)]
    assert silent == ["command.rejected"]
    for_all = [name for name in names if any(hint.for_all_teams for hint in hints_of(name, sample))]
    assert for_all == list(filter(concerns_all_teams, names))


def test_a_steps_trials_or_replicas_task_hints_at_its_owner():
    tagged = event(system_tags=["pipeline", "sweep", "endpoint:e"])
    late = {(hint.kind, hint.id) for hint in hints_of("task.updated", tagged) if hint.late}
    assert late == {("pipeline", None), ("sweep", None), ("endpoint", "e")}


async def test_hints_pile_up_in_bounded_room():
    listener = hub.Listener()
    for number in range(hub.MOST_IDS + 5):
        listener.add(Hint("task", str(number)))
        listener.add(Hint("model", "m"))
    assert {each.kind: each.ids for each in listener.take().changes} == {"task": [], "model": ["m"]}
    listener.add(Hint("task", "1"))
    listener.add(Hint("all"))
    assert [each.kind for each in listener.take().changes] == ["all"]


@pytest.mark.slow
def test_everything_is_to_be_read_again_after_nats_was_away(start_stack):
    stack = start_stack()
    with closing(Browser(stack).changes()) as changes:
        next(changes)
        stack.kill("nats")
        until(changes, "all")
        until(changes, "task", stack.api.post("/tasks", {"name": "after"})["id"])
        until(({"comment": []} if not each else {"other": []} for each in changes), "comment")


async def test_the_hub_subscribes_once_only_while_heard_and_says_all_when_it_falls_behind(stack, monkeypatch):
    monkeypatch.setattr(
        hub, "EVENTS", f"test.{new_id()}.>"
    )  # Outside the stream, so that no service applies them.
    monkeypatch.setattr(hub, "_MOST_UNREAD", 50)
    subject, bus = hub.EVENTS.replace(">", "dataset.deleted.red"), Bus(stack.nats_url, "test")
    await bus.connect()
    sender, the_hub = await nats.connect(stack.nats_url), hub.Hub(bus)
    running = asyncio.create_task(the_hub.run())

    async def kinds(listener):
        await listener.news.wait()
        return [each.kind for each in listener.take().changes]

    async def is_heard():
        try:
            await sender.request(subject, b"not an event", timeout=0.2)
        except nats.errors.NoRespondersError:
            return False
        except nats.errors.TimeoutError:
            return True

    try:
        assert not await is_heard()
        with the_hub.listener("red") as first, the_hub.listener("red") as second:
            assert (await kinds(first), await kinds(second), await is_heard()) == (["all"], ["all"], True)
            before = bus.client.stats["in_msgs"]
            await sender.publish(subject, event().model_dump_json().encode())
            assert (await kinds(first), await kinds(second)) == (["dataset"], ["dataset"])
            assert bus.client.stats["in_msgs"] == before + 1
            for _ in range(3000):
                await sender.publish(subject, event().model_dump_json().encode())
            await sender.flush()
            while await kinds(first) != ["all"]:
                pass
        while await is_heard():
            pass
    finally:
        running.cancel()
        await sender.close()
        await bus.close()
