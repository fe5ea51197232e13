"""Every service with its own credentials, and NATS, Postgres and S3 taking nothing but TLS."""

import shutil
import socket
import subprocess
import sys

import asyncpg
import openai
import psutil
import pytest
import trustme

from crossdock_chassis import bus_rights
from crossdock_chassis.credentials import Credentials
from crossdock_chassis.dialing import Dialer
from crossdock_chassis.settings import Settings
from crossdock_embedded.stack import SERVICES
from deploy.lab import s3
from tests.harness.serving import acting_on, ask, small_endpoint
from tests.harness.stack import SHARED_SETUP, Stack, refusals_of_services
from tests.harness.waiting import wait_until
from tests.trust.parts import Parts

pytestmark = [pytest.mark.slow, pytest.mark.timeout(400)]

TRAIN = """
import pathlib
from crossdock import OutputModel, Task
Task.init()
pathlib.Path("weights.bin").write_bytes(bytes(range(256)) * 100_000)
OutputModel(name="learnt").update_weights("weights.bin")
print("stored")
"""


@pytest.fixture(scope="module")
def parts(credentials, nats_on_path):
    if reason := s3.unavailable():
        pytest.skip(reason)
    parts = Parts(credentials.parent, credentials)
    try:
        parts.start_nats()
        parts.start_postgres()
        parts.start_s3()
        parts.start_services()
        yield parts
    finally:
        parts.stop()


@pytest.fixture(scope="module")
def user(parts):
    stack = Stack(parts.credentials.parent)
    stack.url = parts.url("gateway")
    stack.use(parts.secret("gateway/operator.token"), str(parts.credentials / "authority/ca.crt"))
    stack.apply(SHARED_SETUP | {"queues": {"local": {"targets": [{"cluster": "local"}]}}})
    stack.use(stack.api_for("red").credentials.token, stack.ca_file)
    yield stack
    wait_until(lambda: not any(cluster["used"]["cpu"] for cluster in stack.api.pages("/clusters")))


def test_a_job_is_given_the_authority_and_stores_a_model_in_s3(parts, user):
    task_id = user.submit(TRAIN)
    user.wait(task_id, "completed")
    assert "stored" in user.console(task_id)
    assert (
        sum(each.size for each in parts.s3.list_objects(bucket_name="crossdock", recursive=True))
        >= 25_600_000
    )


def test_an_endpoint_answers_and_streams_through_the_router(parts, user):
    with acting_on(user), small_endpoint(queue="local") as endpoint:
        assert endpoint.wait().url.startswith(parts.url("inference-router"))
        trusting = openai.DefaultHttpxClient(verify=Dialer(parts.credentials / "authority/ca.crt").tls)
        client = openai.OpenAI(base_url=endpoint.url, api_key=user.token, http_client=trusting)
        assert ask(client).choices[0].message.content == "Brindlemark it is"
        pieces = [chunk.choices[0].delta.content or "" for chunk in ask(client, stream=True) if chunk.choices]
        assert [*filter(None, pieces)] == ["Brindlemark", "it", "is"]


def test_events_flow_again_once_all_of_jetstreams_storage_is_deleted(parts, user):
    parts.stop("nats")
    shutil.rmtree(parts.home.path / "nats/jetstream")
    parts.start_nats()
    task_id = user.submit("print('again')")
    user.wait(task_id, "completed")
    wait_until(
        lambda: any(each["subject"] == task_id for each in user.api.get("/events")["items"]), timeout=90
    )
    consumers = parts.home.path / "nats/jetstream/CROSSDOCK/streams/CROSSDOCK/obs"
    wanted = sum(len(rights.consumes) for rights in bus_rights.SERVICES.values())
    wait_until(lambda: len(list(consumers.glob("*"))) == wanted, timeout=90)
    assert not refusals_of_services(parts.home.log("nats"))


async def test_a_role_reaches_its_own_schema_and_no_other(parts, user):
    settings = Settings.from_env(parts.environment("metrics-ingest"))
    connection = await asyncpg.connect(settings.database_url.get_secret_value())
    try:
        assert await connection.fetchval("SELECT count(*) FROM metrics_ingest.migrations")
        for statement in (
            "SELECT * FROM gateway.tokens",
            "CREATE SCHEMA mine",
            "CREATE TABLE public.mine ()",
        ):
            with pytest.raises(asyncpg.InsufficientPrivilegeError):
                await connection.execute(statement)
    finally:
        await connection.close()
    assert parts.psql("-f", parts.credentials / "postgres/init.sql").returncode == 0


def test_a_wrong_authority_is_named_as_the_cause(parts, user, tmp_path):
    trustme.CA().cert_pem.write_to_path(wrong := tmp_path / "ca.crt")
    refused = user.cli("whoami", env={"CROSSDOCK_CA_FILE": str(wrong)}, check=False)
    assert "is not trusted" in refused.stderr

    def alone(service):
        env = parts.environment(service) | {"CROSSDOCK_CA_FILE": str(wrong), "CROSSDOCK_HOST": "127.0.0.2"}
        with (log := tmp_path / f"{service}.log").open("w") as file:
            return subprocess.Popen(
                [sys.executable, "-m", "crossdock", "service", service], env=env, stderr=file
            ), log

    (registry, ending), (router, log) = alone("model-registry"), alone("inference-router")
    try:
        assert registry.wait(100) != 0
        assert "the certificate of Postgres is not trusted" in ending.read_text()
        wait_until(lambda: "the certificate of NATS is not trusted" in log.read_text(), timeout=100)
        wait_until(lambda: f"of localhost:{parts.ports['serving-manager']} is not trusted" in log.read_text())
    finally:
        for process in (registry, router):
            process.kill()
            process.wait()
    assert parts.secret("inference-router/nats.password") not in log.read_text()


def test_a_new_name_is_served_with_no_restart(parts, user):
    def serves(part):
        address = ("127.0.0.1", parts.ports[part])
        trust = Dialer(parts.credentials / "authority/ca.crt").tls
        with trust.wrap_socket(socket.create_connection(address), server_hostname="127.0.0.1") as connection:
            return ("DNS", "new.example.org") in connection.getpeercert()["subjectAltName"]

    assert not serves("gateway")
    Credentials(parts.credentials, SERVICES).make(public_names=["new.example.org"])
    assert serves("gateway")
    assert serves("inference-router")
    (parts.credentials / "gateway/tls.crt").write_text("half written")
    assert serves("gateway")


def test_no_secret_is_in_a_log_or_on_a_command_line(parts, user):
    files = [
        path
        for path in parts.credentials.glob("*/*")
        if path.suffix in (".password", ".token", ".secret-key")
    ]
    seen = [log.read_text() for log in parts.home.folder("logs").iterdir()]
    seen += [" ".join(child.cmdline()) for child in psutil.Process().children() if child.status() != "zombie"]
    assert "ALTER ROLE gateway" in "".join(seen)
    assert len(files) > 15
    assert [file for file in files if any(file.read_text() in text for text in seen)] == []
