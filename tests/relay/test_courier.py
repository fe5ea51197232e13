"""The SDK's transport, a real courier and the submitter's forwarding, before a gateway that can misbehave."""

import asyncio
import hashlib
import json
import os
import stat
import sys

import pytest
from aiohttp import web

from crossdock._api import Api
from crossdock._credentials import Credentials
from crossdock._relay import mailbox
from crossdock._transport import NETWORK_ERRORS
from crossdock.errors import Unavailable
from crossdock_chassis.dialing import Dialer
from crossdock_chassis.problems import Invalid, TooLarge, Unauthenticated
from crossdock_launching.backend import Site
from crossdock_proto.slurm import SlurmCluster
from crossdock_slurm_submitter.layout import Layout
from crossdock_slurm_submitter.relay import programs, requests
from crossdock_slurm_submitter.relay.forwarding import Gateway
from crossdock_slurm_submitter.relay.link import Link, NoCourier
from crossdock_slurm_submitter.relay.post import Post
from crossdock_slurm_submitter.shell import LocalShell, SlurmError
from tests.harness.waiting import eventually

SITE = Site("0123abcd", "hpc", changed=lambda: None)
HEAD = {"method": "GET", "target": "/api/v1/echo", "headers": {"Authorization": "Bearer own"}, "timeout": 60}


class Bench:
    def __init__(self, folder):
        layout = Layout(str(folder / "work dir's"))
        cluster = SlurmCluster(kind="slurm", workdir=layout.workdir, python=sys.executable)
        self.program = programs.courier(cluster, layout, SITE)
        self.job = folder / layout.folder(SITE.job_name("a" * 32))
        self.requests = folder / programs.relay_folder(layout, SITE) / "requests"
        for each in (self.job / "answers", self.requests):
            each.mkdir(parents=True)
        self.seen, self.release = [], asyncio.Event()
        self.api = Api(Credentials("http://gateway.invalid", "own"), patience=0)

    async def handle(self, request):
        self.seen.append(request)
        body, kind = await request.read(), request.match_info["kind"]
        if kind == "moved":
            raise web.HTTPTemporaryRedirect("/elsewhere")
        if kind == "held":
            await self.release.wait()
        if kind != "stream":
            return web.Response(body=body or b"{}")
        answer = web.StreamResponse()
        await answer.prepare(request)
        await answer.write(b"first")
        await self.release.wait()
        await answer.write(b" second")
        if "break" in request.query:
            request.transport.abort()
        return answer

    def start(self):
        self.post = Post(LocalShell(), self.program, self.gateway)

    async def restart(self):
        await self.post.close()
        self.start()

    def ask(self, method, path, **options):
        return asyncio.create_task(asyncio.to_thread(self.api.request, method, path, **options))

    def place(self, digit):
        return self.requests / f"{self.job.name}.{digit * 32}"

    def left(self):
        return [*self.requests.iterdir(), *(self.job / "answers").iterdir()]


@pytest.fixture
async def bench(tmp_path, monkeypatch):
    made, app = Bench(tmp_path), web.Application(client_max_size=2**26)
    app.router.add_route("*", "/{kind}", made.handle)
    app.router.add_route("*", "/api/v1/{kind}", made.handle)
    made.server = web.AppRunner(app, shutdown_timeout=0.1)
    await made.server.setup()
    await web.TCPSite(made.server, "127.0.0.1", 0).start()
    made.gateway = Gateway(f"http://127.0.0.1:{made.server.addresses[0][1]}")
    monkeypatch.setenv("CROSSDOCK_URL", made.api.credentials.url)
    monkeypatch.setenv("CROSSDOCK_RELAY", str(made.requests.parent))
    monkeypatch.setenv("CROSSDOCK_RELAY_JOB", str(made.job))
    made.start()
    yield made
    await made.post.close()
    await made.gateway.close()
    await made.server.cleanup()


