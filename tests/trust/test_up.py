"""`crossdock up` with a certificate."""

import asyncio
import ssl
import subprocess
import sys
from pathlib import Path
from urllib.parse import urlsplit

import aiohttp
import pytest

from crossdock_chassis.bus import Bus
from crossdock_chassis.credentials import Credentials
from crossdock_embedded import addresses
from crossdock_embedded.home import Home
from crossdock_embedded.stack import SERVICES
from tests.harness.waiting import eventually, wait_until

pytestmark = [pytest.mark.slow, pytest.mark.timeout(400)]

WORKBENCHES = "*.benches.example.org"


@pytest.fixture(scope="module")
def files(credentials):
    Credentials(credentials, SERVICES).make(public_names=[WORKBENCHES])
    own = credentials / "gateway"
    return [f"--tls-cert={own}/tls.crt", f"--tls-key={own}/tls.key", f"--ca-file={own}/ca.crt"]


@pytest.fixture(scope="module")
def secure(start_stack, files):
    return start_stack(options=files, env={"CROSSDOCK_WORKBENCH_URL": f"https://{WORKBENCHES}"})


@pytest.fixture
async def browser(secure):
    connector = aiohttp.TCPConnector(ssl=ssl.create_default_context(cafile=secure.ca_file))
    async with aiohttp.ClientSession(connector=connector, cookie_jar=aiohttp.DummyCookieJar()) as session:
        yield session


async def test_its_link_signs_a_browser_in_with_a_secure_cookie(secure, browser):
    assert f"export CROSSDOCK_CA_FILE={secure.ca_file}" in (secure.home / "env").read_text()
    [link] = [word for word in secure.printed.split() if word.startswith(f"{secure.url}/sign-in#link=")]
    body = {"link": link.partition("=")[2]}
    async with browser.post(
        f"{secure.url}/api/v1/sign-in", json=body, headers={"Origin": secure.url}
    ) as answer:
        cookie = answer.headers["Set-Cookie"]
    assert cookie.startswith("__Host-")
    assert cookie.endswith("; Secure")
    async with browser.get(f"{secure.router_url}/readyz") as answer:
        assert (answer.status, answer.url.scheme) == (200, "https")


async def test_a_workbenchs_websocket_passes(secure, browser):
    command = ["python", str(Path(__file__).parents[1] / "access/nosy_program.py"), "nosy", "--idle=0"]
    api = secure.api_for("red")
    task_id = secure.submit(command, api=api, type="application", system_tags=["workbench"])
    wait_until(lambda: secure.task(task_id, api)["runtime"], timeout=120)
    link = urlsplit(api.post("/tasks/{task_id}/workbench-links", task_id=task_id)["url"])
    there = {"headers": {"Host": link.netloc}, "server_hostname": link.hostname}
    async with browser.get(f"{secure.url}{link.path}?{link.query}", allow_redirects=False, **there) as answer:
        assert "; Secure" in answer.headers["Set-Cookie"]
        there["headers"]["Cookie"] = answer.headers["Set-Cookie"].partition(";")[0]
    async with browser.ws_connect(f"{secure.url}/socket", origin=f"https://{link.netloc}", **there) as socket:
        await socket.send_str("echo")
        assert await socket.receive_str() == "echo"


async def test_a_nats_that_offers_no_tls_is_not_given_the_password(secure):
    bus = Bus(secure.nats_url.replace("nats://", "tls://"), "test")
    connecting = asyncio.create_task(bus.connect())
    try:
        await eventually(lambda: connecting.done() or bus._last_error)
        assert "SecureConnWanted" in repr(connecting.exception() if connecting.done() else bus._last_error)
    finally:
        connecting.cancel()


def test_the_certificate_is_remembered_until_no_tls(secure, tmp_path):
    addresses.save(home := Home(tmp_path), addresses.load(Home(secure.home)))
    assert addresses.settle(home, [], None, None).url("gateway").startswith("https://")
    assert addresses.settle(home, [], None, None, tls=False).url("gateway").startswith("http://")


def test_a_certificate_that_cannot_serve_is_refused_with_the_cause(files, credentials, tmp_path):
    cert, key, _ = files
    for options, said in (
        ([cert], "with --tls-key"),
        ([cert, f"--tls-key={credentials}/nats/tls.key"], "the key is not the certificate's"),
        ([*files, "--host=127.0.0.2"], "and not for 127.0.0.2"),
        ([cert, key], "--ca-file for a private authority"),
    ):
        command = [sys.executable, "-m", "crossdock", "up", f"--home={tmp_path}", *options]
        refused = subprocess.run(command, capture_output=True, text=True, timeout=120)
        assert said in " ".join(refused.stderr.split())
        assert addresses.load(Home(tmp_path)).tls is None
