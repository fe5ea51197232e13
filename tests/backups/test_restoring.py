"""A home's backup, restored into a new home, and into services that are run one by one."""

import asyncio
import hashlib
import io
import json
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from standardwebhooks import Webhook

from crossdock import InputModel, Task
from crossdock._endpoint import Endpoint
from crossdock.errors import CrossdockError, Invalid, NotFound
from crossdock_embedded.backups import running
from crossdock_embedded.home import Home
from tests.backups.one_by_one import OneByOne
from tests.harness.databases import new_database, part_migrated, query
from tests.harness.receivers import feed
from tests.harness.serving import COMMAND, acting_on, ask, openai_client
from tests.harness.waiting import wait_until

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]


def test_what_it_held_is_whole(lost, monkeypatch, tmp_path):
    stack = lost.stack
    assert lost.file.stat().st_mode & 0o777 == 0o600
    assert "keys to every secret" in lost.said
    assert stack.task(lost.trained, lost.member)["status"] == "completed"
    assert "tab\there, back\\slash, é" in stack.console(lost.trained)
    monkeypatch.setenv("CROSSDOCK_CACHE", str(tmp_path))
    with acting_on(stack):
        losses = Task.get_task(lost.trained).get_reported_scalars()["loss"]["train"]["y"]
        assert losses == [1 / (step + 3) for step in range(50)]
        assert Path(InputModel(lost.model_id).get_local_copy()).read_bytes() == lost.weights
    answer = ask(openai_client(lost.endpoint, lost.member.credentials.token))
    assert answer.choices[0].message.content == "Brindlemark it is"


def test_new_work_runs_with_the_old_secrets_and_webhooks_and_no_forgotten_event_returns(lost):
    stack = lost.stack
    task_id = stack.submit("import os; print(os.environ['API_KEY'][::-1])", secrets=["API_KEY"])
    stack.wait(task_id, "completed")
    assert "brindlemark-secret"[::-1] in stack.console(task_id)
    [told] = wait_until(lambda: [each for each in lost.receiver.taken if each.event["subject"] == task_id])
    Webhook(lost.hook["secret"]).verify(told.body, told.headers)

    events = feed(stack.api, 1, type="task.created")
    subjects = [each["subject"] for each in events]
    assert (subjects[0], subjects[-1], len(set(subjects))) == (lost.trained, task_id, len(subjects))
    assert not {*lost.forgotten, lost.stray} & set(subjects)
    assert feed(stack.api, 1, type="task.created", cursor=events[0]["cursor"]) == events[1:]
    with pytest.raises(CrossdockError, match="too old"):
        stack.api.get("/events", query={"cursor": lost.late_cursor})


def test_a_job_that_still_runs_goes_on_one_that_ended_is_run_again_and_a_later_one_is_ended(lost):
    stack = lost.stack
    assert "Attempts that were live: 3" in lost.restore_said
    again = stack.wait(lost.ending, "completed")["attempts"]
    assert [(each["outcome"], each["failure"] and each["failure"]["cause"]) for each in again] == [
        ("requeued", "lost"),
        ("completed", None),
    ]
    with pytest.raises(NotFound):
        stack.task(lost.stray)
    wait_until(lambda: len(list((lost.folder / "work/jobs").iterdir())) == 2)  # With the replica's.

    (lost.folder / "lasting").touch()
    assert len(stack.wait(lost.lasting, "completed")["attempts"]) == 1


def rewritten(source, target, member, change):
    with zipfile.ZipFile(source) as whole, zipfile.ZipFile(target, "w") as copy:
        for name in whole.namelist():
            copy.writestr(name, change(whole.read(name)) if name == member else whole.read(name))


def with_manifest(**fields):
    return "manifest.json", lambda text: json.dumps(json.loads(text) | fields)


