"""Pages that a task serves are of the same site as the UI, and must not be able to act as its user."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

import pytest

from crossdock._transport import Transport
from tests.web.trespass import NOTHING, TRIES, Victim

_AS_THE_UI = """async (action) => (await fetch(action, {
    method: "POST", headers: {"X-Crossdock-Proof": localStorage["crossdock.proof"]}})).ok"""


@pytest.fixture
def neighbour():
    """A server on another port, as `crossdock task forward` gives. It keeps the cookies that it is sent."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            server.cookies.add(self.headers["Cookie"])
            self.send_response(200)
            self.send_header("Content-Type", "text/html")
            self.end_headers()
            self.wfile.write(b"<title>Neighbour</title>")

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.cookies = set()
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize(
    ("own_host", "other_host"),
    [("127.0.0.1", "127.0.0.1"), ("ui.crossdock.localhost", "bench.crossdock.localhost")],
    ids=["another port", "a sibling host"],
)
def test_a_neighbouring_page_cannot_read_act_or_frame(stack, visit, neighbour, own_host, other_host):
    ui, victim = f"http://{own_host}:{urlsplit(stack.url).port}", Victim(stack.api)
    visitor = visit(ui)
    visitor.page.goto("/")
    visitor.page.get_by_label("Token").fill(stack.token)
    visitor.page.get_by_role("button", name="Sign in").click()
    visitor.page.get_by_role("navigation", name="Main").wait_for()
    other = visitor.context.new_page()
    other.goto(f"http://{other_host}:{neighbour.server_port}/")

    assert other.evaluate(TRIES, {"ui": ui, "action": victim.action}) == NOTHING
    assert not victim.is_harmed()

    assert not visitor.faults
    with visitor.context.expect_console_message(lambda message: "frame-ancestors" in message.text):
        other.evaluate(
            "src => document.body.append(Object.assign(document.createElement('iframe'), {src}))", ui
        )
    visitor.faults.clear()

    assert visitor.page.evaluate(_AS_THE_UI, victim.action)
    assert victim.is_harmed()


def test_the_cookie_that_another_port_is_sent_opens_nothing(stack, page, neighbour):
    page.goto(f"http://127.0.0.1:{neighbour.server_port}/")
    [cookie] = neighbour.cookies

    assert cookie.startswith("crossdock-sign-in")
    assert Transport().request("GET", f"{stack.url}/api/v1/whoami", headers={"Cookie": cookie}).status == 401
