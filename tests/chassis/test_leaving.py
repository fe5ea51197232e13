import asyncio

import aiohttp

from crossdock_chassis.service import Service, running
from crossdock_chassis.settings import Settings
from tests.harness.lanes import PORTS
from tests.harness.waiting import eventually


async def test_in_its_stop_delay_a_service_is_not_ready_and_answers_but_keeps_no_connection(stack):
    settings, started = Settings(nats_url=stack.nats_url, port=next(PORTS), stop_delay=300), asyncio.Event()

    async def wire(*_):
        pass

    async def serve():
        async with running(Service("leaver", Settings, wire), settings):
            started.set()
            await asyncio.Event().wait()

    async def ask(path):
        async with session.get(path) as answer:
            return answer.status, answer.headers.get("Connection")

    async def ready():
        return await ask("/readyz") == (200, None)

    service = asyncio.create_task(serve())
    async with aiohttp.ClientSession(f"http://127.0.0.1:{settings.port}") as session:
        try:
            await started.wait()
            await eventually(ready)
            service.cancel()
            assert [await ask("/readyz"), await ask("/healthz")] == [(503, "close"), (200, "close")]
        finally:
            service.cancel()
            await asyncio.wait([service])