LATER_SCHEMA = {"gateway": {"migrations": {"gateway": [9999]}, "tables": {}, "sequences": {}}}
ESCAPING = {"default_place": "x", "stored": [{"place": "x", "key": "v1/../x", "digest": "0" * 64, "size": 0}]}
DAMAGE = {
    "is cut short": lambda content: content[:-100],
    "cannot be read": lambda content: (
        content[: len(content) // 2] + b"flip" + content[len(content) // 2 + 4 :]
    ),
    "does not match its digest": ("database/gateway/tokens.tsv", lambda _: b""),
    "has the backup format 2": with_manifest(format=2),
    "has a later schema": with_manifest(schemas=LATER_SCHEMA),
    "its manifest cannot be read": with_manifest(files=ESCAPING),
}


@pytest.mark.parametrize("words", DAMAGE)
def test_a_damaged_or_later_backup_is_refused_and_no_home_is_made(lost, tmp_path, words):
    if callable(damage := DAMAGE[words]):
        (tmp_path / "bad.zip").write_bytes(damage(lost.file.read_bytes()))
    else:
        rewritten(lost.file, tmp_path / "bad.zip", *damage)
    with pytest.raises(Invalid, match=words):
        running.restore(tmp_path / "bad.zip", Home(tmp_path / "home"))
    assert not (tmp_path / "home").exists()


def test_nothing_is_replaced_and_a_home_that_is_down_is_backed_up_too(lost, tmp_path, capsys):
    up, down = Home(lost.stack.home), Home(lost.folder / "original")
    keys = {path: path.read_bytes() for path in (down.path / "keys").iterdir()}
    for words, command, *arguments in [
        ("exists", running.back_up, lost.file, up, True),
        ("is up in", running.restore, lost.file, up),
        ("is not empty", running.restore, lost.file, down),
        ("there is no installation", running.back_up, tmp_path / "none.zip", Home(tmp_path / "absent"), True),
    ]:
        with pytest.raises(CrossdockError, match=words):
            command(*arguments)
    assert ({path: path.read_bytes() for path in keys}, list(tmp_path.iterdir())) == (keys, [])

    large = max((down.path / "data/model-registry/files").rglob("*"), key=lambda path: path.stat().st_size)
    large.unlink()
    running.back_up(tmp_path / "down.zip", down, True)
    running.check(tmp_path / "down.zip")
    assert capsys.readouterr().err.count(large.name) == 2
    with zipfile.ZipFile(tmp_path / "down.zip") as backup:
        assert lost.stray.encode() in backup.read("database/scheduler/tasks.tsv")


def test_services_with_roles_of_their_own_take_it_into_s3_and_are_backed_up_in_turn(
    lost, s3_lab, tmp_path, monkeypatch
):
    cli, credentials = lost.stack.cli, tmp_path / "credentials"
    cli("credentials", credentials)
    env = s3_lab.env | {"CROSSDOCK_STORE": f"s3://{s3_lab.bucket}/restored"}
    with OneByOne(
        tmp_path, credentials, env | {"CROSSDOCK_WEBHOOK_NETWORKS": "127.0.0.1/32"}
    ).servers() as new:
        restore = ["restore", lost.file, "--credentials", credentials]
        with new.two_replicas():
            assert "services are connected" in cli(*restore, env=new.admin_env, check=False).stderr

        own_key = (credentials / "gateway/secrets.key").read_bytes()
        no_bucket = new.admin_env | {"CROSSDOCK_STORE": "s3://absent"}
        assert "s3://absent refused" in cli(*restore, env=no_bucket, check=False).stderr
        assert asyncio.run(query(new.admin_url, "SELECT FROM scheduler.tasks")) == []
        assert (credentials / "gateway/secrets.key").read_bytes() == own_key

        cli(*restore, env=new.admin_env)
        assert [each.read_bytes() for each in credentials.glob("gateway/secrets.key.before-*")] == [own_key]
        assert "is up to date" in cli("credentials", credentials).stderr
        with new.two_replicas():
            user = {"CROSSDOCK_URL": new.url, "CROSSDOCK_TOKEN": lost.member.credentials.token}
            for name, value in (user | {"CROSSDOCK_CACHE": str(tmp_path / "cache")}).items():
                monkeypatch.setenv(name, value)
            assert Path(InputModel(lost.model_id).get_local_copy()).read_bytes() == lost.weights
            script = "from crossdock import Task; print(Task.init().id)"
            task_id = lost.stack.python("-c", script, env=user, cwd=tmp_path / "cache").stdout.split()[-1]
            [told] = wait_until(lambda: [it for it in lost.receiver.taken if it.event["subject"] == task_id])
            Webhook(lost.hook["secret"]).verify(told.body, told.headers)

            command = [sys.executable, "-m", "crossdock", "backup", "-", "--credentials", credentials]
            piped = subprocess.run(command, env=new.admin_env, stdout=subprocess.PIPE, check=True).stdout
    with zipfile.ZipFile(io.BytesIO(piped)) as backup:
        assert backup.read(f"files/{hashlib.sha256(lost.weights).hexdigest()}") == lost.weights
    command = [sys.executable, "-m", "crossdock", "restore", "-", "--keys-only", "--credentials", "keys"]
    subprocess.run(command, input=piped, cwd=tmp_path, check=True)
    keys = [tmp_path / "keys/gateway/secrets.key", lost.stack.home / "keys/secrets.key"]
    assert len({each.read_bytes() for each in keys}) == 1


def test_a_backup_of_an_older_schema_is_migrated_with_its_rows(lost, tmp_path):
    old, new = (asyncio.run(new_database(lost.stack.database_url)) for _ in range(2))
    asyncio.run(part_migrated(old))
    file = "INSERT INTO model_registry.files VALUES ('red', $1, 'data_dir', 'v1/red/kept', 1)"
    asyncio.run(query(old, file, "a" * 64))
    where = [tmp_path / "old.zip", "--credentials", tmp_path / "credentials"]
    lost.stack.cli("credentials", where[-1])
    lost.stack.cli("backup", *where, "--no-files", env={"CROSSDOCK_DATABASE_URL": old})
    lost.stack.cli("restore", *where, env={"CROSSDOCK_DATABASE_URL": new})

    # A later migration gives each file that it finds a hold.
    assert [
        tuple(row) for row in asyncio.run(query(new, "SELECT team, holder FROM model_registry.holds"))
    ] == [("red", "lasting")]
    applied = "SELECT component, number FROM scheduler.migrations ORDER BY 1, 2"
    assert asyncio.run(query(new, applied)) == asyncio.run(query(lost.stack.database_url, applied))


def test_this_release_runs_on_beside_a_later_one_that_has_added_a_column_to_every_table(lost):
    stack = lost.stack
    tables = (
        "SELECT schemaname, tablename FROM pg_tables WHERE tableowner = user AND schemaname !~ 'pg_|info'"
    )
    for schema, table in asyncio.run(query(stack.database_url, tables)):
        change = f'ALTER TABLE {schema}."{table}" ADD of_a_later_release int'
        if table == "migrations":
            change = f"INSERT INTO {schema}.migrations VALUES ('chassis', 9999)"
        asyncio.run(query(stack.database_url, change))
    with acting_on(stack):
        engine = {"command": COMMAND}
        endpoint = Endpoint.create(lost.small_id, name="later", resources={"cpu": 0.1}, engine=engine)
        endpoint.wait(timeout=120)
    task_id = stack.submit("print('beside it')")
    stack.wait(task_id, "completed")
    assert "beside it" in stack.console(task_id)
    wait_until(lambda: [each for each in lost.receiver.taken if each.event["subject"] == task_id])
    assert '"level": "error"' not in (stack.home / "logs/crossdock.log").read_text()
