"""Making and editing a task in the browser."""

import re
import subprocess

import pytest
from playwright.sync_api import expect

from crossdock._api import new_id
from crossdock_proto.tasks import TaskSpec
from tests.web.checks import axe

SCRIPT = """
import argparse
parser = argparse.ArgumentParser()
parser.add_argument("--note")
print("note:", parser.parse_args().note)
"""
PARAMETERS = {
    "lr": {"value": "0.1", "type": "float"},
    "kind": {"value": "a", "type": "str", "choices": ["a", "b"]},
    "seed": {"value": "7", "type": "int", "edited": True},
}


@pytest.fixture
def repository(tmp_path):
    (tmp_path / "jobs").mkdir()
    (tmp_path / "jobs/train.py").write_text(SCRIPT)
    for words in (["init", "-b", "main"], ["add", "."], ["commit", "-m", "Train"]):
        author = ["-c", "user.name=Ada", "-c", "user.email=ada@example.org"]
        subprocess.run(["git", *author, *words], cwd=tmp_path, check=True, capture_output=True)
    return f"file://{tmp_path}"


def field(page, name):
    return page.get_by_role("textbox", name=name, exact=True)


def fill(page, values):
    for name, value in values.items():
        field(page, name).fill(value)


def choose(page, name, option):
    page.get_by_role("combobox", name=name, exact=True).click()
    page.get_by_role("option", name=option).click()


def press(page, name):
    page.get_by_role("button", name=name).click()


def landed(page):
    """The id of the task whose page the form led to."""
    expect(page).to_have_url(re.compile(r"/tasks/[0-9a-f]{32}$"))
    return page.url[-32:]


def stated(task):
    return {name: task[name] for name in TaskSpec.model_fields}


def draft(stack, **fields):
    task = {
        "name": "Draft",
        "command": ["python", "-c", "print('a b')\n"],
        "parameters": {"Args": PARAMETERS},
    }
    return stack.api.post("/tasks", task | fields)


def test_pasted_text_makes_the_task_that_the_sdk_makes(stack, page, repository):
    made = stack.python(
        "-c",
        f"""from crossdock import Task
print(Task.create("Web/Forms", repo="{repository}", branch="main", working_directory="jobs", script="train.py",
    packages=["tqdm", "six>=1"], docker="python:3.12").id)""",
    )
    expected = stated(stack.task(made.stdout.strip()))
    page.goto("/tasks/new?project=Web / Forms ")
    choose(page, "Packages", "A list")
    fill(
        page,
        {
            "Repository": f"\ufeff{repository} ",
            "Branch": " main",
            "Commit": expected["code"]["commit"],
            "Working directory": "jobs\u00a0",
            "Script": "train.py ",
            "Requirements": "\ufefftqdm \r\n six>=1\r\n",
            "Image": " python:3.12",
            "Memory": "lots",
        },
    )
    press(page, "Save as draft")
    expect(field(page, "Memory")).to_have_accessible_description(re.compile('"lots" is not a size'))
    expect(field(page, "Memory")).to_be_focused()
    field(page, "Memory").clear()
    press(page, "Save as draft")
    assert stated(stack.task(landed(page))) == expected


def test_an_edit_changes_only_what_was_changed(stack, page):
    unseen = {"patience": 77, "stop_signal": "SIGUSR1", "configuration": {"a": {"value": "b"}}}
    task = draft(stack, env={"PADDED": " x "}, packages={"conda": "numpy"}, time_limit=90.5, **unseen)
    page.goto(f"/tasks/{task['id']}/edit")
    fill(page, {"Args/lr": "fast", "CPUs": "0.5"})
    choose(page, "Args/kind", "b")
    press(page, "Leave Args/seed to the script")
    stack.api.patch("/tasks/{task_id}", {"patch": {"name": "Renamed meanwhile"}}, task_id=task["id"])

    page.get_by_role("link", name="Projects").click()
    press(page, "Keep editing")
    press(page, "Save as draft")
    expect(field(page, "Args/lr")).to_have_accessible_description('"fast" is not a number.')
    field(page, "Args/lr").fill("1e-3")
    press(page, "Save as draft")

    expected = stated(task) | {"name": "Renamed meanwhile", "resources": task["resources"] | {"cpu": 0.5}}
    recorded = expected["parameters"]["Args"]
    recorded["lr"] |= {"value": "0.001", "edited": True}
    recorded["kind"] |= {"value": "b", "edited": True}
    del recorded["seed"]
    assert stated(stack.task(landed(page))) == expected


