"""A team's feed, as pages, as a stream and through the CLI."""

import json
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from types import SimpleNamespace

import asyncpg
import pytest

from crossdock import errors
from crossdock._api import Api, new_id
from crossdock._credentials import Credentials
from crossdock_proto.feed import FeedPage
from crossdock_proto.messages import Message
from crossdock_webhook_dispatcher.selecting import Selection
from crossdock_webhook_dispatcher.store import feeds
from tests.harness.receivers import draft, feed


@pytest.fixture
def red(stack):
    return stack.api_for("red")


def open_stream(api, headers=None, **query):
    return closing(
        api.request("GET", "/events/stream", query=query, headers=headers, stream=True, timeout=20)
    )


def streamed(response):
    """Each event with the id that a browser would then send as Last-Event-ID."""
    fields = {}
    for line in response:
        name, _, value = line.decode().rstrip("\n").partition(": ")
        fields[name] = value
        if line == b"\n" and "data" in fields:
            yield fields["id"], json.loads(fields.pop("data"))


def test_a_teams_events_are_numbered_without_gaps_however_they_race(red, project):
    start = red.get("/events", query={"cursor": "now"})["next_cursor"]
    with ThreadPoolExecutor(6) as pool:
        tasks = list(pool.map(lambda _: draft(red, project, edits=2), range(6)))
    mine = feed(red, 18, cursor=start, project=project, limit=5)
    for task in tasks:
        names = [event["data"]["name"] for event in mine if event["subject"] == task]
        assert names == ["test", "test-0", "test-1"]
    whole = FeedPage.model_validate(red.get("/events", query={"cursor": start, "limit": 500}))
    assert [int(event.cursor) for event in whole.items] == list(
        range(int(start) + 1, int(whole.next_cursor) + 1)
    )


def test_filters_take_types_in_three_forms_and_nested_projects(red, project):
    draft(red, f"{project}ter")
    draft(red, project, edits=1)
    draft(red, f"{project}/inner")
    everything = feed(red, 3, project=project)
    assert [event["data"]["project"] for event in everything] == [project, project, f"{project}/inner"]

    def listed(**query):
        return red.get("/events", query={"project": project} | query)["items"]

    assert listed(type="task.*") == everything
    assert listed(type="task.updated") == listed(type="crossdock.task.updated.v1") == [everything[1]]
    assert listed(type=["model.*", "task.created"]) == [everything[0], everything[2]]
    assert listed(last=2) == everything[1:]


@pytest.mark.parametrize(
    ("query", "complaint"),
    [
        ({"type": "task.complete"}, 'did you mean "task.completed"'),
        ({"type": "token.created"}, "no events of the type"),
        ({"type": ["task.*"] * 51}, "at most 50"),
        ({"cursor": "yesterday"}, "is not a cursor"),
        ({"cursor": "9" * 30}, "is not a cursor"),
        ({"cursor": "9" * 18}, "is ahead of the events"),
        ({"project": "a\0"}, "NUL"),
    ],
)
@pytest.mark.parametrize("path", ["/events", "/events/stream"])
def test_a_bad_request_is_refused_with_its_cause(red, path, query, complaint):
    with pytest.raises(errors.Invalid, match=complaint):
        red.get(path, query=query)


def test_a_long_poll_is_answered_by_the_first_event_that_it_selects(red, project):
    query = {"cursor": red.get("/events", query={"cursor": "now"})["next_cursor"], "project": project}
    with ThreadPoolExecutor() as pool:
        poll = pool.submit(red.get, "/events", query=query | {"wait": 50})
        draft(red, f"not-{project}")
        feed(red, 1, project=f"not-{project}")
        assert not poll.done()
        task = draft(red, project)
        assert [event["subject"] for event in poll.result(20)["items"]] == [task]


def test_a_stream_starts_now_and_resumes_from_the_last_event_id(red, project):
    draft(red, project, "before")
    feed(red, 1, project=project)
    with open_stream(red, project=project) as response:
        assert response.headers["Content-Type"].startswith("text/event-stream")
        draft(red, project, "during")
        cursor, event = next(streamed(response))
    assert (event["data"]["name"], event["cursor"]) == ("during", cursor)
    draft(red, project, "away")
    with open_stream(red, {"Last-Event-ID": cursor}, project=project, cursor="oldest") as response:
        assert next(streamed(response))[1]["data"]["name"] == "away"


