"""What the gateway does with /clearml, whatever is behind it."""

import aiohttp
import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer as Server

from crossdock_chassis.web import serving
from crossdock_gateway.bridging import Bridging
from tests.harness.lanes import PORTS


async def through_gateway(bridge_url, **headers):
    port = next(PORTS)
    async with (
        aiohttp.ClientSession() as session,
        serving(Bridging(pytest.fail, session, bridge_url), "127.0.0.1", port),
        session.get(f"http://127.0.0.1:{port}/clearml/api/tasks.ping", headers=headers, data=b"{}") as answer,
    ):
        return answer, await answer.text()


async def test_with_no_bridge_the_answer_is_a_404_that_is_not_json():
    answer, text = await through_gateway(None)
    assert (answer.status, answer.content_type) == (404, "text/plain")
    assert "does not run clearml-bridge" in text


async def test_a_browsers_credentials_do_not_reach_the_bridge_and_its_answer_cannot_run_in_one():
    heard = []

    async def bridge(request):
        heard.append(
            (request.headers.get("Authorization"), request.headers.get("Cookie"), await request.read())
        )
        return web.Response(text="<script>", content_type="text/html", headers={"Set-Cookie": "a=b"})

    app = web.Application()
    app.router.add_get("/clearml/api/tasks.ping", bridge)
    async with Server(app) as server:
        answer, _ = await through_gateway(str(server.make_url("")), Authorization="Bearer x", Cookie="c=d")
    assert heard == [("Bearer x", None, b"{}")]
    assert "Set-Cookie" not in answer.headers
    assert answer.headers["Content-Security-Policy"].startswith("sandbox")
