"""The light list, the counts, and that the cells of tasks at rest change no answer."""

import asyncio
import math
import random
from collections import Counter

import asyncpg
import pytest

from crossdock._api import new_id
from crossdock._tracking.records import Scalars, SingleValue
from crossdock.errors import Invalid
from crossdock_chassis.database import Database, _use_json
from crossdock_scheduler.store import cells, listing, narrowing
from crossdock_scheduler.store.columns import Bound
from crossdock_scheduler.store.selection import Filters, Selection
from tests.harness.waiting import wait_until

LONG = "x" * 130
SORTS = [
    "param:Args/lr",
    "param:Args/size",
    "metric:loss/eval",
    "min:loss/eval",
    "metric:score",
    "metric:never",
]
SORTS += ["name", "status", "duration", "ended_at", "priority", "last_iteration"]
CONDITIONS = ["param:Args/lr<0.01", "param:Args/lr=1e-3", "param:Args/lr=auto", "param:Args/lr=None"]
CONDITIONS += [
    'param:Args/lr="10"',
    "param:Args/lr~0",
    "param:Args/lr!=10",
    "param:Args/size>=16",
    "metric:score",
]
CONDITIONS += [
    "metric:loss/eval=nan",
    "max:loss/eval>1",
    "name~END",
    "name=b",
    "name>a",
    "status=draft",
    "duration<1h",
]
PLAIN = [
    {"status": ["draft"]},
    {"status": ["completed", "failed"]},
    {"tag": ["Red"]},
    {"name": "end"},
    {},
    {},
]


def in_scheduler(stack, work):
    async def run():
        options = {"min_size": 1, "init": _use_json, "server_settings": {"search_path": "scheduler"}}
        async with asyncpg.create_pool(stack.database_url, **options) as pool:
            return await work(Database(pool, "scheduler", None))

    return asyncio.run(run())


def wait_for_rest(runs):
    changed = "SELECT count(*) FROM changed_tasks JOIN tasks ON position = task WHERE project = $1"
    wait_until(lambda: not in_scheduler(runs.stack, lambda db: db.fetchval(changed, runs.name)))


def rows(runs, **query):
    return runs.api.get("/tasks/rows", query={"project": runs.name} | query)


def test_a_row_has_the_columns_asked_for_and_nothing_bulky(new_project):
    runs = new_project()
    reported = [Scalars("loss", "eval", [0, 1], [0.5, math.nan], [0, 0]), SingleValue("big", 1e300, 0)]
    runs.add("a", {"lr": "1e-4", "note": "é" * 5000}, reported, comment="x" * 500_000, tags=["red"])
    runs.add("b")
    wanted = [
        "metric:loss/eval",
        "min: loss/eval",
        "max:big",
        "param:Args/lr",
        "param:Args/note",
        "param:Args/no",
    ]
    wait_until(lambda: rows(runs, column=wanted)["items"][1]["metrics"])

    page = rows(runs, column=wanted)
    bare, full = page["items"]
    assert (bare["name"], bare["status"], bare["metrics"], bare["parameters"]) == ("b", "draft", {}, {})
    assert full["metrics"] == {"metric:loss/eval": "NaN", "min: loss/eval": 0.5, "max:big": 1e300}
    assert full["parameters"] == {"param:Args/lr": "1e-4", "param:Args/note": "é" * 256}
    assert (full["status"], full["tags"], full["last_iteration"]) == ("completed", ["red"], 1)
    assert len(str(page)) < 3000
    assert [
        rows(runs, limit=1, **query)["total"] for query in ({}, {"status": "draft"}, {"where": "name"})
    ] == [2, 1, 2]
    assert runs.stack.api_for("red").get("/tasks/rows", query={"project": runs.name})["total"] == 0
    with pytest.raises(Invalid, match="neither a metric nor a parameter"):
        rows(runs, column="name")


