"""Bad addresses, and a server that fails under an open page."""

import pytest
from playwright.sync_api import expect


@pytest.mark.slow
def test_an_id_that_would_lead_to_another_route_is_not_found(stack, page):
    task_id = stack.submit("pass")
    for path in ("/tasks/rows", f"/tasks/{task_id}%2Fmetrics", "/settings/webhooks?webhook=."):
        page.goto(path)

        expect(page.get_by_role("alert")).to_contain_text("Not found")


@pytest.mark.slow
def test_what_was_typed_outlasts_a_read_that_fails(stack, page):
    task_id = stack.wait(stack.submit("pass"), "completed")["id"]
    page.goto(f"/tasks/{task_id}")
    page.get_by_role("button", name="Change name, tags and comment").click()
    comment = page.get_by_role("textbox", name="Comment")
    comment.fill("Half a thought")

    page.route(f"**/api/v1/tasks/{task_id}", lambda route: route.fulfill(status=500))
    stack.api.patch(f"/tasks/{task_id}", {"patch": {"name": "Renamed"}})
    expect(page.get_by_text("This may be out of date")).to_be_visible()
    page.unroute_all()
    stack.api.patch(f"/tasks/{task_id}", {"patch": {"name": "Renamed again"}})

    expect(page.get_by_text("This may be out of date")).to_be_hidden()
    expect(comment).to_have_value("Half a thought")
