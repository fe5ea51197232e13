"""`crossdock usage`. Past hours come from real attempts whose times are then set back."""

import asyncio
import csv
import io
import json
from datetime import UTC, datetime

import asyncpg
import pytest

from crossdock.errors import Forbidden, Invalid, NotFound
from tests.harness.sleeping import cluster, sleep

FORMULA = '=HYPERLINK("x","y"), naïve'
SETUP = {
    "clusters": {"east": cluster(gpu_types={"a100": 8}), "west": cluster(gpu=8)},
    "queues": {name: {"resources": {"gpu": 1}, "targets": [{"cluster": name}]} for name in ("east", "west")},
    "teams": {
        "red": {"queues": ["east", "west"]},
        "blue": {"queues": ["east", "west"]},
        "green": {
            "queues": ["east"],
            "guaranteed": {"gpu": 2},
            "limit": {"gpu": 3},
            "budget": {"gpu_hours": 100, "period": "week"},
        },
    },
}
WINTER = {"since": "2024-01-01", "until": "2024-03-01"}


def sql(stack, statement, *values):
    async def execute():
        connection = await asyncpg.connect(stack.database_url, server_settings={"search_path": "scheduler"})
        await connection.execute(statement, *values)
        await connection.close()

    asyncio.run(execute())


def ran(stack, team, user, project, queue, gpu, began, ended):
    api = stack.api_for(team, user)
    task_id = stack.submit(sleep(0), queue, api, project=project, resources={"gpu": gpu})
    stack.wait_released(stack.wait(task_id, "completed", api=api)["id"], api)
    times = [datetime.fromisoformat(each).replace(tzinfo=UTC) for each in (began, ended)]
    sql(stack, "UPDATE attempts SET node_at = $2, ended_at = $3 WHERE task_id = $1", task_id, *times)
    return task_id


@pytest.fixture(scope="module")
def site(start_sleeping_stack):
    stack = start_sleeping_stack(SETUP)
    # 31 January 2024 was a Wednesday, and 5 February a Monday.
    ran(stack, "red", "ada", "Chat", "east", 2, "2024-01-31 22:00", "2024-02-01 03:00")
    deleted = ran(stack, "red", "bo", FORMULA, "west", 0.5, "2024-02-04 20:00", "2024-02-06 00:00")
    stack.api_for("red").delete("/tasks/{task_id}", task_id=deleted)
    ran(stack, "blue", "cy", "Chat", "west", 1, "2024-02-10 00:00", "2024-02-10 01:30")
    return stack


def hours(api, by, **query):
    report = api.get("/usage", query={"by": by, **WINTER, **query})
    keys = ["period"] * bool(report["period"]) + report["by"]
    return {" ".join(str(row[key]) for key in keys): row["gpu_hours"] for row in report["rows"]}


@pytest.mark.parametrize(
    ("by", "expected"),
    [
        ("team", {"blue": 1.5, "default": 0, "green": 0, "red": 24}),
        ("user", {"ada": 10, "bo": 14, "cy": 1.5}),
        ("project", {"blue Chat": 1.5, "red Chat": 10, f"red {FORMULA}": 14}),
        (["cluster", "gpu_type"], {"east a100": 10, "west None": 15.5}),
    ],
)
def test_hours_add_up_by_each_dimension_and_stay_when_their_task_is_deleted(site, by, expected):
    assert hours(site.api, by) == expected


@pytest.mark.parametrize(
    ("period", "expected"),
    [
        ("day", {"2024-01-31": 4, "2024-02-01": 6, "2024-02-04": 2, "2024-02-05": 12}),
        ("week", {"2024-01-29": 12, "2024-02-05": 12}),
        ("month", {"2024-01-01": 4, "2024-02-01": 20}),
    ],
)
def test_hours_are_split_at_the_bounds_of_periods(site, period, expected):
    assert hours(site.api_for("red"), "team", period=period) == {
        f"{day} red": n for day, n in expected.items()
    }


