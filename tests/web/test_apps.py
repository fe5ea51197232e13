"""Workbenches, from the page of apps."""

import pytest
from playwright.sync_api import expect


@pytest.mark.slow
def test_a_workbench_is_started_opened_in_a_tab_of_its_own_and_stopped(page):
    page.goto("/apps")
    page.get_by_role("link", name="TensorBoard").click()
    page.get_by_role("textbox", name="Name", exact=True).fill("My boards")
    page.get_by_label("Stop when idle for").fill("soon")
    page.get_by_role("button", name="Start").click()
    expect(page.get_by_role("alert")).to_contain_text('not "soon"')
    page.get_by_label("Stop when idle for").fill("30m")
    page.get_by_role("button", name="Start").click()

    row = page.get_by_role("row", name="My boards")
    expect(row.get_by_role("button", name="Open")).to_be_enabled(timeout=300_000)
    with page.context.expect_page() as opened:
        row.get_by_role("button", name="Open").click()
    expect(opened.value).to_have_title("TensorBoard")
    assert opened.value.evaluate("window.opener") is None
    opened.value.close()

    row.get_by_role("button", name="Stop").click()
    page.get_by_role("dialog").get_by_role("button", name="Stop").click()
    expect(row).to_have_count(0)
