"""Who gets into a workbench, and what it may learn of them. test_programs.py runs the real programs."""

import asyncio
import json
import os
from pathlib import Path
from urllib.parse import urlsplit

import aiohttp
import pytest

from crossdock._api import Api
from crossdock._credentials import Credentials
from crossdock.errors import Forbidden, Invalid
from crossdock_chassis.settings import BadSettings
from crossdock_gateway.app import GatewaySettings
from crossdock_gateway.workbenches.addresses import Addresses
from tests.harness.sessions import free_port, in_background, printed_json, second_gateway
from tests.harness.waiting import wait_until

ID = "0123456789abcdef" * 2
_SOCKET = """url => new Promise((done) => {
    const socket = new WebSocket(url.replace("http", "ws") + "socket");
    socket.onopen = () => done("open");
    socket.onerror = () => done("refused");
})"""


def start(stack, api, idle=0):
    command = ["python", str(Path(__file__).with_name("nosy_program.py")), "nosy", f"--idle={idle}"]
    return stack.submit(command, api=api, name="Nosy", type="application", system_tags=["workbench"])


@pytest.fixture(scope="module")
def bench(stack, ada):
    task_id = start(stack, ada.api)
    wait_until(lambda: stack.task(task_id, ada.api)["runtime"])
    yield task_id
    stack.cli("workbench", "stop", env=ada.env)
    assert stack.task(task_id, ada.api)["status"] == "aborted"


class Browser:
    """Asks the loopback for a link's host, as browsers do for names under .localhost."""

    def __init__(self, client, link, port=None):
        parts = urlsplit(link)
        self.headers, self.origin = {"Host": parts.netloc}, f"{parts.scheme}://{parts.netloc}"
        self.link = f"{parts.path}?{parts.query}"
        self._client, self._base = client, f"http://127.0.0.1:{port or parts.port}"

    async def ask(self, target, method="GET", data=None, **headers):
        sent = self.headers | {name.replace("_", "-"): value for name, value in headers.items()}
        options = {"headers": sent, "data": data, "allow_redirects": False}
        async with self._client.request(method, self._base + target, **options) as answer:
            answer.body = await answer.read()
        return answer

    async def sign_in(self):
        answer = await self.ask(self.link)
        self.headers["Cookie"] = answer.headers["Set-Cookie"].partition(";")[0]
        return answer

    def socket(self, origin):
        options = {"headers": self.headers, "protocols": ["first", "second"], "max_msg_size": 0}
        return self._client.ws_connect(f"{self._base}/socket", origin=origin, **options)


@pytest.fixture
async def client():
    async with aiohttp.ClientSession(cookie_jar=aiohttp.DummyCookieJar()) as session:
        yield session


def link(api, task_id):
    return api.post("/tasks/{task_id}/workbench-links", task_id=task_id)["url"]


@pytest.fixture(params=["through the gateway", "on the user's machine"])
def browser(request, client, ada, bench):
    if request.param == "through the gateway":
        yield Browser(client, link(ada.api, bench))
        return
    with in_background(ada.env, "workbench", "open", "--local", "--json") as cli:
        yield Browser(client, printed_json(cli)["url"])


async def test_a_link_signs_one_browser_in_and_other_pages_cannot_use_its_cookie(browser):
    assert (await browser.ask("/files")).status == 401
    assert (await browser.ask(browser.link + "x")).status == 401
    entered = await browser.sign_in()
    assert (entered.status, entered.headers["Location"]) == (303, "/")
    assert "HttpOnly" in entered.headers["Set-Cookie"]
    assert "Domain" not in entered.headers["Set-Cookie"]
    assert (await browser.ask(browser.link, Cookie="")).status == 401
    assert (await browser.ask(browser.link)).status == 303

    neighbour = f"http://{ID}.localhost"
    for method, headers, status in (
        ("POST", {"Origin": browser.origin}, 200),
        ("POST", {"Origin": neighbour}, 403),
        ("POST", {"Origin": "null"}, 403),
        ("GET", {"Sec_Fetch_Site": "same-site", "Sec_Fetch_Dest": "script"}, 403),
        ("GET", {"Sec_Fetch_Site": "same-site", "Sec_Fetch_Dest": "iframe"}, 403),
        ("GET", {"Sec_Fetch_Site": "cross-site", "Sec_Fetch_Dest": "document"}, 200),
    ):
        assert (await browser.ask("/files", method, **headers)).status == status, (method, headers)
    for origin in (neighbour, None):
        with pytest.raises(aiohttp.WSServerHandshakeError, match="403"):
            await browser.socket(origin)
    async with browser.socket(browser.origin) as socket:
        await socket.send_bytes(data := os.urandom(3_000_000))
        await socket.send_str("é")
        assert (socket.protocol, await socket.receive_bytes(), await socket.receive_str()) == (
            "second",
            data,
            "é",
        )

    page = await browser.ask("/", Accept="text/html")
    assert page.body == b'<p>page</p><script src="/_crossdock/presence.js"></script>'
    assert page.headers["Content-Security-Policy"] == "frame-ancestors 'self'"
    seen = json.loads((await browser.ask("/a%2Fb?c=%26", "PUT", bytes(3_000_000))).body)
    assert (seen["target"], seen["size"]) == ("/a%2Fb?c=%26", 3_000_000)
    assert "cookie" not in map(str.lower, seen["headers"])


