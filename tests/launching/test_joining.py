"""A launcher that has joined: what its credential allows, and how it is kept running."""

import os
import signal
from contextlib import closing

import psutil
import pytest
import trustme

from crossdock._api import Api
from crossdock._credentials import Credentials
from crossdock.errors import Forbidden, NotLoggedIn
from crossdock_chassis.dialing import in_words
from tests.harness.stack import LOCAL
from tests.harness.waiting import wait_until

pytestmark = [pytest.mark.slow, pytest.mark.timeout(600)]


@pytest.fixture(scope="module")
def central(start_stack, tmp_path_factory):
    far = LOCAL | {"external": True, "workdir": str(tmp_path_factory.mktemp("far"))}
    clusters = {"local": LOCAL, "far": far, "other": far}
    queues = {name: {"targets": [{"cluster": name}]} for name in ("far", "other")}
    return start_stack({"clusters": clusters, "queues": queues})


@pytest.fixture
def file(central, tmp_path):
    central.cli("cluster", "join", "far", cwd=tmp_path)
    yield tmp_path / "far.env"
    central.cli("launcher", "stop", tmp_path / "far.env")


def settings(file):
    return dict(line.split("=", 1) for line in file.read_text().splitlines())


def as_launcher(central, file):
    return Api(Credentials(central.url, settings(file)["CROSSDOCK_LAUNCHER_TOKEN"]))


def news_for(api):
    return closing(api.request("GET", "/launchers/news", query={"kind": "host"}, stream=True))


def next_words(news):
    return b"".join(news.readline() for _ in range(2)).decode().split()


def test_its_token_fetches_hears_and_reports_for_its_own_cluster_and_no_other(central, file):
    far = as_launcher(central, file)
    other = Api(Credentials(central.url, central.api.post("/tokens", {"cluster": "other"})["token"]))
    far.post("/clusters/far/reports")
    other.post("/clusters/other/reports")
    with news_for(far) as news:
        assert next_words(news) == ["data:", "all"]
        theirs = central.submit("pass", "other")
        attempt = central.wait(theirs, "pending")["attempts"][0]["id"]
        central.wait(central.submit("pass"), "completed")
        assert next_words(news) == [":"]  # Nothing came before the pulse.
        ours = central.submit("pass", "far")
        while (words := next_words(news)) == [":"]:
            pass
        assert words == ["data:", "attempts"]

    [cluster] = far.get("/launchers/work", query={"kind": "host"})["clusters"]
    assert (cluster["name"], [each["task_id"] for each in cluster["assignments"]]) == ("far", [ours])
    for path in ("/launchers/work", "/launchers/news"):
        with pytest.raises(Forbidden):
            far.get(path, query={"kind": "slurm"})
    for path in ("/tasks", "/setup", "/clusters", "/events", "/changes"):
        with pytest.raises(Forbidden):
            far.get(path)

    def ended(attempt_id):
        failure = {"cause": "rejected", "message": "no"}
        return {"jobs": [{"attempt_id": attempt_id, "state": "ended", "failure": failure}]}

    for api, name in [(far, "other"), (far, "local"), (far, "absent"), (central.api, "other")]:
        with pytest.raises(Forbidden, match=f'only the launcher of cluster "{name}"'):
            api.post("/clusters/{name}/reports", ended(attempt), name=name)
    with pytest.raises(Forbidden):
        far.post("/clusters/other/tokens/revoke")
    far.post("/clusters/far/reports", ended(attempt))
    far.post("/clusters/far/reports", ended(cluster["assignments"][0]["attempt_id"]))
    assert [central.task(each)["status"] for each in (theirs, ours)] == ["pending", "failed"]
    other.post("/clusters/other/reports", ended(attempt))
    assert central.task(theirs)["status"] == "failed"


