"""An answer of a given size, by way of the submitter's forwarding and a real courier, to a job."""

import asyncio
import os
from pathlib import Path

from aiohttp import web
from aiohttp.test_utils import RawTestServer

from crossdock._relay import mailbox
from crossdock_slurm_submitter.relay.forwarding import Gateway
from tests.limits.page import Refused
from tests.relay.test_courier import HEAD, Bench

_PIECE = 2**20


def answer(size):
    asyncio.run(_relay(Bench(Path(f"relay{size}").absolute()), size))


async def _relay(bench, size):
    async def give(request):
        """Stands in for a gateway, where a file of this size would have to be stored first."""
        response = web.StreamResponse()
        await response.prepare(request)
        for at in range(0, size, _PIECE):
            await response.write(bytes(min(_PIECE, size - at)))
        return response

    os.environ["CROSSDOCK_RELAY"] = str(bench.requests.parent)
    async with RawTestServer(give) as server:
        bench.gateway = Gateway(str(server.make_url("/")))
        bench.start()
        try:
            assert await asyncio.to_thread(_length, bench.job) == size
        finally:
            await bench.post.close()
            await bench.gateway.close()


def _length(job):
    with mailbox.exchange(job, body=None, **HEAD).body as body:
        try:
            return sum(map(len, iter(lambda: body.read(_PIECE), b"")))
        except ConnectionError as error:
            raise Refused(str(error)) from None