@pytest.mark.slow
def test_counts_and_names_follow_each_change_before_and_after_it_comes_to_rest(new_project):
    runs, other = new_project(), new_project()
    ids = [runs.add("run", {"lr": "1"}, [SingleValue("score", 1, 0)]) for _ in range(3)]
    drafts = [runs.add("draft", {name: "1"}) for name in ("lr", "size", "seed")]
    wait_until(lambda: len(runs.listed(where="metric:score")) == 3)

    def check(names):
        projects = {each["name"]: each for each in runs.api.pages("/projects")}
        for name in projects.keys() & {runs.name, other.name}:
            tasks = list(runs.api.pages("/tasks", {"project": name}))
            assert +Counter(projects[name]["tasks"]) == Counter(task["status"] for task in tasks)
            assert projects[name]["active_at"] >= max(task["updated_at"] for task in tasks)
        used = runs.api.pages("/tasks/columns", {"project": runs.name})
        assert {each["name"]: each["tasks"] for each in used} == names

    for _ in range(2):
        check({"score": 3, "Args/lr": 4, "Args/size": 1, "Args/seed": 1})
        wait_for_rest(runs)
    runs.api.delete(f"/tasks/{ids[0]}")
    runs.api.post(f"/tasks/{ids[1]}/reset")
    runs.api.patch(f"/tasks/{ids[1]}", {"patch": {"name": "again"}})
    runs.api.patch(f"/tasks/{drafts[1]}", {"patch": {"project": other.name}})
    runs.api.patch(f"/tasks/{drafts[2]}", {"patch": {"parameters": {"Args": {"new": {"value": "1"}}}}})
    scored = len(runs.listed(where="metric:score"))
    for _ in range(2):
        check({"score": scored, "Args/lr": 3, "Args/seed": 1, "Args/new": 1})
        wait_for_rest(runs)


def add_at_random(runs, chance):
    choices = {
        "lr": ["0.001", "1e-3", "10", "Auto", "cosine", None, "NaN", LONG],
        "size": ["8", "16", "-inf"],
    }
    parameters = {name: chance.choice(values) for name, values in choices.items() if chance.random() < 0.8}
    losses = chance.choices([0.5, 1, 2, chance.random(), math.nan, math.inf], k=2)
    reported = [Scalars("loss", "eval", [0, chance.randint(1, 3)], losses, [0, 0])]
    reported += [SingleValue("score", chance.randrange(3), 0)] * (chance.random() < 0.2)
    fields = {"tags": chance.sample(["Red", "red"], chance.randrange(3)), "priority": chance.randrange(2)}
    name = chance.choice(["a", "B", "the end", f"{LONG} end", LONG])
    return runs.add(name, parameters, *[reported] * (chance.random() < 0.7), **fields)


async def pages(db, team, query, narrowed):
    found, cursor, uses = [], None, 0
    while cursor or not found:
        wanted = Selection(team, Filters(**query, cursor=cursor))
        among = await narrowing.candidates(db, wanted) if narrowed else None
        page, cursor = await listing.read(db, wanted, among, "SELECT id FROM tasks", Bound())
        found.append([row["id"] for row in page])
        uses += among is not None
    return found, uses


@pytest.mark.slow
def test_any_list_is_the_same_from_cells_as_from_the_tasks(new_project, monkeypatch):
    runs, chance = new_project(), random.Random(1)
    runs.api = runs.stack.api_for("blue")
    ids = [add_at_random(runs, chance) for _ in range(50)]
    wait_for_rest(runs)
    for task_id in ids[:30:6]:
        runs.api.patch(f"/tasks/{task_id}", {"patch": {"name": new_id(), "tags": ["Red"]}})
    runs.api.delete(f"/tasks/{ids[31]}")
    add_at_random(runs, chance)

    async def compare(db):
        uses = 0
        async with db.transaction() as tx:
            await tx.execute(cells.ONE_MOMENT)
            assert await tx.fetchval("SELECT count(*) FROM changed_tasks WHERE team = 'blue'")
            for _ in range(200):
                monkeypatch.setattr(narrowing, "FEW", chance.choice([0, 0, 12, 2000]))
                monkeypatch.setattr(narrowing, "LONGEST_WALK", chance.choice([12, 10_000, 10_000]))
                sorts = chance.sample(SORTS, chance.choice([0, 1, 1, 1, 2]))
                query = chance.choice(PLAIN) | {"project": runs.name, "limit": chance.choice([3, 7, 11])}
                query["sort"] = [chance.choice(["", "-"]) + each for each in sorts]
                query["where"] = chance.sample(CONDITIONS, chance.choice([0, 0, 1, 1, 2]))
                on_sort = [each for each in CONDITIONS if sorts and each.startswith(sorts[0])]
                query["where"] += chance.sample(on_sort, min(len(on_sort), chance.randrange(3)))
                found, used = await pages(tx, "blue", query, narrowed=True)
                assert found == (await pages(tx, "blue", query, narrowed=False))[0], query
                uses += used
        return uses

    assert in_scheduler(runs.stack, compare) > 200
