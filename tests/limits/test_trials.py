"""Each limit is tried at its size and one past it, and then with input that is built to be costly."""

import gzip
import json
import os
import socket
import subprocess
import sys
import zlib
from contextlib import suppress
from functools import cache
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from tests.api.records import running_site
from tests.limits import of_programs, of_servers
from tests.limits.caps import capped_records
from tests.limits.page import MEMORY, ROWS, Refused
from tests.limits.sized import at_the_router, names, send, send_batch

pytestmark = [
    pytest.mark.timeout(900),
    pytest.mark.slow,
    pytest.mark.skipif(sys.platform != "linux", reason="it needs prlimit"),
]


@pytest.fixture(scope="module")
def site(tmp_path_factory, nats_on_path):
    with running_site(tmp_path_factory.mktemp("site")) as running:
        yield running


@pytest.fixture
def records(site):
    with capped_records(site) as made:
        yield made


@pytest.mark.parametrize("what", of_servers.TRIALS)
def test_a_server_takes_the_limit_and_refuses_more(records, what):
    of_servers.TRIALS[what].run(ROWS[what].limit, records)


@pytest.mark.parametrize("what", of_programs.TRIALS)
def test_a_program_takes_the_limit_and_refuses_more(tmp_path, what):
    command = [sys.executable, "-m", of_programs.__name__, what]
    env = os.environ | {"PYTHONPATH": str(Path(__file__).parents[2])}
    done = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@cache
def deflated_zeros(wrapping):
    """Twice the cap on memory, in 2 MB. A full flush makes each block the same, so only one is compressed."""
    packer = zlib.compressobj(9, wbits=wrapping)
    first, block = (packer.compress(bytes(2**24)) + packer.flush(zlib.Z_FULL_FLUSH) for _ in range(2))
    return first + block * (2 * MEMORY // 2**24 - 2)


def laughs(form):
    levels = [f"l{level}: &l{level} {form(f'*l{level - 1}')}" for level in range(1, 30)]
    return "\n".join(["l0: &l0 {a: b}", *levels])


def apply(text):
    return lambda records: send(records, "PUT /setup", {"text": text})


COSTLY = {
    "a batch that inflates": (lambda records: send_batch(records, deflated_zeros(15)), "over 2 MiB"),
    "an address of megabytes": (
        lambda records: send(records, "GET /tasks", query={"name": "a" * 2**21}),
        "larger than 64 KiB",
    ),
    "gzip that inflates, at the router": (
        lambda records: at_the_router(records, deflated_zeros(31), **{"Content-Encoding": "gzip"}),
        "larger than 32 MiB",
    ),
    "gzip at the API, which never inflates it": (
        lambda records: send(
            records, "POST /tasks", gzip.compress(b"{}"), headers={"Content-Encoding": "gzip"}
        ),
        "JSON",
    ),
    "aliases of aliases": (apply(laughs(lambda alias: f"[{alias}, {alias}, {alias}]")), "500,000 values"),
    "merges of merges": (
        apply(laughs(lambda alias: f"{{<<: [{alias}, {alias}, {alias}]}}")),
        "500,000 values",
    ),
    "an alias within itself": (apply("a: &a [*a]"), "40 levels"),
    "a merge within itself": (apply("a: &a {<<: *a}"), "40 levels"),
    "nested YAML": (apply("[" * 2**20), "40 levels"),
    "nested JSON": (lambda records: send(records, "POST /tasks", b"[" * 400_000), "200 levels"),
    "nested JSON at the router": (
        lambda records: at_the_router(records, b'{"a":' + b"[" * 2**24),
        "nested too deeply",
    ),
    "millions of empty objects": (
        lambda records: send(records, "POST /datasets", b'{"files": [' + b"{}," * 15_000_000 + b"{}]}"),
        "500,000 values",
    ),
    "unknown fields with no token": (
        lambda records: send(records, "POST /sign-in", unknown_fields(100_000)),
        "64 KiB",
    ),
}
FULL_OF_FAULTS = {
    "unknown fields": (
        lambda records: send(records, "POST /projects", unknown_fields(499_999)),
        "no such field",
    ),
    "empty files": (lambda records: send(records, "POST /datasets", {"files": [{}] * 100_000}), "required"),
}


def unknown_fields(count):
    return json.dumps(dict.fromkeys(names(count), 0)).encode()


@pytest.mark.parametrize("name", FULL_OF_FAULTS)
def test_a_body_with_as_many_faults_as_may_be_is_refused_within_the_caps(tmp_path, nats_on_path, name):
    """It takes most of the memory, so the server is a new one, which keeps none from other trials."""
    attempt, words = FULL_OF_FAULTS[name]
    with running_site(tmp_path) as own, capped_records(own) as records, pytest.raises(Refused, match=words):
        attempt(records)


@pytest.mark.parametrize("name", COSTLY)
def test_costly_input_is_refused_within_the_caps(records, name):
    attempt, words = COSTLY[name]
    with pytest.raises(Refused, match=words):
        attempt(records)


@pytest.mark.parametrize(
    "start",
    [
        b"GET /",
        b"GET / HTTP/1.1\r\nA: ",
        b"POST /api/v1/sign-in HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n0\r\nA: ",
    ],
    ids=["address", "header", "trailer"],
)
def test_a_head_with_no_end_is_cut_off(records, start):
    address, sent = urlsplit(records.site.stack.url), 0
    with (
        socket.create_connection((address.hostname, address.port), timeout=60) as connection,
        suppress(ConnectionError),
    ):
        connection.sendall(start)
        while sent < 2**26:
            connection.sendall(b"a" * 2**20)
            sent += 2**20
    assert sent < 2**26
