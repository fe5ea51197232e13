"""`crossdock task shell`."""

import json
import os
import signal
import subprocess

import psutil
import pytest

from crossdock._api import Api, new_id
from crossdock._credentials import Credentials
from crossdock._event_text import describe
from crossdock.errors import Conflict, Forbidden, Invalid, NotFound
from tests.harness.sessions import CROSSDOCK, Terminal, in_background
from tests.harness.waiting import wait_until

PROMPT = r"/0 code[$#] "


def call(api, task_id, **fields):
    return api.post("/tasks/{task_id}/sessions", {"id": new_id(), "kind": "shell"} | fields, task_id=task_id)


def test_a_terminal_follows_its_window_takes_ctrl_c_and_gives_the_exit_status(ada):
    with Terminal(ada.env, "task", "shell", ada.task[:8]) as terminal:
        terminal.expect(PROMPT)
        assert terminal.is_raw()
        terminal.type(
            'echo "$TERM é" $((6 * 7)); until [ "$(stty size)" = "50 132" ]; do sleep 0.05; done; yes\r'
        )
        terminal.expect("xterm-256color é 42")
        terminal.resize(50, 132)
        terminal.expect(r"(y\r\n){100}")
        terminal.type("\x03")
        terminal.expect(PROMPT)
        terminal.type("exit 7\r")
        terminal.expect("exit 7")
        assert terminal.process.wait(30) == 7
        assert not terminal.is_raw()


def test_pipes_carry_any_bytes_and_keep_errors_apart(ada):
    data = os.urandom(3_000_000)
    script = "cat; echo $COLOUR ${PWD##*/} >&2; kill -TERM $$"
    command = [*CROSSDOCK, "task", "shell", ada.task, "--", "sh", "-c", script]
    done = subprocess.run(command, env=ada.env, input=data, capture_output=True)
    assert (done.returncode, done.stderr) == (128 + signal.SIGTERM, b"teal code\n")
    assert done.stdout == data


def test_a_command_that_is_not_there_is_named(stack, ada):
    done = stack.cli("task", "shell", ada.task, "--", "no-such; id", env=ada.env, check=False, input="")
    assert (done.returncode, done.stderr) == (
        127,
        'crossdock: cannot run "no-such; id": No such file or directory\n',
    )


def test_leaving_hangs_up_on_the_command_and_spares_what_it_left_under_nohup(ada):
    with Terminal(ada.env, "task", "shell", ada.task) as terminal:
        terminal.expect(PROMPT)
        terminal.type("sh -c 'trap \"\" HUP; echo kept $$; exec sleep 600' &\r")
        kept = psutil.Process(int(terminal.expect(r"kept (\d+)\s")[1]))
        terminal.type("sh -c 'echo front $$; exec sleep 600'\r")
        front = int(terminal.expect(r"front (\d+)\s")[1])
        terminal.type("~.")
        assert terminal.process.wait(30) == 128 + signal.SIGHUP
    wait_until(lambda: not psutil.pid_exists(front))
    assert kept.status() == psutil.STATUS_SLEEPING
    kept.kill()


def test_a_session_is_logged_for_the_team_without_what_was_typed(stack, ada):
    task_id = stack.submit(["sleep", "600"], api=ada.api)
    stack.cli("task", "shell", task_id, "--", "sh", "-c", "cat # plum", env=ada.env, input="damson")
    ada.api.post("/tasks/{task_id}/abort", task_id=task_id)
    stack.wait(task_id, api=ada.api)
    mate = stack.api_for("red", "vic", "viewer")

    def events():
        found = mate.get("/events", query={"type": "session.*", "limit": 500})["items"]
        return [event for event in found if event["data"]["task_id"] == task_id]

    wait_until(lambda: len(events()) == 2)
    assert [describe(event) for event in events()] == [
        f"Session of ada (shell) on node 0 of task {task_id[:8]} was opened in Default",
        f"Session of ada (shell) on node 0 of task {task_id[:8]} was closed in Default: it exited with status 0",
    ]
    console = stack.console(task_id, mate)
    assert "ada opened a shell session" in console
    assert any(line.startswith("ada had a shell session for ") for line in console)
    stack.wait_released(task_id, ada.api)
    ada.api.delete("/tasks/{task_id}", task_id=task_id)
    listed = stack.cli(
        "task", "sessions", task_id[:8], env={"CROSSDOCK_TOKEN": mate.credentials.token}
    ).stdout
    assert listed.splitlines()[1].split()[2:5] == ["ada", task_id[:8], "0"]
    assert not any(word in json.dumps([console, events(), listed]) for word in ("plum", "damson"))
    assert stack.api_for("blue").get("/sessions", query={"task": task_id})["items"] == []


