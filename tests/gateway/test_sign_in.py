"""Links, the cookie and its proof, and tickets."""

import hashlib
import re
import subprocess
import sys
from datetime import datetime, timedelta

import asyncpg
import pytest
from starlette.datastructures import Headers

from crossdock._api import Api, new_id
from crossdock._credentials import Credentials
from crossdock.errors import Forbidden
from crossdock_chassis import problems
from crossdock_gateway.sign_in import browser as rules
from crossdock_gateway.sign_in import store, tickets
from crossdock_gateway.vault import Vault
from crossdock_proto.base import now
from crossdock_proto.browsers import NewTicket
from tests.gateway.browsers import Browser, error_of, link_for, request


def sign_in(stack, body, headers=None):
    return request("POST", f"{stack.url}/api/v1/sign-in", body, headers)


def new_member(stack, **fields):
    token = stack.api.post("/tokens", {"team": "red", "user": f"u{new_id()[:8]}", **fields})
    return token, Api(Credentials(stack.url, token["token"]))


def life_of(answer):
    return (datetime.fromisoformat(answer["expires_at"]) - now()).total_seconds()


@pytest.fixture
async def database(stack):
    connection = await asyncpg.connect(stack.database_url)
    yield connection
    await connection.close()


def test_a_link_signs_its_maker_in_once(stack):
    made = stack.api_for("red", "vera", "viewer").post("/sign-in-links")
    address, _, link = made["url"].partition("#link=")
    assert (address, life_of(made)) == (f"{stack.url}/sign-in", pytest.approx(15 * 60, abs=60))

    answer = sign_in(stack, {"link": link})
    cookie, *attributes = answer.headers["Set-Cookie"].split("; ")
    assert {"HttpOnly", "SameSite=Strict", "Path=/"} < set(attributes)
    assert life_of(answer.json()) == pytest.approx(14 * 86400, abs=60)
    headers = {"Cookie": cookie, "X-Crossdock-Proof": answer.json()["proof"]}
    me = request("GET", f"{stack.url}/api/v1/whoami", headers=headers).json()
    assert (me["name"], me["team"], me["role"]) == ("vera", "red", "viewer")
    assert error_of(sign_in(stack, {"link": link})) == (401, "this link has been used, or is too old")


def test_neither_the_cookie_nor_the_proof_is_enough_alone(stack):
    browser, other = Browser(stack), Browser(stack)
    for lacking in (
        {"Cookie": None},
        {"X-Crossdock-Proof": None},
        {"X-Crossdock-Proof": other.proof},
        {"X-Crossdock-Proof": browser.cookie.partition("=")[2]},
        {"X-Crossdock-Proof": None, "Authorization": f"Bearer {browser.proof}"},
    ):
        assert browser.ask("GET", "/tasks", headers=lacking).status == 401, lacking
    assert browser.ask("GET", "/tasks", headers={"Cookie": f"{other.cookie}; {browser.cookie}"}).status == 200
    assert browser.ask("GET", "/tasks", headers={"Authorization": "Basic YTpi"}).status == 200


def test_only_a_members_token_signs_in(stack):
    launcher = stack.api.post("/tokens", {"cluster": "local"})["token"]
    _, _, attempt = stack.local_run()
    for token in (launcher, attempt.credentials.token):
        assert sign_in(stack, {"token": token}).status == 401
        with pytest.raises(Forbidden, match="only a member's token"):
            link_for(Api(Credentials(stack.url, token)))
    for token in ("cdk_wrong", "cda_key", "é\0"):
        assert sign_in(stack, {"token": token}).status == 401
    for body in ({}, {"token": stack.token, "link": "x"}, {"token": " "}, {"token": "x" * 5000}):
        refused = sign_in(stack, body)
        assert (refused.status, stack.token in refused.data.decode()) == (422, False)
    pasted = Browser(stack, token=f" {stack.token}\n")
    assert error_of(pasted.ask("POST", "/sign-in-links")) == (403, "a sign-in cannot renew itself")


def test_a_sign_in_follows_its_token_and_its_membership(stack):
    token, api = new_member(stack, expires_in=3600)
    browser, link = Browser(stack, api), link_for(api)
    assert browser.answer.json()["expires_at"] == token["expires_at"]
    stack.api.put(f"/members/{token['user']}", {"role": "viewer"}, query={"team": "red"})
    assert browser.ask("POST", "/tasks", {"name": "x"}).status == 403
    api.post(f"/tokens/{token['id']}/revoke")
    assert (browser.ask("GET", "/whoami").status, sign_in(stack, {"link": link}).status) == (401, 401)

    token, api = new_member(stack)
    browser = Browser(stack, api)
    stack.api.delete(f"/members/{token['user']}", query={"team": "red"})
    assert browser.ask("GET", "/whoami").status == 401


