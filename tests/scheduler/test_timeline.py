"""Use over time, and the booked sums behind it. Past use comes from real attempts whose times are then set back."""

import asyncio
import random
from datetime import UTC, datetime, timedelta

import asyncpg
import pytest

from crossdock.errors import Forbidden, Invalid
from tests.harness.sleeping import cluster, sleep
from tests.harness.waiting import wait_until

SETUP = {
    "clusters": {"east": cluster(gpu=64), "west": cluster(gpu=64)},
    "queues": {
        "east": {
            "resources": {"gpu": 1},
            "targets": [{"cluster": "east"}],
            "time_limit": "1h",
            "grace": "7s",
        },
        "west": {"resources": {"gpu": 1}, "targets": [{"cluster": "west"}]},
    },
    "teams": {
        "default": {"queues": ["east"]},
        "red": {"queues": ["east", "west"]},
        "blue": {"queues": ["east"], "budget": {"gpu_hours": 1e6}},
    },
}
SHAPES = [
    ("red", "east", 2),
    ("red", "west", 0.5),
    ("blue", "east", 1),
    ("blue", "east", 3),
    ("red", "east", 0.1),
]


def sql(stack, script, *values):
    async def fetch():
        connection = await asyncpg.connect(stack.database_url, server_settings={"search_path": "scheduler"})
        try:
            return await connection.fetch(script, *values)
        finally:
            await connection.close()

    return asyncio.run(fetch())


@pytest.fixture(scope="module")
def site(start_sleeping_stack):
    stack = start_sleeping_stack(SETUP)
    apis = [stack.api_for(team) for team, _, _ in SHAPES]
    sent = [
        stack.submit(sleep(0), queue, api, resources={"gpu": gpu})
        for api, (_, queue, gpu) in zip(apis, SHAPES, strict=True)
    ]
    for api, task_id in zip(apis, sent, strict=True):
        stack.wait_released(stack.wait(task_id, "completed", api=api)["id"], api)
    return stack


def scatter(site, span, seed):
    """Moves each ended attempt to somewhere in the last `span`, which also takes back what was booked for it."""
    chance, now = random.Random(seed), datetime.now(UTC)
    for row in sql(site, "SELECT id FROM attempts WHERE ended_at IS NOT NULL ORDER BY gpu"):
        began, ended = sorted(now - span * chance.random() for _ in range(2))
        sql(site, "UPDATE attempts SET node_at = $2, ended_at = $3 WHERE id = $1", row["id"], began, ended)


def wait_booked(site):
    wait_until(lambda: not sql(site, "SELECT FROM unbooked_stints"))


def gpu_seconds(attempts, since, until):
    overlaps = (
        (each["gpu"], min(each["ended_at"] or until, until) - max(each["node_at"], since))
        for each in attempts
    )
    return sum(gpu * max(0, overlap.total_seconds()) for gpu, overlap in overlaps)


def check_timeline(site, by, step, points):
    found = site.api.get("/usage/timeline", query={"by": by, "step": step, "points": points})
    since, until = (datetime.fromisoformat(found[bound]) for bound in ("since", "until"))
    length = timedelta(seconds=found["step_seconds"])
    steps = [(since + at * length, min(since + (at + 1) * length, until)) for at in range(points)]
    attempts = sql(site, "SELECT * FROM attempts WHERE node_at IS NOT NULL")
    for series in found["series"]:
        own = [each for each in attempts if each[by] == series["name"]]
        expected = [gpu_seconds(own, start, end) / (end - start).total_seconds() for start, end in steps]
        assert series["gpu"] == pytest.approx(expected, abs=1e-4)
    assert any(any(series["gpu"]) for series in found["series"])
    return {series["name"]: series for series in found["series"]}


@pytest.mark.parametrize(
    ("step", "span"), [("1m", timedelta(minutes=40)), ("1h", timedelta(hours=40)), ("1d", timedelta(days=40))]
)
def test_each_step_is_the_mean_of_the_attempts_before_and_after_they_are_booked(site, step, span):
    scatter(site, span, seed=step)
    check_timeline(site, "cluster", step, 30)
    wait_booked(site)
    check_timeline(site, "cluster", step, 30)
    check_timeline(site, "team", step, 1000)


