"""Names that change and names that hang. The resolver is a stand-in, and knows only loopback."""

import asyncio
import socket
import threading
from ipaddress import ip_network

import pytest

from crossdock_webhook_dispatcher import posting, signing
from crossdock_webhook_dispatcher.dialling import Dialler


@pytest.fixture
def names(monkeypatch):
    """A name's addresses, or a function that gives them."""
    known = {}

    def getaddrinfo(host, port, *_, **__):
        if host not in known:
            raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")
        addresses = known[host]() if callable(known[host]) else known[host]
        return [(socket.AF_INET, socket.SOCK_STREAM, 6, "", (each, port or 0)) for each in addresses]

    monkeypatch.setattr(socket, "getaddrinfo", getaddrinfo)
    return known


@pytest.fixture
def dialler():
    return Dialler([ip_network("127.0.0.1/32")])


async def error_of(session, url, timeout=10):
    return (await posting.post(session, url, [signing.new_secret()], "id", b"{}", timeout)).tried.error


async def test_a_name_is_judged_by_where_it_points_when_it_is_dialled(names, dialler, start_receiver):
    barred = start_receiver(host="127.0.0.2")
    url, names["moves.test"] = f"http://moves.test:{barred.port}/", ["127.0.0.1"]
    await dialler.check(url)
    names["moves.test"] = ["127.0.0.2", "127.0.0.3"]
    async with dialler.session() as session:
        assert "is not a public address" in await error_of(session, url)
    assert barred.requests == []


async def test_of_a_names_addresses_only_the_allowed_are_dialled(names, dialler, start_receiver, monkeypatch):
    receiver, proxy = start_receiver(), start_receiver()
    monkeypatch.setenv("http_proxy", proxy.url)
    names["both.test"] = ["127.0.0.2", "127.0.0.1"]
    async with dialler.session() as session:
        assert await error_of(session, f"http://both.test:{receiver.port}/") is None
        assert await error_of(session, "http://unknown.test/") == "the name unknown.test does not resolve"
    assert (len(receiver.requests), proxy.requests) == (1, [])


async def test_names_that_hang_take_a_thread_each_and_delay_no_other(names, dialler, start_receiver):
    receiver, released, asked = start_receiver(), threading.Event(), []
    names["stuck.test"] = lambda: asked.append(True) or (released.wait(30) and [])
    names["quick.test"] = ["127.0.0.1"]
    # More than any event loop's own pool has threads.
    sessions = [dialler.session() for _ in range(41)]
    try:
        for _ in range(2):
            errors = await asyncio.gather(
                *(error_of(each, "http://stuck.test/", 0.1) for each in sessions[1:])
            )
            assert set(errors) == {"no answer within 0.1 s"}
        assert await error_of(sessions[0], f"http://quick.test:{receiver.port}/") is None
        assert len(asked) == 40
    finally:
        await asyncio.gather(*(each.close() for each in sessions))
        released.set()