@pytest.mark.slow
def test_a_task_from_git_runs_and_its_clone_takes_an_edit(stack, page, repository):
    page.goto("/tasks/new")
    fill(page, {"Repository": repository, "Script": "jobs/train.py", "Arguments": "--note 'two words'"})
    field(page, "CPUs").fill("1000")
    press(page, "Save and enqueue")
    expect(page.get_by_role("alert")).to_contain_text("can never fit")
    field(page, "CPUs").clear()
    press(page, "Save and enqueue")
    first = stack.wait(landed(page), "completed")
    assert "note: two words" in stack.console(first["id"])

    page.goto(f"/tasks/{first['id']}/edit")
    press(page, "Clone and edit")
    expect(field(page, "Commit")).to_have_value(first["code"]["commit"])
    fill(page, {"Args/note": "edited", "Branch": "main", "CPUs": "1000"})
    expect(field(page, "Commit")).to_be_empty()
    press(page, "Save and enqueue")
    expect(page.get_by_text("The draft was saved, but not enqueued.")).to_be_visible()
    field(page, "CPUs").clear()
    press(page, "Save and enqueue")
    assert "note: edited" in stack.console(stack.wait(landed(page), "completed")["id"])


@pytest.mark.slow
def test_the_folded_fields_are_saved(stack, page):
    page.goto("/tasks/new")
    page.get_by_text("Any program").click()
    for fold in ("Output and", "Variables and", "Datasets, models", "Several nodes", "Priority and"):
        press(page, fold)
    for row in ("variable", "dataset", "volume", "model"):
        press(page, f"Add {row}")
    fill(page, {"Command": "make all", "Output folder": "out", "Checkpoint folder": "/saves", "Nodes": "2"})
    fill(page, {"Name of variable 1": "MODE", "Value of variable 1": "fast", "Version of dataset 1": "3"})
    page.get_by_role("combobox", name="Name of dataset 1").fill("facts")
    page.get_by_role("combobox", name="Name of volume 1").fill("shared")
    choose(page, "Launcher", "mpi")
    page.get_by_role("checkbox", name="May be preempted").uncheck()
    axe(page)
    press(page, "Output and")
    press(page, "Save as draft")
    expect(field(page, "Checkpoint folder")).to_be_focused()
    field(page, "Checkpoint folder").fill("saves")
    press(page, "Save as draft")
    task = stack.task(landed(page))
    assert task == task | {
        "name": "make all",
        "command": ["make", "all"],
        "output_model": "out",
        "checkpoint_dir": "saves",
        "nodes": 2,
        "launcher": "mpi",
        "preemptible": False,
        "env": {"MODE": "fast"},
        "datasets": [{"name": "facts", "version": 3, "path": None}],
        "volumes": [{"name": "shared", "path": None}],
        "input_models": [],
    }


@pytest.mark.slow
def test_edits_of_a_draft_that_was_sent_meanwhile_go_into_a_clone(stack, page):
    task = draft(stack, project=new_id())
    page.goto(f"/tasks/{task['id']}/edit")
    field(page, "Args/lr").fill("0.5")
    stack.api.post("/tasks/{task_id}/enqueue", {"queue": "local"}, task_id=task["id"])
    press(page, "Clone as draft")
    clone = stack.task(landed(page))
    assert (clone["parent"], clone["parameters"]["Args"]["lr"]["value"]) == (task["id"], "0.5")


@pytest.mark.slow
def test_no_keystroke_is_lost_while_the_draft_changes(stack, page):
    task = draft(stack)
    page.goto(f"/tasks/{task['id']}/edit")
    field(page, "Name").press("End")
    page.keyboard.type(" one")
    stack.api.patch("/tasks/{task_id}", {"patch": {"project": "Moved"}}, task_id=task["id"])
    expect(page.get_by_role("link", name="Moved")).to_be_visible()
    page.keyboard.type(" two")
    expect(field(page, "Name")).to_have_value("Draft one two")
