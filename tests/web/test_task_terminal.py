"""A shell in a task, in the browser."""

import pytest
from playwright.sync_api import expect

from tests.harness.waiting import wait_until
from tests.web.checks import axe


@pytest.fixture
def task(stack):
    task_id = stack.submit(["sleep", "600"], env={"GREETING": "ahoy"})
    yield task_id
    stack.api.post("/tasks/{task_id}/abort", {}, task_id=task_id)


def open_shell(page, task):
    page.goto(f"/tasks/{task}/terminal")
    page.get_by_role("button", name="Open a shell").click()
    screen = page.get_by_role("group", name="Terminal")
    expect(screen).to_contain_text(f"{task[:8]}/0")
    return screen


def enter(page, command):
    page.keyboard.insert_text(command)
    page.keyboard.press("Enter")


def reasons(stack, task):
    return [each["reason"] for each in stack.api.get("/sessions", query={"task": task})["items"]]


@pytest.mark.slow
def test_the_owner_types_in_a_shell_and_leaves_it_by_keyboard(stack, page, task):
    screen = open_shell(page, task)
    enter(page, r"printf '\033[38;2;250;120;10m%s\033[0m\n' $GREETING")
    expect(screen.get_by_text("ahoy", exact=True)).to_have_css("color", "rgb(250, 120, 10)")

    page.keyboard.press("Shift+Tab")
    expect(page.get_by_role("button", name="Close the shell")).to_be_focused()
    page.keyboard.press("Tab")
    enter(page, "exit 3")
    expect(page.get_by_text("The shell exited with status 3.")).to_be_visible()
    wait_until(lambda: reasons(stack, task) == ["it exited with status 3"])


@pytest.mark.slow
def test_a_shell_follows_the_window_outlasts_a_flood_and_closes_with_its_page(stack, page, task):
    screen = open_shell(page, task)
    enter(
        page,
        'was=$(stty size); echo noted$?; while [ "$(stty size)" = "$was" ]; do sleep 0.1; done; echo resized$?',
    )
    expect(screen).to_contain_text("noted0")
    page.set_viewport_size({"width": 1500, "height": 900})
    expect(screen).to_contain_text("resized0")

    enter(page, "seq 500000; echo flooded$?")  # Over three times the credit that a stream starts with.
    expect(screen).to_contain_text("flooded0", timeout=90_000)
    enter(page, "echo flowing$?; yes")
    expect(screen).not_to_contain_text("flooded0")
    page.keyboard.press("Control+c")
    enter(page, "echo calm$((6 * 7))")
    expect(screen).to_contain_text("calm42", timeout=90_000)
    axe(page)

    page.get_by_role("link", name="Overview").click()
    wait_until(lambda: reasons(stack, task) == ["its user left"])
    open_shell(page, task)
    page.goto("/tasks")
    wait_until(lambda: reasons(stack, task) == ["its user left"] * 2)


@pytest.mark.slow
def test_it_says_why_there_is_no_shell(stack, page, visit, task):
    other = visit(stack.url, stack.api_for("default", user="grace", role="admin")).page
    other.goto(f"/tasks/{task}/terminal")
    expect(other.get_by_text("Only its owner may open a shell")).to_be_visible()

    open_shell(page, task)
    stack.api.post("/tasks/{task_id}/abort", {}, task_id=task)
    page.get_by_role("button", name="Done").click()
    expect(page.get_by_text("This task has ended")).to_be_visible()