async def test_a_large_body_goes_there_and_back_while_a_long_poll_waits(bench):
    poll, body = bench.ask("GET", "/held"), os.urandom(5 * 2**20 + 1)
    headers = {"Cookie": "a=b", "Host": "elsewhere", "Range": "bytes=0-"}
    answer = await bench.ask("PUT", "/echo", data=body, headers=headers, query={"q": "a b/é"})
    assert hashlib.sha256(answer.data).digest() == hashlib.sha256(body).digest()
    [put] = [each for each in bench.seen if each.method == "PUT"]
    assert (put.headers["Authorization"], put.headers["Range"], put.query["q"]) == (
        "Bearer own",
        "bytes=0-",
        "a b/é",
    )
    assert "Cookie" not in put.headers
    assert put.host != "elsewhere"
    [waiting] = bench.requests.iterdir()
    assert stat.S_IMODE(waiting.stat().st_mode) == 0o600
    bench.release.set()
    assert (await poll).data == b"{}"
    assert bench.left() == []


async def test_one_courier_serves_hundreds_of_jobs_that_all_wait(bench):
    folders = [bench.job.with_name(SITE.job_name(f"{number:032x}")) for number in range(300)]
    for folder in folders:
        (folder / "answers").mkdir(parents=True)
        (folder / "draft").write_text(json.dumps(HEAD | {"target": "/api/v1/held"}) + "\n")
        (folder / "draft").rename(bench.requests / f"{folder.name}.{'0' * 32}")
    await eventually(lambda: len(bench.seen) == 300)
    assert (await bench.ask("GET", "/echo")).status == 200
    bench.release.set()
    await eventually(lambda: all(list(folder.glob("answers/*.end")) for folder in folders))
    assert (len(bench.seen), bench.left()) == (301, [])


async def test_the_next_courier_takes_up_what_is_unanswered_but_not_half_an_answer(bench):
    poll, half = bench.ask("GET", "/held"), await bench.ask("GET", "/stream", stream=True)
    assert await asyncio.to_thread(half.read, 5) == b"first"
    await eventually(lambda: len(bench.seen) == 2)
    await bench.restart()
    await eventually(lambda: len(bench.seen) == 4)
    bench.release.set()
    assert (await poll).data == b"{}"
    with pytest.raises(NETWORK_ERRORS, match="started anew"):
        await asyncio.to_thread(half.read)


async def test_an_answer_that_breaks_off_is_not_taken_for_whole(bench):
    answer = await bench.ask("GET", "/stream", query={"break": 1}, stream=True)
    bench.release.set()
    with pytest.raises(NETWORK_ERRORS, match="broke off"):
        await asyncio.to_thread(answer.read)


async def test_a_withdrawn_request_lets_go_of_the_gateway(bench):
    (await bench.ask("GET", "/stream", stream=True)).close()
    await eventually(lambda: bench.seen[0].transport is None and not bench.left())


async def test_a_redirect_is_not_followed_and_an_outage_is_named(bench):
    moved = await asyncio.to_thread(
        bench.api.transport.request,
        "GET",
        f"{bench.api.credentials.url}/api/v1/moved",
        headers=HEAD["headers"],
    )
    assert (moved.status, len(bench.seen)) == (307, 1)
    await bench.server.cleanup()
    with pytest.raises(Unavailable, match="the submitter gets no answer from the gateway"):
        await bench.ask("GET", "/echo")


async def test_a_proxys_refusal_reaches_the_job_without_the_proxys_password(bench):
    place = f"127.0.0.1:{bench.server.addresses[0][1]}"  # As a proxy, it refuses every tunnel.
    bench.gateway = Gateway(f"https://{place}", Dialer(proxy_url=f"http://ada:hunter2@{place}"))
    await bench.restart()
    for asking in (bench.gateway.runner(), bench.ask("GET", "/echo")):
        with pytest.raises((SlurmError, Unavailable), match="ClientHttpProxyError") as told:
            await asking
        assert "hunter2" not in str(told.value)


