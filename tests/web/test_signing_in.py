from playwright.sync_api import expect

from crossdock._api import Api
from crossdock._credentials import Credentials


def test_a_revoked_user_is_told_why_and_comes_back_to_the_same_view(stack, visit):
    first, second = (stack.api.post("/tokens", {"team": "red", "user": "leaver"}) for _ in range(2))
    page = visit(stack.url, Api(Credentials(stack.url, first["token"]))).page
    page.goto("/tasks?status=failed")
    expect(page.get_by_role("heading", name="Tasks", exact=True)).to_be_visible()

    stack.api.post("/tokens/{token_id}/revoke", token_id=first["id"], query={"team": "red"})
    expect(page.get_by_text("Your sign-in has ended")).to_be_visible()
    field = page.get_by_label("Token", exact=True)
    field.fill(first["token"])
    field.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("revoked")
    field.fill(f" {second['token']} ")
    field.press("Enter")
    expect(page).to_have_url("/tasks?status=failed")

    page.get_by_role("button", name="Account").click()
    page.get_by_role("menuitem", name="Sign out").click()
    expect(field).to_be_visible()
    expect(page.get_by_text("Your sign-in has ended")).to_have_count(0)
    assert page.context.cookies() == []