async def test_a_workbench_gets_no_cookie_no_token_and_no_way_to_the_api(stack, client, ada, bench):
    browser = Browser(client, link(ada.api, bench))
    await browser.sign_in()
    token, cookie = ada.api.credentials.token, browser.headers["Cookie"]
    answer = await browser.ask(
        "/api/v1/whoami", Cookie=f"site=sso; {cookie}", Authorization=f"Bearer {token}"
    )
    assert json.loads(answer.body)["target"] == "/api/v1/whoami"
    assert not any(secret.encode() in answer.body for secret in ("sso", token, cookie))
    assert "Set-Cookie" not in answer.headers

    assert (await browser.ask("/api/v1/whoami", Host=urlsplit(stack.url).netloc)).status == 401
    assert (await browser.ask("/", Host=browser.headers["Host"].replace(bench, ada.task))).status == 401
    with pytest.raises(aiohttp.WSServerHandshakeError, match="403"):
        await client.ws_connect(f"{stack.url}/api/v1/events")


async def test_revoking_the_token_signs_its_browsers_out_and_closes_their_sockets(stack, client, ada, bench):
    issued = ada.api.post("/tokens", {})
    browser = Browser(client, link(Api(Credentials(stack.url, issued["token"])), bench))
    await browser.sign_in()
    async with browser.socket(browser.origin) as socket:
        ada.api.post("/tokens/{token_id}/revoke", token_id=issued["id"])
        assert (await browser.ask("/")).status == 401
        await asyncio.wait_for(socket.receive(), 60)
        assert socket.closed


def test_only_its_owner_gets_a_link_and_only_to_a_workbench(stack, ada, bench):
    for other in (stack.api_for("red", "boss", "admin"), stack.local_run(ada.api)[2]):
        with pytest.raises(Forbidden):
            link(other, bench)
    with pytest.raises(Invalid, match="not a workbench"):
        link(ada.api, ada.task)
    [row] = stack.cli("workbench", "list", env=ada.env).stdout.splitlines()[1:]
    assert row.split()[:4] == [bench[:8], "Nosy", "ada", "running"]
    assert "/red/homes/ada" in stack.cli("workbench", "open", env=ada.env).stderr


async def test_polling_does_not_keep_a_workbench_alive(stack, client):
    api = stack.api_for("red", "ida")
    task_id = start(stack, api, idle=1.5)
    browser = Browser(client, link(api, task_id))
    await browser.sign_in()
    while (answer := await browser.ask("/poll")).status in (200, 409, 503):
        await asyncio.sleep(0.1)
    assert (answer.status, b"This workbench has stopped" in answer.body) == (410, True)
    assert stack.task(task_id, api)["status"] == "completed"


@pytest.mark.slow
def test_in_a_real_browser_a_workbench_can_use_neither_the_gateway_nor_another_workbench(
    stack, ada, bench, page
):
    mate = stack.api_for("red", "eve")
    other = start(stack, mate)
    wait_until(lambda: stack.task(other, mate)["runtime"])
    page.context.add_cookies([{"name": "sign-in", "value": "secret", "url": stack.url}])
    page.goto(link(ada.api, bench))
    own = page.url
    assert page.evaluate(_SOCKET, own) == "open"

    page.goto(link(mate, other))
    assert page.evaluate("document.cookie") == ""
    assert page.evaluate(_SOCKET, own) == "refused"
    for url in (f"{stack.url}/api/v1/info", f"{own}files"):
        assert (
            page.evaluate("url => fetch(url, {credentials: 'include'}).then(() => 'read', () => 'no')", url)
            == "no"
        )
    with page.expect_response(f"{own}files") as blind:
        page.evaluate(
            "url => fetch(url, {method: 'POST', mode: 'no-cors', credentials: 'include'})", f"{own}files"
        )
    assert blind.value.status == 403
    mate.post("/tasks/{task_id}/abort", task_id=other)


@pytest.mark.slow
async def test_any_replica_serves_a_workbench_and_behind_tls_its_cookie_is_secure(stack, client, ada, bench):
    with second_gateway(stack, port := free_port(), CROSSDOCK_WORKBENCH_URL="https://*.benches.test"):
        url = link(Api(Credentials(f"http://127.0.0.1:{port}", ada.api.credentials.token)), bench)
        assert url.startswith(f"https://{bench}.benches.test/")
        browser = Browser(client, url, port)
        cookie = (await browser.sign_in()).headers["Set-Cookie"]
        assert (cookie.startswith("__Host-"), cookie.endswith("; Secure")) == (True, True)
        with pytest.raises(aiohttp.WSServerHandshakeError):
            await browser.socket(f"http://{bench}.benches.test")
        async with browser.socket(browser.origin) as socket:
            await socket.send_str("there")
            assert await socket.receive_str() == "there"


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--idle", "soon"], "the idle time is `never`, or from 5s"),
        (["--logdir", "runs"], 'JupyterLab has no option "logdir"'),
        (["--home", "nowhere"], '"nowhere" is not one'),
    ],
)
def test_a_bad_option_starts_nothing(stack, options, words):
    done = stack.cli("workbench", "start", *options, check=False)
    assert (done.returncode, words in done.stderr) == (1, True), done.stderr


def test_each_workbench_has_a_host_of_its_own_or_the_gateway_serves_none():
    site = Addresses("https://*.benches.example.org", "https://crossdock.example.org")
    assert (site.url(ID), site.secure) == (f"https://{ID}.benches.example.org", True)
    hosts = [f"{ID}.Benches.example.org:443", f"{ID}.benches.example.org.evil.test", "crossdock.example.org"]
    assert list(map(site.task_at, hosts)) == [ID, None, None]
    assert Addresses(None, "http://127.0.0.1:8008").url(ID) == f"http://{ID}.localhost:8008"
    assert Addresses(None, "https://crossdock.example.org").url(ID) is None
    with pytest.raises(BadSettings, match=r"CROSSDOCK_WORKBENCH_URL.*https://\*\."):
        GatewaySettings.from_env(
            {"CROSSDOCK_NATS_URL": "-", "CROSSDOCK_WORKBENCH_URL": "https://example.org/*"}
        )
