"""What only a real browser can show of signing in."""

import hashlib
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.gateway.browsers import link_for, request

pytestmark = pytest.mark.slow

_POST = """async ([path, body]) => {
    const headers = {"Content-Type": "application/json", "X-Crossdock-Proof": localStorage.proof};
    const answer = await (await fetch(path, {method: "POST", headers, body: JSON.stringify(body)})).json();
    if (answer.proof) localStorage.proof = answer.proof;
    return answer;
}"""


@pytest.fixture
def post(stack, page):
    """From a signed-in page of the gateway's that is there with or without the UI."""
    page.goto(f"{stack.url}/api/v1/docs")
    page.evaluate(_POST, ["/api/v1/sign-in", {"link": link_for(stack.api)}])
    return lambda path, body: page.evaluate(_POST, [f"/api/v1{path}", body])


def test_a_ticket_saves_a_file_under_its_name_and_an_answer_has_an_opaque_origin(stack, page, post):
    content = b"<script>document.title = localStorage.proof</script>"
    path = f"/files/{hashlib.sha256(content).hexdigest()}"
    stack.api.request("PUT", path, data=content)
    url = post("/sign-in/tickets", {"path": f"/api/v1{path}", "filename": "wéights 1.html"})["url"]
    with page.expect_download() as started:
        page.evaluate("href => Object.assign(document.createElement('a'), {href}).click()", url)
    assert (started.value.suggested_filename, started.value.path().read_bytes()) == (
        "wéights 1.html",
        content,
    )

    assert page.goto(stack.url + post("/sign-in/tickets", {"path": "/api/v1/tasks"})["url"]).status == 200
    assert page.evaluate("origin") == "null"


def test_a_server_on_another_port_is_sent_the_cookie_and_gains_nothing(stack, page, post):
    cookies = []

    class Neighbour(BaseHTTPRequestHandler):
        def do_GET(self):
            cookies.append(self.headers["Cookie"])
            self.send_response(200)
            self.send_header("Content-Type", "text/html")
            self.end_headers()

    ticket = stack.url + post("/sign-in/tickets", {"path": "/api/v1/whoami"})["url"]
    with ThreadingHTTPServer(("127.0.0.1", 0), Neighbour) as neighbour:
        threading.Thread(target=neighbour.serve_forever, daemon=True).start()
        page.goto(f"http://127.0.0.1:{neighbour.server_port}")
        neighbour.shutdown()

    assert cookies[0].startswith("crossdock-sign-in-")
    assert page.evaluate("[document.cookie, localStorage.length]") == ["", 0]
    assert request("GET", f"{stack.url}/api/v1/whoami", headers={"Cookie": cookies[0]}).status == 401
    with page.expect_response(ticket) as answer:
        page.evaluate("url => { location = url }", ticket)
    assert answer.value.status == 403
    page.wait_for_url(ticket)