async def test_links_and_sign_ins_are_stored_as_hashes_and_expire(stack, database):
    token, api = new_member(stack)
    browser, link = Browser(stack, api), link_for(api)
    stored = ""
    for table in ("sign_ins", "sign_in_links"):
        age = f"UPDATE gateway.{table} AS t SET expires_at = now() WHERE token_id = $1 RETURNING t::text"
        stored += await database.fetchval(age, token["id"])
    for secret in (link, browser.proof, browser.cookie.partition("=")[2]):
        assert (secret in stored, hashlib.sha256(secret.encode()).hexdigest() in stored) == (False, True)
    assert (browser.ask("GET", "/whoami").status, sign_in(stack, {"link": link}).status) == (401, 401)


def test_one_sign_in_more_than_a_token_may_have_ends_its_oldest(stack):
    token, _ = new_member(stack, expires_in=3600)
    browsers = [Browser(stack, token=token["token"]) for _ in range(store.MOST_PER_TOKEN + 1)]
    assert [each.ask("GET", "/whoami").status for each in (*browsers[:2], browsers[-1])] == [401, 200, 200]


def test_signing_out_or_in_again_ends_that_browsers_sign_in_and_no_other(stack):
    first, other = Browser(stack), Browser(stack)
    second = Browser(stack, headers=first.own | {"Cookie": first.cookie})
    ticket = second.ticket("/whoami")
    assert (first.ask("GET", "/whoami").status, second.open(ticket).status) == (401, 200)

    answer = second.ask("DELETE", "/sign-in")
    assert answer.headers["Set-Cookie"].startswith(f"{second.cookie.partition('=')[0]}=; Path=/; Max-Age=0")
    assert (second.ask("GET", "/whoami").status, second.open(ticket).status) == (401, 401)
    assert other.ask("GET", "/whoami").status == 200
    with pytest.raises(Forbidden, match="for a signed-in browser"):
        stack.api.delete("/sign-in")


def test_another_page_can_neither_sign_a_browser_in_nor_use_its_sign_in(stack):
    browser, link = Browser(stack), link_for(stack.api)
    for foreign in (
        {"Sec-Fetch-Site": "same-site"},
        {"Sec-Fetch-Site": None, "Origin": "http://127.0.0.1:1"},
    ):
        assert browser.ask("POST", "/sign-in", {"link": link}, foreign).status == 403
        assert browser.ask("GET", "/tasks", headers=foreign).status == 403
    assert browser.open(browser.ticket("/tasks"), **{"Sec-Fetch-Site": "same-site"}).status == 403
    assert sign_in(stack, {"link": link}, {"Content-Type": "text/plain"}).status == 422
    assert sign_in(stack, {"link": link}).status == 200


LOCAL, PUBLIC = "http://127.0.0.1:8470", "https://cd.example.org"


@pytest.mark.parametrize(
    ("public", "host", "origin", "site", "own"),
    [
        (LOCAL, "localhost:8470", "http://localhost:8470", "same-origin", True),
        (LOCAL, "localhost:9000", "http://localhost:9000", None, True),
        (LOCAL, "[::1]:9000", "http://[::1]:9000", None, True),
        (LOCAL, "127.0.0.1:8470", "https://proxy.example.org", "same-origin", True),
        (LOCAL, "127.0.0.1:8470", None, "none", True),
        (f"{PUBLIC}/", "127.0.0.1:8470", PUBLIC, None, True),
        (PUBLIC, "cd.example.org:443", PUBLIC, None, True),
        ("https://localhost", "localhost:9000", "http://localhost:9000", None, True),
        (PUBLIC, "cd.example.org", "http://cd.example.org", None, False),
        (PUBLIC, "cd.example.org", "https://bench.cd.example.org", None, False),
        (PUBLIC, "cd.example.org", None, "cross-site", False),
        (LOCAL, "localhost:8470", "http://bench.localhost:8470", "same-site", False),
        (LOCAL, "127.0.0.1:8470", "http://127.0.0.1:6006", None, False),
        (LOCAL, "127.0.0.1:8470", "null", None, False),
    ],
)
def test_a_page_is_our_own_by_whatever_way_the_browser_came(public, host, origin, site, own):
    given = {"host": host, "origin": origin, "sec-fetch-site": site}
    headers = Headers({name: value for name, value in given.items() if value})
    if own:
        rules.require_own_page(headers, public)
    else:
        with pytest.raises(problems.Forbidden, match="another site's page"):
            rules.require_own_page(headers, public)


def test_the_cookie_is_secure_under_https_and_named_for_its_port(stack, replica):
    secure, tunnelled, plain = (
        Browser(replica, headers={"Origin": replica.public}),
        Browser(replica),
        Browser(stack),
    )
    assert re.fullmatch(r"__Host-[\w-]+=[\w-]+; Path=/; .*; Secure", secure.answer.headers["Set-Cookie"])
    assert "Secure" not in tunnelled.answer.headers["Set-Cookie"]
    jar = dict(each.cookie.split("=") for each in (secure, tunnelled, plain))
    cookies = {"Cookie": "; ".join(f"{name}={value}" for name, value in jar.items())}
    assert [each.ask("GET", "/whoami", headers=cookies).status for each in (secure, tunnelled, plain)] == [
        200
    ] * 3