def test_booked_hours_and_budgets_are_those_of_the_attempts(site):
    scatter(site, timedelta(days=40), seed=1)
    sql(site, "UPDATE attempts SET ended_at = now() WHERE gpu = 3")
    wait_booked(site)
    attempts = sql(site, "SELECT * FROM attempts WHERE team = 'blue'")
    report = site.api_for("blue").get("/usage", query={"since": "2020-01-01", "period": "day"})
    days = [datetime.fromisoformat(row["period"]).replace(tzinfo=UTC) for row in report["rows"]]
    hours = [gpu_seconds(attempts, day, day + timedelta(days=1)) / 3600 for day in days]
    assert [row["gpu_hours"] for row in report["rows"]] == pytest.approx(hours, abs=1e-5)
    now = datetime.fromisoformat(report["until"])
    assert sum(hours) == pytest.approx(gpu_seconds(attempts, now - timedelta(days=50), now) / 3600)
    assert all(hours), "a day whose stints were all taken back has no row"
    month = now.replace(day=1, hour=0, minute=0, second=0, microsecond=0)
    assert report["teams"][0]["budget"]["spent"] == pytest.approx(gpu_seconds(attempts, month, now) / 3600)


def test_what_still_runs_counts_until_now_and_an_operator_sees_it_in_every_queue(site):
    red = site.api_for("red")
    task_id = site.submit(sleep(), "west", red, resources={"gpu": 8, "cpu": 3})
    site.wait(task_id, "running", api=red)
    sql(site, "UPDATE attempts SET node_at = now() - interval '9 hours' WHERE task_id = $1", task_id)
    west = check_timeline(site, "cluster", "10m", 12)["west"]
    assert min(west["gpu"]) >= 8
    assert min(west["cpu"]) >= 3

    queues = {each["name"]: each for each in site.api.get("/queues", query={"all_teams": True})["items"]}
    assert (queues["west"]["active"], queues["west"]["room"]) == (1, None)
    assert (queues["east"]["max_time_limit"], queues["east"]["grace"]) == (3600, 7)
    spans = red.get("/tasks/{task_id}/journey", task_id=task_id)["spans"]
    assert [span["attributes"]["attempt"] for span in spans if span["name"] == "cluster"] == ["1"]

    red.post("/tasks/{task_id}/abort", task_id=task_id)
    site.wait_released(site.wait(task_id, api=red)["id"], red)
    check_timeline(site, "cluster", "10m", 12)


def test_a_member_sees_their_team_and_their_clusters_totals(site):
    blue = site.api_for("blue", "boss", "admin")
    scatter(site, timedelta(days=5), seed=2)

    def curves(api, by):
        found = api.get("/usage/timeline", query={"by": by, "step": "1d", "points": 8})["series"]
        return {series["name"]: max(series["gpu"][:-2]) for series in found}

    assert curves(blue, "team") == {"blue": curves(site.api, "team")["blue"]}
    assert curves(blue, "cluster") == {"east": curves(site.api, "cluster")["east"]}
    with pytest.raises(Forbidden, match="only an operator"):
        blue.get("/queues", query={"all_teams": True})
    with pytest.raises(Forbidden):
        blue.get("/setup/file")
    assert "gpu_hours" in site.api.get("/setup/file")["text"]


@pytest.mark.parametrize("query", [{"points": 1001}, {"step": "5s"}, {"by": "user"}])
def test_a_bad_query_is_refused_by_name(site, query):
    with pytest.raises(Invalid, match=next(iter(query))):
        site.api.get("/usage/timeline", query=query)


@pytest.mark.slow
def test_a_backlog_of_many_batches_is_booked_whole(start_stack):
    stack = start_stack()
    task_id = stack.api.post("/tasks", {"name": "old", "command": ["true"]})["id"]
    add = """INSERT INTO attempts (id, task_id, number, team, "user", project, cluster, resources, traceparent,
            outcome, node_at, ended_at, released_at)
        SELECT md5(n::text), $1, n, 'default', 'ada', 'Old', 'local', '{"gpu": 2}', '', 'completed',
            ended - interval '30 minutes', ended, ended
        FROM generate_series($2::int, $3::int) AS n, LATERAL (SELECT now() - n * interval '1 minute') AS t (ended)"""
    # By its sixth run Postgres may settle on one plan, which it makes for a table that is nearly empty.
    for first, last in [*((each, each) for each in range(1, 7)), (7, 30_000)]:
        sql(stack, add, task_id, first, last)
        wait_booked(stack)
    [row] = stack.api.get("/usage", query={"since": "2020-01-01", "team": "default"})["rows"]
    assert row["gpu_hours"] == 30_000
