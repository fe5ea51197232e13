"""Tokens, members, secrets and webhooks, managed in the browser."""

import json

import pytest
from playwright.sync_api import expect
from standardwebhooks import Webhook

from crossdock._api import Api, new_id
from crossdock._credentials import Credentials
from crossdock.errors import CrossdockError
from tests.web.checks import axe


def press(scope, name):
    scope.get_by_role("button", name=name, exact=True).click()


def shown_once(page):
    secret = page.get_by_role("dialog").locator("pre").inner_text()
    axe(page)
    press(page, "Done")
    expect(page.get_by_text(secret)).to_have_count(0)
    return secret


def test_an_operator_adds_a_member_to_another_team_changes_their_role_and_removes_them(stack, page):
    user = f"new-{new_id()[:8]}"
    page.goto("/settings/members")
    page.get_by_role("combobox", name="Team").click()
    page.get_by_role("option", name="red").click()
    press(page, "Add a member")
    page.get_by_label("User name").fill(user)
    press(page, "Add member")
    theirs = Api(Credentials(stack.url, shown_once(page)))
    expect(page.get_by_role("button", name="Add a member")).to_be_focused()
    assert theirs.get("/whoami").items() >= {"name": user, "team": "red", "role": "member"}.items()

    page.get_by_role("combobox", name=f"Role of {user}").click()
    page.get_by_role("option", name="viewer").click()
    press(page, "Change role")
    expect(page.get_by_role("combobox", name=f"Role of {user}")).to_have_value("viewer")
    assert theirs.get("/whoami")["role"] == "viewer"

    press(page, f"Remove {user}")
    press(page, "Remove member")
    expect(page.get_by_role("row", name=user)).to_have_count(0)
    with pytest.raises(CrossdockError, match="token"):
        theirs.get("/whoami")


def test_a_viewer_makes_and_revokes_their_own_token_and_is_offered_nothing_else(stack, visit):
    page = visit(stack.url, stack.api_for("red", f"vic-{new_id()[:8]}", "viewer")).page
    page.goto("/settings")
    press(page, "Make a token")
    page.get_by_role("textbox", name="Label").fill("<b>CI</b>")
    press(page, "Make token")
    made = Api(Credentials(stack.url, shown_once(page)))
    assert made.get("/whoami")["role"] == "viewer"
    press(page, "Revoke <b>CI</b>")
    press(page, "Revoke token")
    expect(page.get_by_role("row", name="<b>CI</b>")).to_contain_text("revoked")
    with pytest.raises(CrossdockError, match="token"):
        made.get("/whoami")

    for tab, title in [
        ("Secrets",) * 2,
        ("Webhooks",) * 2,
        ("Members", "Members of red"),
        ("Policy", "Its queues"),
    ]:
        page.get_by_role("link", name=tab).click()
        expect(page.get_by_role("heading", name=title)).to_be_visible()
        expect(page.get_by_role("status", name="Loading")).to_have_count(0)
        expect(page.get_by_role("main").get_by_role("button")).to_have_count(0)


@pytest.mark.slow
def test_a_secret_of_several_lines_reaches_a_task_and_is_never_shown(stack, page):
    name = f"KEY_{new_id()[:8]}"
    page.goto("/settings/secrets")
    press(page, "Add a secret")
    page.get_by_role("textbox", name="Name").fill("1 bad")
    expect(page.get_by_role("button", name="Save secret")).to_be_disabled()
    page.get_by_role("textbox", name="Name").fill(name)
    page.get_by_label("Value").fill("old")
    press(page, "Save secret")
    press(page, f"Replace {name}")
    expect(page.get_by_label("Value")).to_be_empty()
    page.get_by_label("Value").fill("first\nsecond")
    press(page, "Replace secret")
    expect(page.get_by_role("dialog")).to_have_count(0)
    check = f"import os; assert os.environ['{name}'].split(chr(10)) == ['first', 'second']"
    stack.wait(stack.submit(check, secrets=[name]), "completed")

    press(page, f"Delete {name}")
    press(page, "Delete secret")
    expect(page.get_by_role("row", name=name)).to_have_count(0)


@pytest.mark.slow
def test_a_webhook_goes_through_its_life(start_stack, start_receiver, visit):
    stack = start_stack(env={"CROSSDOCK_WEBHOOK_NETWORKS": "127.0.0.1/32"})
    receiver = start_receiver(lambda _: (500, {}, b"<i>no</i>"))
    page = visit(stack.url, stack.api).page
    dialog = page.get_by_role("dialog")
    page.goto("/settings/webhooks")
    press(page, "Add a webhook")
    dialog.get_by_role("textbox", name="URL").fill("nowhere")
    dialog.get_by_role("textbox", name="Label").fill("CI")
    press(page, "Add webhook")
    expect(dialog.get_by_role("alert")).to_contain_text("http")
    dialog.get_by_role("textbox", name="URL").fill(receiver.url)
    press(page, "Add webhook")
    first_secret = shown_once(page)
    expect(page.get_by_role("heading", name="CI", exact=True)).to_be_visible()

    press(page, "Send a test event")
    expect(dialog.get_by_role("table", name="Tries")).to_contain_text("<i>no</i>")
    receiver.answer = lambda _: 204
    page.reload()
    press(dialog, "Redeliver")
    expect(dialog).to_contain_text("Taken, with status 204")
    axe(page)
    [taken] = receiver.wait(1)
    assert json.loads(dialog.locator("pre").inner_text()) == Webhook(first_secret).verify(
        taken.body, taken.headers
    )
    press(dialog, "Close")

    press(page, "More actions")
    page.get_by_role("menuitem", name="Rotate the secret").click()
    press(page, "Rotate secret")
    second_secret = shown_once(page)
    press(page, "Edit")
    dialog.get_by_role("combobox", name="Format").click()
    page.get_by_role("option", name="Slack").click()
    press(page, "Save")
    press(page, "Send a test event")
    taken = receiver.wait(2)[1]
    assert json.loads(dialog.locator("pre").inner_text()) == Webhook(second_secret).verify(
        taken.body, taken.headers
    )
    assert "text" in taken.event
    press(dialog, "Close")

    press(page, "Pause")
    expect(page.get_by_role("button", name="Resume")).to_be_visible()
    assert [each["enabled"] for each in stack.api.pages("/webhooks")] == [False]
    press(page, "More actions")
    page.get_by_role("menuitem", name="Delete").click()
    press(page, "Delete webhook")
    expect(page.get_by_text("No webhooks yet")).to_be_visible()
