"""The command line, as a new user meets it."""

import json
import socket
import stat

import pytest

from crossdock._api import new_id


def test_a_task_from_run_to_delete(stack, tmp_path):
    name = f"[red]\x1b[2J{new_id()[:8]}"
    task_id = stack.cli(
        "run", "--name", name, "--", "python", "-c", "print('hi'); exit(2)", cwd=tmp_path
    ).stdout.strip()
    waited = stack.cli("task", "wait", task_id[:8], check=False)
    assert (waited.returncode, "the command exited with status 2" in waited.stderr) == (1, True)

    assert "hi" in stack.cli("task", "logs", "-f", task_id).stdout
    assert stack.cli("task", "why", task_id).stdout.split()[:4] == ["Status", "failed", "Cause", "exit_code:"]
    for shown in (
        stack.cli("task", "show", task_id).stdout,
        stack.cli("task", "list", "--status", "FAILED").stdout,
    ):
        assert name.replace("\x1b", "?") in shown
    journey = stack.cli("task", "journey", task_id).stdout
    assert all(stage in journey for stage in ("admission", "cluster", "code", "environment", "run"))

    stack.cli("task", "reset", task_id)
    assert (
        json.loads(stack.cli("task", "edit", task_id, "--memory", "1Gi", "--json").stdout)["resources"][
            "memory"
        ]
        == 2**30
    )
    stack.cli("task", "delete", task_id)
    assert "has no task" in stack.cli("task", "show", task_id, check=False).stderr


@pytest.mark.parametrize(
    "noun", ["task", "model", "endpoint", "queue", "cluster", "token", "member", "secret"]
)
def test_every_list_comes_as_a_table_and_as_json(stack, noun):
    table, items = stack.cli(noun, "list"), json.loads(stack.cli(noun, "list", "--json").stdout)
    assert len(table.stdout.splitlines()) == (len(items) + 1 if items else 0)


def test_login_saves_a_private_file_whose_token_goes_to_no_other_address(stack, tmp_path):
    nobody = {"CROSSDOCK_URL": "", "CROSSDOCK_TOKEN": "", "XDG_CONFIG_HOME": str(tmp_path)}
    assert "crossdock login" in stack.cli("whoami", env=nobody, check=False).stderr

    stack.cli("login", stack.url + "/", input=stack.token + "\r\n", env=nobody)
    assert stack.cli("whoami", env=nobody).stdout.startswith('admin, admin of team "default"')
    assert stat.S_IMODE((tmp_path / "crossdock/login.json").stat().st_mode) == 0o600
    elsewhere = stack.cli("whoami", env=nobody | {"CROSSDOCK_URL": stack.router_url}, check=False)
    assert "there is no token for" in elsewhere.stderr


def test_up_writes_a_private_env_file_and_refuses_a_second_start(stack):
    assert (stack.home / "env").read_text().splitlines() == [
        f"export CROSSDOCK_URL={stack.url}",
        f"export CROSSDOCK_TOKEN={stack.token}",
        f"export CROSSDOCK_PUBLIC_NATS_URL={stack.public_nats_url}",
    ]
    assert stat.S_IMODE((stack.home / "env").stat().st_mode) == 0o600
    assert "already up" in stack.cli("up", "--detach", "--home", stack.home, check=False).stderr
    assert stack.api.get("/whoami")


def test_up_with_a_bad_file_names_the_line_and_starts_nothing(stack, tmp_path):
    (tmp_path / "setup.yaml").write_text("clusters:\n  a:\n    kind: host\n    capacty: {cpu: 1}\n")
    refused = stack.cli(
        "up", "--detach", "--home", "home", "--config", "setup.yaml", cwd=tmp_path, check=False
    )

    assert (
        'line 4: clusters.a.capacty: there is no such setting here; did you mean "capacity"?'
        in refused.stderr
    )
    assert (refused.returncode, (tmp_path / "home/postgres").exists()) == (1, False)


def test_up_on_a_port_that_is_taken_says_so(stack, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        refused = stack.cli("up", "--detach", "--home", tmp_path, "--port", port, check=False)
    assert f"gateway cannot listen on 127.0.0.1:{port}" in refused.stderr
