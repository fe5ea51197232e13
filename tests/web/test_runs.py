"""Pipelines and sweeps in the browser."""

import re
import sys

import pytest
from playwright.sync_api import expect

from crossdock._api import new_id
from tests.web.checks import axe

TRIAL = """
import argparse
from crossdock import Task

task = Task.init()
parser = argparse.ArgumentParser()
parser.add_argument("--x", type=int, default=0)
task.get_logger().report_scalar("loss", "eval", (parser.parse_args().x - 2) ** 2, 1)
"""


def press(scope, name):
    scope.get_by_role("button", name=name, exact=True).click()


def draft(stack, source):
    return stack.api.post(
        "/tasks", {"id": new_id(), "name": "base", "command": [sys.executable, "-c", source]}
    )["id"]


def start(stack, steps, **fields):
    body = {"id": new_id(), "name": "<i>Nightly</i>", "queue": "local", "steps": steps}
    return stack.api.post("/pipelines", body | fields)["id"]


def box(page, name):
    return page.get_by_role("group", name="Graph of the steps").get_by_role(
        "button", name=re.compile(f"^{name} ")
    )


@pytest.mark.slow
def test_hundreds_of_steps_are_walked_by_keyboard_and_the_pipeline_is_aborted_and_deleted(
    stack, page, project
):
    base = draft(stack, "import time; time.sleep(600)")
    parts = [{"name": f"part{at:03}", "base_task_id": base, "parents": ["first"]} for at in range(300)]
    pipeline = start(stack, [{"name": "first", "base_task_id": base}, *parts], project=project)
    try:
        page.goto(f"/pipelines/{pipeline}")
        page.locator("button[aria-pressed]").first.focus()
        for key in ("ArrowRight", "ArrowDown"):
            page.keyboard.press(key)
        expect(page).to_have_url(re.compile("step=part001"))
        expect(page.get_by_role("heading", name="part001")).to_be_visible()
        page.goto(f"/pipelines/{pipeline}?step=part299")
        expect(page.locator("button[aria-pressed=true]")).to_be_in_viewport()

        page.get_by_text("Abort", exact=True).click()
        press(page.get_by_role("dialog"), "Abort pipeline")
        page.get_by_text("Delete", exact=True).click()
    except BaseException:
        stack.api.post(f"/pipelines/{pipeline}/abort", {})
        raise
    press(page.get_by_role("dialog"), "Delete pipeline")
    expect(page).to_have_url(re.compile("/pipelines$"))
    assert list(stack.api.pages("/pipelines", query={"project": project})) == []


@pytest.mark.slow
def test_a_failed_step_leads_the_page_and_a_rerun_with_a_new_value_reuses_the_rest(stack, page):
    good, picky = draft(stack, "pass"), draft(stack, "import os; assert os.environ['MODE'] == 'right'")
    steps = [
        {"name": "prepare", "base_task_id": good},
        {
            "name": "train",
            "base_task_id": picky,
            "parents": ["prepare"],
            "patch": {"env": {"MODE": "${pipeline.mode}"}},
        },
        {"name": "report", "base_task_id": good, "parents": ["train", "prepare"]},
    ]
    pipeline = start(stack, steps, parameters={"mode": "wrong", "epochs": 2})
    page.goto(f"/pipelines/{pipeline}")
    expect(box(page, "report")).to_contain_text("skipped")
    expect(box(page, "train")).to_have_attribute("aria-pressed", "true")
    task_id = stack.api.get(f"/pipelines/{pipeline}")["steps"][1]["task_id"]
    expect(page.get_by_role("link", name="Open the task")).to_have_attribute("href", f"/tasks/{task_id}")
    axe(page)

    press(page, "Rerun")
    page.get_by_role("textbox", name="epochs").fill("three")
    expect(page.get_by_role("button", name="Start the rerun")).to_be_disabled()
    page.get_by_role("textbox", name="epochs").fill("3")
    page.get_by_role("textbox", name="mode").fill("right")
    press(page, "Start the rerun")
    expect(box(page, "prepare")).to_contain_text("reused")
    expect(box(page, "report")).to_contain_text("completed")
    rerun = stack.api.get(f"/pipelines/{page.url.rsplit('/', 1)[1]}")
    assert (rerun["rerun_of"], rerun["parameters"]) == (pipeline, {"mode": "right", "epochs": 3})


@pytest.mark.slow
def test_a_sweeps_trials_are_plotted_and_ranked_as_they_end(stack, page):
    search = {"space": {"Args/x": {"values": [0, 2, 3]}}, "objective": "loss/eval", "method": "grid"}
    body = {"id": new_id(), "base_task_id": draft(stack, TRIAL), "queues": ["local"], "early_stop": None}
    sweep = stack.api.post("/sweeps", body | search)["id"]
    page.goto(f"/sweeps/{sweep}")
    expect(page.get_by_role("img", name="loss/eval by Args/x")).to_have_attribute(
        "data-points", "3", timeout=90_000
    )
    rows = page.get_by_role("table", name="Trials").locator("tbody tr")
    expect(rows.locator("td:nth-child(5)")).to_have_text(["2", "3", "0"])
    by_value = [
        trial["task_id"]
        for trial in sorted(stack.api.get(f"/sweeps/{sweep}")["trials"], key=lambda each: each["value"])
    ]
    expect(page.get_by_role("link", name="Compare the top 3")).to_have_attribute(
        "href", f"/compare?task={'&task='.join(by_value)}"
    )
    page.get_by_role("tab", name="Curves of the best").click()
    expect(page.get_by_role("figure").get_by_role("button", name="Trial")).to_have_count(3)
    press(page, "Delete")
    press(page, "Delete sweep")
    expect(page).to_have_url(re.compile("/sweeps$"))
