"""Single sign-on in Chromium, against node-oidc-provider."""

import re
import subprocess
import sys

import pytest
from playwright.sync_api import expect

from tests.sso.provider import running_with_provider
from tests.web.checks import axe, overflow

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def site(tmp_path_factory, nats_on_path):
    with running_with_provider(tmp_path_factory.mktemp("sso"), CROSSDOCK_OIDC_RECHECK="1s") as stack:
        yield stack


@pytest.fixture(params=["light", "dark"])
def page(visit, site, request):
    return visit(site.url, scheme=request.param).page


def sign_on(page, subject):
    page.get_by_role("button", name="Sign in with Example ID").click()
    page.get_by_label("Subject").fill(subject)
    page.get_by_role("button", name="Continue").click()


def check(page, heading, folder):
    expect(page.get_by_role("heading", name=heading, exact=True)).to_be_visible()
    page.screenshot(path=folder / f"{heading}.png")
    axe(page)
    assert not overflow(page)


def test_a_person_chooses_a_team_switches_reads_the_log_and_loses_a_group(site, page, tmp_path):
    ada = site.provider.person("red-leads", "blues", "platform")
    page.goto("/settings/members")
    expect(page.get_by_role("button", name="Sign in with Example ID")).to_be_visible()
    check(page, "Sign in", tmp_path)
    sign_on(page, ada)
    check(page, "Choose a team", tmp_path)
    assert page.url == f"{site.url}/sign-in/return"
    page.get_by_role("button", name="red admin").click()
    expect(page.get_by_role("row", name=ada)).to_contain_text("from groups")

    page.get_by_role("link", name="Audit").click()
    log = page.get_by_role("table", name="Audit log")
    expect(log.get_by_role("row", name=re.compile(f"member.set {ada}"))).to_contain_text("role: admin")
    expect(log).not_to_contain_text("setup.set")

    page.get_by_role("button", name="Account").click()
    expect(page.get_by_role("menuitem", name="default")).to_be_visible()
    page.screenshot(path=tmp_path / "Menu.png")
    page.get_by_role("menuitem", name="default").click()
    expect(page.get_by_role("button", name="Account")).to_contain_text("default · operator")
    page.get_by_role("link", name="Audit").click()
    expect(log).to_contain_text("sign-in.switch")
    check(page, "Audit log", tmp_path)
    page.get_by_label("Action").fill("setup")
    expect(log.get_by_role("row")).to_have_count(2)
    expect(log).to_contain_text("revision: 1")

    site.provider.person("blues", subject=ada)
    expect(page.get_by_text("Your sign-in has ended")).to_be_visible()


def test_each_refusal_says_why(site, page, tmp_path):
    page.goto("/")
    sign_on(page, "nobody")
    expect(page.get_by_role("alert")).to_contain_text("Nobody has that subject.")
    page.get_by_role("link", name="Back to the sign-in page").click()
    sign_on(page, site.provider.person("<b>chess</b>"))
    expect(page.get_by_role("alert")).to_contain_text("Your groups are <b>chess</b>.")
    check(page, "No access yet", tmp_path)
    page.goto("/sign-in/return?state=x&error=y&error_description=Call+this+number")
    expect(page.get_by_role("alert")).to_have_text(
        "This sign-in was not started in this browser.Sign in again."
    )


def test_a_terminal_logs_in_by_the_code_that_it_shows(site, visit, tmp_path):
    page, ada = visit(site.url).page, site.provider.person("reds")
    anonymous = {"CROSSDOCK_URL": "", "CROSSDOCK_TOKEN": ""}
    command = [sys.executable, "-m", "crossdock", "login", site.url]
    streams = {"stdin": subprocess.DEVNULL, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, env=site.env | anonymous, **streams) as login:
        try:
            url, code = re.fullmatch(r"Open (\S+) .* code: (\S+)\n", login.stderr.readline()).groups()
            page.goto(url)
            sign_on(page, ada)
            page.get_by_label("Code").fill("AAAA-AAAA")
            page.get_by_role("button", name="Log it in").click()
            expect(page.get_by_role("alert")).to_contain_text("No terminal is waiting with that code")
            check(page, "Log in a terminal", tmp_path)
            assert login.poll() is None
            page.get_by_label("Code").fill(code.lower())
            page.get_by_role("button", name="Log it in").click()
            expect(page.get_by_text("Your terminal is logged in")).to_be_visible()
            assert login.wait(30) == 0
        finally:
            login.kill()
    assert site.cli("whoami", env=anonymous).stdout.startswith(f'{ada}, member of team "red"')
    [token] = [
        each for each in site.api.pages("/tokens", {"team": "red"}) if each["label"] == "crossdock login"
    ]
    assert next(site.api.pages("/audit", {"action": "login.approve"}))["record"] == token["id"]

    site.provider.person(subject=ada)
    expect(page.get_by_text("Your sign-in has ended")).to_be_visible()
    assert "revoked" in site.cli("whoami", env=anonymous, check=False).stderr