def test_no_credential_reaches_a_service_or_a_log_and_no_answer_can_run(replica):
    browser = Browser(replica)
    ticket = browser.ticket("/pipelines/é?name=a b")
    bearer = {"Authorization": f"Bearer {replica.api.credentials.token}"}
    answers = [
        browser.open(ticket),
        browser.ask("GET", "/pipelines"),
        browser.ask("GET", "/pipelines", None, bearer),
    ]

    assert answers[0].json()["path"] == "/api/v1/pipelines/%C3%A9?name=a%20b"
    assert [answer.headers["Cache-Control"] for answer in answers[:2]] == ["no-store"] * 2
    secrets = (browser.proof, browser.cookie.partition("=")[2], ticket[-40:], replica.api.credentials.token)
    for answer in answers:
        assert answer.json()["headers"]["authorization"].startswith("Bearer eyJ")
        assert not [each for each in secrets if each in answer.data.decode() + replica.log.read_text()]
        assert answer.headers["Content-Security-Policy"] == "sandbox; default-src 'none'"
        assert (answer.headers["X-Content-Type-Options"], "Set-Cookie" in answer.headers) == (
            "nosniff",
            False,
        )


def test_a_ticket_gets_one_file_under_its_name_in_one_browser(stack, replica):
    content = b"<script>alert(1)</script>" + new_id().encode()
    path = f"/files/{hashlib.sha256(content).hexdigest()}"
    stack.api.request("PUT", path, data=content)
    browser = Browser(stack)
    url = browser.ticket(path, filename='wéights "1".html')

    whole = browser.open(url)
    assert whole.data == content
    assert whole.headers["Content-Disposition"] == "attachment; filename*=UTF-8''w%C3%A9ights%20%221%22.html"
    assert browser.open(url.replace(stack.url, replica.url), Range="bytes=1-6").data == b"script"
    assert [request("GET", url).status, Browser(stack).open(url).status] == [401, 401]
    assert [browser.open(url, "DELETE").status, browser.open(url[:-3]).status] == [403, 401]
    assert browser.open(f"{browser.ticket('/tasks?limit=1')}?limit=nonsense").status == 200
    others = Browser(stack, stack.api_for("blue"))
    missing = others.open(others.ticket(path, filename="x"))
    assert (missing.status, "Content-Disposition" in missing.headers) == (404, False)
    for body in (
        {"path": "/internal/v1/listings/tokens"},
        {"path": "/api/v1/tasks", "filename": "a\r\nb: c"},
    ):
        assert browser.ask("POST", "/sign-in/tickets", body).status == 422
    assert browser.open(browser.ticket("/tasks?" + "x" * 4000, filename="é" * 255)).status == 200
    assert browser.ask("POST", "/sign-in/tickets", {"path": "/api/v1/tasks?" + "é" * 4000}).status == 422


def test_a_ticket_expires(monkeypatch):
    vault = Vault(b"0" * 64)
    url = tickets.issue(vault, "proof", NewTicket(path="/api/v1/tasks")).url
    assert tickets.read(vault, url).target == "/api/v1/tasks"
    monkeypatch.setattr(tickets, "now", lambda: now() + timedelta(minutes=10, seconds=1))
    with pytest.raises(problems.Unauthenticated, match="too old"):
        tickets.read(vault, url)


def test_a_browser_makes_tokens_and_workbench_links(stack):
    token, api = new_member(stack)
    browser = Browser(stack, api)
    assert browser.ask("POST", "/tokens", {"label": "laptop"}).json()["user"] == token["user"]
    task_id = api.post("/tasks", {"name": "bench", "system_tags": ["workbench"]})["id"]
    assert task_id in browser.ask("POST", f"/tasks/{task_id}/workbench-links").json()["url"]


def test_ui_and_a_second_up_print_links_that_no_log_has(stack):
    printed = [stack.cli("ui"), stack.cli("up", "--detach", "--home", stack.home, check=False)]
    links = [re.search(rf"{stack.url}/sign-in#link=(\S+)", each.stdout)[1] for each in printed]
    assert [sign_in(stack, {"link": link}).status for link in links] == [200, 200]
    assert not [log for log in (stack.home / "logs").iterdir() if b"#link=" in log.read_bytes()]
    tunnel = stack.url.replace("127.0.0.1", "localhost")
    assert stack.cli("ui", env={"CROSSDOCK_URL": tunnel}).stdout.startswith(f"{tunnel}/sign-in#link=")


@pytest.mark.slow
def test_up_in_the_foreground_prints_a_link_that_no_log_has(nats_on_path, tmp_path):
    command = [sys.executable, "-m", "crossdock", "up", "--home", tmp_path / "home"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as up:
        try:
            found = next(
                filter(None, (re.search(r"(http\S+)/sign-in#link=(\S+)", line) for line in up.stdout))
            )
            assert request("POST", f"{found[1]}/api/v1/sign-in", {"link": found[2]}).status == 200
        finally:
            up.terminate()
            up.communicate()
    assert not [log for log in (tmp_path / "home/logs").iterdir() if found[2].encode() in log.read_bytes()]