def test_no_event_reaches_another_team_by_feed_or_stream(stack, red, project):
    blue = stack.api_for("blue", "vic", "viewer")
    with open_stream(blue, project=project) as response:
        draft(red, project)
        feed(red, 1, project=project)
        own = draft(stack.api_for("blue"), project)
        assert next(streamed(response))[1]["subject"] == own
    assert [event["subject"] for event in feed(blue, 1, project=project)] == [own]
    assert {event["team"] for event in blue.get("/events", query={"last": 500})["items"]} == {"blue"}


def test_following_ends_when_its_token_is_revoked_or_its_attempt_ends(stack, red, project):
    token = stack.api.post("/tokens", {"team": "red", "user": "leaver"})
    leaver = Api(Credentials(stack.url, token["token"]))
    task, attempt_id, attempt = stack.local_run(red)
    with (
        open_stream(leaver, project=project) as of_user,
        open_stream(attempt, project=project) as of_attempt,
        ThreadPoolExecutor() as pool,
    ):
        poll = pool.submit(leaver.get, "/events", query={"project": project, "cursor": "now", "wait": 50})
        attempt.post("/attempts/{attempt_id}/end", {"outcome": "completed"}, attempt_id=attempt_id)
        stack.wait(task["id"], api=red)
        stack.api.post("/tokens/{token_id}/revoke", token_id=token["id"], query={"team": "red"})
        began = time.monotonic()
        assert list(streamed(of_user)) == list(streamed(of_attempt)) == []
        assert isinstance(poll.exception(10), errors.NotLoggedIn)
        assert time.monotonic() - began < 8


def test_a_checkpoints_event_names_its_project(stack, red):
    task, attempt_id, attempt = stack.local_run(red)
    start = red.get("/events", query={"cursor": "now"})["next_cursor"]
    checkpoint = {"step": 7, "on_volume": {"folder": "/volume/7", "size": 1, "file_count": 1}}
    attempt.post("/tasks/{task_id}/checkpoints", checkpoint, task_id=task["id"])
    attempt.post("/attempts/{attempt_id}/end", {"outcome": "completed"}, attempt_id=attempt_id)
    [event] = feed(red, 1, cursor=start, type="checkpoint.saved", project=task["project"])
    assert event["data"]["task_id"] == task["id"]


def test_the_cli_lists_the_latest_events(stack, project):
    task = draft(stack.api, project, "tune\x1b[2J", edits=2)
    events = feed(stack.api, 3, project=project)
    listed = stack.cli("events", "list", "--project", project, "--limit", 2, "--json").stdout
    assert json.loads(listed) == events[1:]
    table = stack.cli("events", "list", "--project", project, "--cursor", "oldest", "--limit", 1).stdout
    assert f'Task "tune?[2J" ({task[:8]}) was created in {project}' in table


@pytest.fixture
async def own_feed(stack):
    """A feed in the dispatcher's real tables, of a team that nobody else is in."""
    connection = await asyncpg.connect(
        stack.database_url, server_settings={"search_path": "webhook_dispatcher"}
    )
    team = new_id()

    async def append(*sizes):
        tx = SimpleNamespace(fetch=connection.fetch, execute=connection.execute, notify=lambda key: None)
        fields = {
            "source": "test",
            "type": "crossdock.task.created.v1",
            "subject": "",
            "time": 0,
            "team": team,
        }
        await feeds.append(tx, [Message(id=new_id(), data={"name": "x" * size}, **fields) for size in sizes])

    async def read(after):
        stretch = await feeds.read(connection, team, Selection.of([], []), after, 100)
        return [position for position, _ in stretch.events], stretch.end, stretch.more

    yield SimpleNamespace(connection=connection, team=team, append=append, read=read)
    await connection.close()


async def test_a_cursor_from_before_what_is_kept_is_refused(own_feed):
    await own_feed.append(1, 1, 1)
    age = "UPDATE events SET stored_at = now() - interval '8 days' WHERE team = $1 AND position <= 2"
    await own_feed.connection.execute(age, own_feed.team)
    await feeds.prune(own_feed.connection)
    with pytest.raises(feeds.Gone, match="the cursor 1 is too old"):
        await own_feed.read(1)
    assert await feeds.bounds(own_feed.connection, own_feed.team) == (2, 3)
    assert await own_feed.read(2) == ([3], 3, False)
    assert (
        await own_feed.connection.fetchval("SELECT count(*) FROM events WHERE team = $1", own_feed.team) == 1
    )


async def test_a_page_of_large_events_is_cut_short_and_loses_none(own_feed):
    await own_feed.append(*[900_000] * 7)
    assert await own_feed.read(0) == ([1, 2, 3, 4, 5], 5, True)
    assert await own_feed.read(5) == ([6, 7], 7, False)
