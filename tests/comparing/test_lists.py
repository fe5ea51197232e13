import hashlib
import json
import math

import pytest

from crossdock import Task, _task_query
from crossdock._columns import Column
from crossdock._tracking.records import Scalars, SingleValue
from crossdock.errors import Invalid
from tests.harness.waiting import wait_until

ODD = """it's "top>5"; {0} $1 %s\\"""


def losses(*values):
    return Scalars("val/loss", "eval", range(len(values)), values, [0] * len(values))


@pytest.fixture(scope="module")
def runs(new_project):
    runs = new_project()
    runs.add("a", {"lr": "0.001", "size": "8", ODD: "1"}, [losses(3, 0.1, 1), SingleValue(ODD, 2, 0)])
    runs.add(
        "b", {"lr": "1e-4", "size": "16", "seed": str(2**63 + 1)}, [losses(2, 0.5), SingleValue(ODD, 1, 0)]
    )
    runs.add("c", {"lr": "auto", "size": "8", "seed": str(2**63)}, [losses(0.3, math.nan)])
    runs.add("d", {"lr": None, "size": "16"}, [losses(1, math.inf)])
    runs.add("e", {"lr": "Cosine", "size": "8"}, priority=3)
    runs.add("f", {"lr": "10"})
    runs.add("g")
    wait_until(lambda: len(runs.listed(where="metric:val/loss/eval")) == 4)
    return runs


@pytest.mark.parametrize(
    ("sort", "order"),
    [
        ("param:Args/lr", "bafcegd"),
        ("-param:Args/lr", "fabecgd"),
        ("param:Args/seed", "cbgfeda"),
        ("metric:val/loss/eval", "badgfec"),
        ("-metric:val/loss/eval", "dabgfec"),
        ("min:val/loss/eval", "acbdgfe"),
        ("-max:val/loss/eval", "dabcgfe"),
        (f"-{Column('max', ODD)}", "abgfedc"),
        (["-param:Args/size", "name"], "bdacefg"),
        (["status", "-last_iteration"], "adcbgfe"),
        ("-priority", "egfdcba"),
        ("ended_at", "abcdgfe"),
    ],
)
def test_tasks_sort_by_any_column_with_those_that_lack_it_last(runs, sort, order):
    assert runs.listed(sort=sort) == list(order)


@pytest.mark.parametrize(
    ("where", "found"),
    [
        ("param:Args/lr<0.01", "ba"),
        ("param:Args/lr=0.0001", "b"),
        ('param:Args/lr="0.0001"', ""),
        ("param:Args/lr!=1e-3", "fedcb"),
        ("param:Args/lr=None", "d"),
        ("param:Args/lr~COS", "e"),
        ("param:Args/lr<b", "c"),
        (f"param:Args/seed={2**63}", "c"),
        (f"{Column('param', f'Args/{ODD}')}=1", "a"),
        (f"name={ODD}", ""),
        ("metric:val/loss/eval>0.5", "da"),
        ("metric:val/loss/eval=nan", "c"),
        ("metric:val/loss/eval<inf", "ba"),
        ("min:val/loss/eval=0.1", "a"),
        ("metric:never", ""),
        (["param:Args/size=8", "status!=draft"], "ca"),
        (["duration<1h", "created_at>2020-01-01"], "dcba"),
        ("created_at<2020-01-01T00:00+01:00", ""),
    ],
)
def test_tasks_filter_by_any_column(runs, where, found):
    assert runs.listed(where=where) == list(found)


@pytest.mark.parametrize(
    ("query", "cause"),
    [
        ({"sort": "duraton"}, 'did you mean "duration"'),
        ({"where": "metric:loss<low"}, "is a number"),
        ({"where": "metric:loss~1"}, "is not text"),
        ({"where": "status=done"}, "Choose from draft"),
        ({"where": "duration>long"}, "not a duration"),
        ({"where": "created_at>monday"}, "is a time"),
        ({"where": "name="}, "has no value"),
        ({"where": "name=\0"}, "NUL"),
        ({"sort": ["name"] * 6}, "at most 5"),
        ({"sort": "name", "cursor": "7"}, "not from a list with this sort"),
        ({"cursor": "nonsense"}, "not from a list with this sort"),
    ],
)
def test_a_bad_query_is_refused_with_its_cause(stack, query, cause):
    with pytest.raises(Invalid, match=cause):
        stack.api.get("/tasks", query=query)