def test_hours_are_cut_to_the_time_asked_for(site):
    red = site.api_for("red")
    assert hours(red, "user", since="2024-02-01T02:00+01:00", until="2024-02-05") == {"ada": 4, "bo": 2}
    assert hours(red, "user", since=None, until="2024-02-01") == {"ada": 4}
    assert hours(red, "user", since="0001-01-01T00:00+14:00", until="9999-12-31") == {"ada": 10, "bo": 14}
    assert hours(red, "user", project="' OR true --") == {}
    with pytest.raises(Invalid, match="before `until`"):
        hours(red, "user", since="2024-03-01")


def test_a_member_sees_only_their_team(site):
    boss = site.api_for("blue", "boss", "admin")
    assert hours(boss, "cluster") == {"west": 1.5}
    assert hours(boss, "user", user="ada") == {}
    assert [team["name"] for team in boss.get("/usage")["teams"]] == ["blue"]
    with pytest.raises(Forbidden):
        hours(boss, "user", team="red")
    assert hours(site.api, "user", team="blue") == {"cy": 1.5}
    with pytest.raises(NotFound, match='did you mean "blue"'):
        hours(site.api, "user", team="bleu")


def test_live_use_stands_beside_the_guarantee_limit_and_budget(site):
    green = site.api_for("green")
    site.local_run(green)
    task_id = site.submit(sleep(), "east", green, resources={"gpu": 2, "cpu": 3, "memory": "1Gi"})
    site.wait(task_id, "running", api=green)
    sql(site, "UPDATE attempts SET node_at = now() - interval '30 days' WHERE task_id = $1", task_id)

    report = green.get("/usage", query={"since": "2025-01-01"})
    [row], [team] = report["rows"], report["teams"]
    assert (row["attempts"], row["gpu"], row["cpu"], row["memory"]) == (1, 2, 3, 2**30)
    assert row["gpu_hours"] == pytest.approx(2 * 30 * 24, abs=1)
    assert team["used"]["gpu_types"] == {"a100": 2}
    renews, now = (datetime.fromisoformat(each) for each in (team["budget"]["renews_at"], report["until"]))
    assert f"{renews:%A %H:%M}" == "Monday 00:00"
    assert team["budget"]["spent"] == pytest.approx(2 * (168 - (renews - now).total_seconds() / 3600))
    assert green.get("/usage", query=WINTER)["rows"][0]["gpu"] == 0
    by_day = green.get("/usage", query={"since": "2025-01-01", "period": "day"})["rows"]
    assert [day["gpu"] for day in by_day] == [0] * 30 + [2]

    [line] = [line for line in site.cli("usage").stdout.splitlines() if line.startswith("green")]
    cells = [cell.strip() for cell in line.split("  ") if cell]
    assert (cells[1], *cells[4:6]) == ("2 GPU, 3 CPU, 1 GiB", "2 GPU", "3 GPU")
    assert cells[6].endswith("of 100 this week")

    green.post("/tasks/{task_id}/abort", task_id=task_id)
    site.wait_released(site.wait(task_id, api=green)["id"], green)
    assert green.get("/usage")["rows"][0]["gpu"] == 0


def test_a_name_in_the_csv_is_never_a_formula(site):
    options = ["usage", "--by", "project,month", "--since", "2024-02", "--until", "2024-03", "--team", "red"]
    rows = list(csv.DictReader(io.StringIO(site.cli(*options, "--csv").stdout)))
    assert {(row["period"], row["project"], row["gpu_hours"]) for row in rows} == {
        ("2024-02-01", "Chat", "6"),
        ("2024-02-01", f"'{FORMULA}", "14"),
    }
    assert FORMULA in [row["project"] for row in json.loads(site.cli(*options, "--json").stdout)["rows"]]


@pytest.mark.parametrize(
    ("options", "message"),
    [(["--by", "colour"], "Choose from team, user"), (["--since", "01/02/2024"], "Write it like 2027-01")],
)
def test_a_bad_option_says_what_would_do(site, options, message):
    refused = site.cli("usage", *options, check=False)
    assert refused.returncode == 1
    assert message in refused.stderr
