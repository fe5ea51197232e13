"""Projects, the table of tasks and the comparison, in the browser."""

import re
from collections import Counter

import pytest
from playwright.sync_api import expect

from crossdock._api import new_id
from tests.harness.waiting import wait_until
from tests.scheduler.world import setup_of
from tests.web.checks import axe


@pytest.fixture
def project():
    return f"Tables {new_id()[:6]}"


def draft(api, project, name, lr=0.1, **fields):
    parameters = {"Args": {"lr": {"value": str(lr), "type": "float"}, "seed": {"value": "1"}}}
    task = {"name": name, "project": project, "command": ["sleep", "600"], "parameters": parameters}
    return api.post("/tasks", task | fields)["id"]


def names(page):
    return page.get_by_role("table", name="Tasks").get_by_role("link")


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def test_the_table_is_live_and_keeps_its_sort_and_conditions_in_the_address(stack, page, project):
    for name, lr in (("small", 1e-4), ("large", 0.1), ("<b>middle</b>", 5e-4)):
        draft(stack.api, project, name, lr)
    page.goto(f"/tasks?project={project}")
    press(page, "Args lr")
    expect(names(page)).to_have_text(["small", "<b>middle</b>", "large"])
    condition = page.get_by_role("combobox", name="Add a condition")
    condition.fill("lr<1e-3")
    condition.press("Enter")
    expect(names(page)).to_have_text(["small", "<b>middle</b>"])
    page.reload()
    expect(names(page)).to_have_text(["small", "<b>middle</b>"])
    draft(stack.api, project, "least", 1e-5)
    expect(names(page)).to_have_text(["least", "small", "<b>middle</b>"])
    press(page, "Remove param:Args/lr<1e-3")
    expect(names(page)).to_have_count(4)


@pytest.mark.slow
def test_selected_tasks_are_compared(stack, page, project):
    for name, lr in (("one", 0.1), ("two", 0.2), (f"{project} three", 0.3)):
        draft(stack.api, project, name, lr)
    page.goto(f"/tasks?project={project}")
    for name in ("one", "two"):
        page.get_by_role("checkbox", name=f"Select {name}").check()
    press(page, "Compare")
    cells = page.get_by_role("table", name="Parameters").get_by_role("cell")
    expect(cells).to_have_text(["Args/lr", "0.1", "0.2"])
    page.get_by_role("combobox", name="Add a task").fill(f"{project} th")
    page.get_by_role("option", name="three").click()
    press(page, "Remove one")
    page.get_by_role("switch", name="Show all parameters").click()
    expect(cells).to_have_text(["Args/lr", "0.2", "0.3", "Args/seed", "1", "1"])


@pytest.mark.slow
def test_pages_follow_each_other_and_columns_are_picked(stack, page, project):
    for number in range(55):
        draft(stack.api, project, f"run {number}")
    page.goto(f"/tasks?project={project}")
    press(page, "Next")
    expect(page.get_by_text("51\N{EN DASH}55 of 55")).to_be_visible()
    press(page, "Columns")
    page.get_by_role("checkbox", name="Args/seed").click()
    expect(page.get_by_role("columnheader", name="seed")).to_be_visible()
    page.keyboard.press("Escape")
    expect(names(page)).to_have_text([f"run {number}" for number in range(4, -1, -1)])
    press(page, "Previous")
    expect(page.get_by_text("1\N{EN DASH}50 of 55")).to_be_visible()
    press(page, "Next")
    page.get_by_role("searchbox", name="Search by name").fill("run 54")
    expect(names(page)).to_have_text(["run 54"])


@pytest.mark.slow
def test_a_rows_menu_works_by_keyboard_and_a_viewer_has_none(stack, visit, project):
    member = stack.api_for("red")
    draft(member, project, "only")
    viewer = visit(stack.url, stack.api_for("red", "linus", "viewer")).page
    viewer.goto(f"/tasks?project={project}")
    viewer.get_by_role("checkbox", name="Select only").check()
    expect(viewer.get_by_role("button", name="Compare")).to_be_visible()
    expect(viewer.get_by_role("button", name=re.compile("Actions for|Delete|Enqueue"))).to_have_count(0)

    page = visit(stack.url, member).page
    page.goto(f"/tasks?project={project}")
    menu = page.get_by_role("button", name="Actions for only")
    for confirms in (False, True):
        menu.press("Enter")
        page.get_by_role("menuitem", name="Delete").press("Enter")
        expect(page.get_by_role("dialog").locator(":focus")).to_have_count(1)
        if confirms:
            page.get_by_role("button", name="Delete").press("Enter")
        else:
            page.keyboard.press("Escape")
            expect(menu).to_be_focused()
    expect(viewer.get_by_text("This project has no tasks yet")).to_be_visible()


@pytest.mark.slow
def test_a_new_team_is_welcomed_and_sends_tasks_in_bulk(start_stack, visit):
    setup = setup_of({"one": {"cpu": 4}, "two": {"cpu": 4}}, {"red": {"limit": {"cpu": 1}}})
    setup["teams"]["red"]["queues"] = ["any"]
    stack = start_stack(setup)
    api = stack.api_for("red")
    page = visit(stack.url, api).page
    page.goto("/projects")
    expect(page.get_by_text(f"crossdock login {stack.url}")).to_contain_text("--queue any")
    axe(page)
    press(page, "New project")
    page.get_by_role("textbox", name="Name").fill("Chat / Small")
    press(page, "Make project")
    expect(page.get_by_text("--project Chat/Small")).to_be_visible()

    first, _ = (draft(api, "Chat/Small", name) for name in ("first", "second"))
    draft(api, "Chat/Small", "empty", command=[])
    for name in ("first", "empty", "second"):
        page.get_by_role("checkbox", name=f"Select {name}").check()
    press(page, "Enqueue")
    dialog = page.get_by_role("dialog")
    expect(dialog).to_contain_text("Room for 1 task")
    dialog.get_by_role("combobox", name="Queue").click()
    expect(page.get_by_role("option")).to_have_count(1)
    dialog.get_by_role("combobox", name="Queue").click()
    dialog.get_by_role("combobox", name="Cluster").click()
    page.get_by_role("option", name="two").click()
    press(dialog, "Enqueue")
    expect(dialog.get_by_role("alert")).to_contain_text(re.compile("2 of 3 tasks.*has no command"))
    expect(dialog).to_contain_text("No room now")
    press(dialog, "Cancel")
    assert stack.wait(first, "running", api=api)["attempts"][0]["cluster"] == "two"
    expect(page.get_by_role("row", name="second")).to_contain_text("within its limit of 1 CPU")
    assert "none" in stack.cli("queue", "list", env={"CROSSDOCK_TOKEN": api.credentials.token}).stdout.split()

    home = visit(stack.url, api).page
    home.goto("/projects")
    expect(home.get_by_role("link", name="1 running in Chat/Small")).to_be_visible()
    press(page, "Abort 2")
    press(dialog, "Abort")
    wait_until(lambda: Counter(each["status"] for each in api.pages("/tasks")) == {"aborted": 2, "draft": 1})
    expect(home.get_by_role("link", name="1 running in Chat/Small")).to_be_hidden()
    expect(page.get_by_role("table").get_by_text("aborted")).to_have_count(2)
    page.get_by_role("checkbox", name="Select all on this page").check()
    press(page, "Delete")
    press(dialog, "Delete")
    expect(page.get_by_text("This project has no tasks yet")).to_be_visible()