async def test_with_no_courier_a_request_is_given_up_and_withdrawn(bench, monkeypatch):
    await bench.post.close()
    monkeypatch.setattr(mailbox, "_PULSE_SECONDS", 0.1)
    with pytest.raises(Unavailable, match="the submitter has relayed nothing"):
        await bench.ask("GET", "/echo", timeout=0.2)
    assert bench.left() == []


async def test_a_login_node_with_no_python_says_so(bench):
    cluster = SlurmCluster(
        kind="slurm", workdir="/none", ssh={"host": "login"}, command_env={"PATH": "/none"}
    )
    post = Post(LocalShell(), programs.courier(cluster, Layout("/none"), SITE), bench.gateway)
    with pytest.raises(NoCourier, match=programs.NO_PYTHON):
        await post.store_runner("0" * 64)
    await post.close()


async def test_a_python_that_the_clusters_env_gives_relays_and_is_not_blamed_for_other_faults(
    bench, tmp_path
):
    (tmp_path / "site-python").symlink_to(sys.executable)
    cluster = SlurmCluster(
        kind="slurm",
        workdir="/none",
        ssh={"host": "login"},
        python="site-python",
        command_env={"PATH": "/none"},
        env={"PATH": str(tmp_path)},
    )
    post = Post(LocalShell(), programs.courier(cluster, Layout("/none"), SITE), bench.gateway)
    with pytest.raises(NoCourier, match="No such file or directory: '/none/jobs'") as refused:
        await post.store_runner("0" * 64)
    await post.close()
    assert programs.NO_PYTHON not in refused.value.said


async def test_a_call_on_a_lost_link_does_not_wait_for_a_reply():
    async with LocalShell().start("echo a banner; cat >/dev/null\n") as channel:
        link = Link(channel)
        with pytest.raises(SlurmError, match="something else"):
            await anext(link.news())
        with pytest.raises(SlurmError, match="was lost"):
            await asyncio.wait_for(link.call("ping"), 10)


async def test_the_courier_follows_no_link(bench, tmp_path):
    (outside := tmp_path / "outside").mkdir()
    (outside / "file").write_text(json.dumps(HEAD) + "\n")
    bench.place("1").symlink_to(outside / "file")
    bench.place("2").hardlink_to(outside / "file")
    os.mkfifo(bench.place("3"))
    await eventually(lambda: not bench.left())
    (bench.job / "answers").rmdir()
    (bench.job / "answers").symlink_to(outside)
    (tmp_path / "draft").write_text(json.dumps(HEAD) + "\n")
    (tmp_path / "draft").rename(bench.place("4"))
    await eventually(lambda: not bench.place("4").exists())
    assert (bench.seen, [each.name for each in outside.iterdir()]) == ([], ["file"])


@pytest.mark.parametrize(
    ("change", "refusal"),
    [
        ({"target": "/internal/v1/attempts"}, Invalid),
        ({"target": "/api/v1/../../metrics"}, Invalid),
        ({"target": "/api/v1/%2e%2e%2f%2E%2E/metrics"}, Invalid),
        ({"target": "@other.invalid/api/v1/tasks"}, Invalid),
        ({"target": "/api/v1/tasks HTTP/1.1\r\nHost: other"}, Invalid),
        ({"method": "CONNECT"}, Invalid),
        ({"headers": {"Authorization": "Bearer own\n"}}, Invalid),
        ({"headers": {}}, Unauthenticated),
        ({"timeout": "soon"}, Invalid),
    ],
)
def test_only_a_request_for_the_api_with_its_own_token_is_forwarded(change, refusal):
    opening = json.dumps(HEAD | change).encode() + b"\n"
    with pytest.raises(refusal):
        requests.read(opening, len(opening))


@pytest.mark.parametrize("opening", [json.dumps(HEAD).encode() + b"\n", b"{" * 32768], ids=["body", "head"])
def test_a_request_has_a_largest_size(opening):
    with pytest.raises(TooLarge):
        requests.read(opening, requests.LARGEST_BODY + 1000)