def test_only_its_owner_enters_a_task_or_takes_part_in_a_session(stack, ada):
    _, _, own_task = stack.local_run(ada.api)
    refused = {
        stack.api_for("red", "bob"): (Forbidden, "only its owner"),
        stack.api_for("red", "boss", "admin"): (Forbidden, "only its owner"),
        own_task: (Forbidden, "a task's token"),
        stack.api_for("blue", "ada"): (NotFound, "has no task"),
        stack.api: (NotFound, "has no task"),
    }
    session = call(ada.api, ada.task)
    for api, (error, words) in refused.items():
        with pytest.raises(error, match=words):
            call(api, ada.task)
        for method, path in (
            ("GET", "batches/0"),
            ("PUT", "batches/0"),
            ("POST", "close"),
            ("POST", "answer"),
        ):
            with pytest.raises(NotFound):
                api.request(method, f"/sessions/{session['id']}/{path}")
        with pytest.raises(Forbidden):
            api.get("/attempts/{attempt_id}/calls", attempt_id=session["attempt_id"])
    with pytest.raises(Invalid, match="768 KiB"):
        ada.api.request("PUT", f"/sessions/{session['id']}/batches/0", data=bytes(800 * 1024))
    ada.api.post("/sessions/{session_id}/close", {"reason": "enough"}, session_id=session["id"])
    with pytest.raises(Conflict, match="enough"):
        ada.api.request("GET", f"/sessions/{session['id']}/batches/0")


def test_a_task_that_cannot_be_entered_says_why(stack, ada):
    draft = ada.api.post("/tasks", {"name": "draft"})["id"]
    for task_id, fields, words in (
        (draft, {}, "its status is draft"),
        (stack.local_run(ada.api)[0]["id"], {}, "runs on your own machine"),
        (ada.task, {"node_rank": 1}, "has no node 1: it has one node"),
        (ada.task, {"port": 80}, "a port if its kind is forward"),
        (ada.task, {"kind": "forward", "port": 80, "host": "localhost"}, "host: there is no such field"),
    ):
        with pytest.raises((Conflict, Invalid), match=words):
            call(ada.api, task_id, **fields)


def test_a_revoked_token_types_nothing_more(stack, ada):
    issued = ada.api.post("/tokens", {})
    env = ada.env | {"CROSSDOCK_TOKEN": issued["token"]}
    with in_background(env, "task", "shell", ada.task, "--", "cat") as shell:
        print("before", file=shell.stdin, flush=True)
        assert shell.stdout.readline() == "before\n"
        Api(Credentials(stack.url, issued["token"])).post(f"/tokens/{issued['id']}/revoke")
        printed, errors = shell.communicate("after\n", timeout=60)
    assert (shell.returncode, printed) == (1, "")
    assert "revoked" in errors


def test_a_terminal_neither_holds_up_a_task_nor_changes_how_it_ends(stack, ada):
    script = "until [ -e done ]; do sleep 0.05; done; exit 3"
    task_id = stack.submit(["sh", "-c", script], api=ada.api)
    # A shell that waited for the sleep would print "Killed" whenever the sleep died first.
    stubborn = "trap '' TERM HUP; (sh -c 'exit 9' &); echo $$; touch done; exec sleep 600"
    done = stack.cli("task", "shell", task_id, "--", "sh", "-c", stubborn, env=ada.env, check=False, input="")
    assert (done.returncode, done.stderr) == (1, "error: the shell was cut off: the task is being stopped\n")
    assert stack.wait(task_id, api=ada.api)["failure"]["exit_code"] == 3
    assert not psutil.pid_exists(int(done.stdout))