def test_a_cursor_outlives_its_task_and_holds_to_its_sort(new_project):
    runs = new_project()
    ids = [runs.add(name, {"note": name + "é" * 50_000}) for name in "abcd"]
    query = {"project": runs.name, "sort": "param:Args/note", "limit": 2}
    cursor = runs.api.get("/tasks", query=query)["next_cursor"]
    runs.api.delete(f"/tasks/{ids[1]}")
    runs.add("early", {"note": "0"})
    runs.api.patch(f"/tasks/{ids[2]}", {"parameters": {"Args/note": "z"}})

    assert [each["name"] for each in runs.api.get("/tasks", query=query | {"cursor": cursor})["items"]] == [
        "d",
        "c",
    ]
    assert runs.listed(sort="param:Args/note") == ["early", "a", "d", "c"]
    with pytest.raises(Invalid, match="this sort"):
        runs.api.get("/tasks", query=query | {"cursor": cursor, "sort": "-param:Args/note"})


def test_the_names_in_use_are_listed_to_their_team_alone(stack, runs):
    found = list(stack.api.pages("/tasks/columns", {"project": runs.name}))
    assert [(each["kind"], each["name"], each["tasks"]) for each in found] == [
        ("metric", ODD, 2),
        ("metric", "val/loss/eval", 4),
        ("param", f"Args/{ODD}", 1),
        ("param", "Args/lr", 6),
        ("param", "Args/seed", 2),
        ("param", "Args/size", 5),
    ]
    assert [len(runs.listed(where=each["column"])) for each in found] == [each["tasks"] for each in found]
    other = stack.api_for("red")
    assert list(other.pages("/tasks/columns", {"project": runs.name})) == []
    assert list(other.pages("/tasks", {"project": runs.name, "sort": "param:Args/lr"})) == []


def test_many_names_come_in_pages(new_project):
    runs = new_project()
    runs.add("wide", {f"p{number}": "1" for number in range(5000)})
    runs.add("other", {"z": "1"})
    names = [each["name"] for each in runs.api.pages("/tasks/columns", {"project": runs.name})]
    assert names == sorted(["Args/z", *(f"Args/p{number}" for number in range(5000))])


def test_the_sdk_takes_short_names_and_clearmls(runs, user):
    def listed(sort=None, where=None, **task_filter):
        found = Task.get_tasks(runs.name, sort=sort, where=where, task_filter=task_filter)
        return "".join(task.name for task in found)

    def md5(text):
        return hashlib.md5(text.encode()).hexdigest()

    assert listed("-eval", ["lr < 1"]) == "ab"
    assert listed(where="metric:not yet reported<1") == ""
    assert listed(order_by=[f"last_metrics.{md5('val/loss')}.{md5('eval')}.min_value"]) == "acbdgfe"
    assert listed(order_by=[f"-last_metrics.{md5('Summary')}.{md5(ODD)}.value"])[:2] == "ab"
    assert listed(order_by=["-hyperparams.Args.lr.value"], status=["completed"]) == "abcd"
    assert listed(order_by=["created"]) == "abcdefg"
    with pytest.raises(Invalid, match="not page_size"):
        listed(page_size=3)
    with pytest.raises(Invalid, match='did you mean "param:Args/size"'):
        listed("sise")


def test_a_short_name_that_fits_two_columns_is_refused(new_project):
    runs = new_project()
    runs.add("a", {"encoder/lr": "1", "decoder/lr": "2"})
    with pytest.raises(Invalid, match="could be param:Args/decoder/lr, param:Args/encoder/lr"):
        _task_query.Names(runs.api, runs.name).find(Column("", "lr"))


def test_the_command_shows_the_columns_that_it_was_asked_about(stack, runs):
    def task(*words, **options):
        return stack.cli("task", *words, "--project", runs.name, **options)

    printed = task("list", "--sort", "-min:val/loss", "--where", "lr<1", "--column", "eval").stdout
    assert [line.split()[1:] for line in printed.splitlines()] == [
        ["NAME", "STATUS", "min:val/loss/eval", "Args/lr", "val/loss/eval"],
        ["b", "completed", "0.5", "1e-4", "0.5"],
        ["a", "completed", "0.1", "0.001", "1"],
    ]
    mistyped = task("list", "--sort", "metric:val/los/eval", check=False)
    assert mistyped.returncode == 1
    assert 'did you mean "metric:val/loss/eval"?' in mistyped.stderr
    assert "param:Args/lr" in [each["column"] for each in json.loads(task("columns", "--json").stdout)]