def test_any_operators_join_ends_the_earlier_file_and_its_open_stream(central, file, tmp_path):
    earlier = as_launcher(central, file)
    failed = central.cli("cluster", "join", "far", "--output", tmp_path / "absent/far.env", check=False)
    assert "cannot write" in failed.stderr
    member = {"CROSSDOCK_TOKEN": central.api_for("default", "bob", "admin").credentials.token}
    for verb in ("join", "leave"):
        assert "operator" in central.cli("cluster", verb, "far", cwd=tmp_path, env=member, check=False).stderr

    operator = {"CROSSDOCK_TOKEN": central.api.post("/tokens", {"user": "eve", "operator": True})["token"]}
    with news_for(earlier) as news:
        assert "no longer works" in central.cli("cluster", "join", "far", cwd=tmp_path, env=operator).stderr
        assert news.read().startswith(b"data: all")
    with pytest.raises(NotLoggedIn):
        earlier.post("/clusters/far/reports")
    as_launcher(central, file).post("/clusters/far/reports")


def test_the_file_carries_an_authoritys_certificate_and_never_its_key(central, file, tmp_path):
    authority = trustme.CA()
    (tmp_path / "ca.pem").write_bytes(authority.private_key_pem.bytes() + authority.cert_pem.bytes())
    central.cli("cluster", "join", "far", "--ca-file", "ca.pem", cwd=tmp_path)
    central.cli("launcher", "start", file)
    assert (tmp_path / "far.env.ca.crt").read_bytes() == authority.cert_pem.bytes()


def test_it_runs_once_comes_back_when_killed_and_is_shut_out_on_leaving(central, file):
    assert file.stat().st_mode & 0o777 == 0o600
    assert "runs in the background" in central.cli("launcher", "start", file).stderr
    assert central.cli("launcher", "start", file).stderr == ""
    assert "runs already" in central.cli("launcher", "run", file, check=False).stderr
    keeper = psutil.Process(int(file.with_name("far.env.lock").read_text().split()[1]))
    assert f"process group {keeper.pid}" in central.cli("launcher", "status", file).stdout
    (service,) = wait_until(keeper.children)
    os.kill(service.pid, signal.SIGKILL)
    central.wait(central.submit("pass", "far"), "completed")

    central.cli("cluster", "leave", "far")
    log = file.with_name("far.env.log")
    wait_until(lambda: "cannot fetch" in log.read_text())
    secrets = settings(file)
    assert secrets["CROSSDOCK_LAUNCHER_TOKEN"] not in log.read_text()
    assert "has stopped" in central.cli("launcher", "stop", file).stderr
    assert "cluster join` again" in central.cli("launcher", "start", file, check=False).stderr
    assert central.cli("launcher", "status", file, check=False).returncode == 1


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("CROSSDOCK_GATEWAY_URL=http://127.0.0.1:1", "cannot reach http://127.0.0.1:1: ClientConnectorError"),
        ("CROSSDOCK_CA_BASE64=?", "is damaged"),
        ("CROSSDOCK_CA_FILE=/absent.pem", "cannot use /absent.pem"),
        ("what is this", "line 5 of"),
    ],
)
def test_a_mistake_in_the_file_is_told_at_the_start(central, file, line, words):
    file.write_text(file.read_text() + line + "\n")
    done = central.cli("launcher", "start", file, check=False)
    assert (done.returncode, words in done.stderr, "Traceback" in done.stderr) == (1, True, False), (
        done.stderr
    )
    assert "Unclosed" not in done.stderr


def test_a_file_is_for_an_external_cluster_and_for_its_owners_eyes(central, file):
    for cluster, words in [("fra", 'did you mean "far"'), ("local", "external: true")]:
        assert words in central.cli("cluster", "join", cluster, check=False).stderr
    file.chmod(0o644)
    assert "chmod 600" in central.cli("launcher", "start", file, check=False).stderr


def test_an_error_is_told_without_the_password_in_its_url():
    assert in_words(OSError("407 at http://ada:p@ss@proxy:3128/")) == "OSError: 407 at http://proxy:3128/"
