"""Tasks and attempts through the API."""

from concurrent.futures import ThreadPoolExecutor

import asyncpg
import psutil
import pytest

from crossdock._api import new_id
from crossdock.errors import Conflict, CrossdockError, Forbidden, Invalid, NotFound, NotLoggedIn
from tests.harness.waiting import wait_until


def draft(stack, **fields):
    return stack.api.post("/tasks", {"name": "draft", "command": ["true"]} | fields)


def edit(stack, task, **patch):
    return stack.api.patch("/tasks/{task_id}", {"patch": patch}, task_id=task["id"])


def test_the_same_create_sent_many_times_at_once_makes_one_task_that_runs_once(stack):
    task_id = new_id()
    with ThreadPoolExecutor(8) as pool:
        assert set(pool.map(lambda _: stack.submit("print('ran')", id=task_id), range(8))) == {task_id}
    stack.wait(task_id, "completed")
    stack.submit("print('ran')", id=task_id)

    task = stack.task(task_id)
    assert (task["status"], len(task["attempts"]), stack.console(task_id)) == ("completed", 1, ["ran"])


def test_another_teams_id_is_neither_reused_nor_shown(stack):
    with pytest.raises(Conflict, match="is taken"):
        stack.api_for("red").post("/tasks", {"id": draft(stack)["id"], "name": "mine"})


def test_lists_are_filtered_and_paged_newest_first(stack):
    project = new_id()
    made = [
        draft(stack, project=project, name=f"Run 100%_{n}", tags=["a", f"n{n % 2}"])["id"] for n in range(7)
    ]
    stack.api.post("/tasks/{task_id}/abort", task_id=made[0])

    def listed(**query):
        return [task["id"] for task in stack.api.pages("/tasks", {"project": project, "limit": 3} | query)]

    assert listed() == made[::-1]
    assert listed(tag=["a", "n1"]) == made[5::-2]
    assert listed(status=["aborted", "failed"]) == made[:1]
    assert listed(name="RUN 100%_3") == [made[3]]
    assert listed(name="Run%3") == listed(user="nobody") == []
    assert project in [each["name"] for each in stack.api.pages("/projects")]


def test_a_unique_prefix_names_a_task(stack):
    stem = new_id()[:31]
    first, _ = (draft(stack, id=stem + last)["id"] for last in "01")
    assert stack.task(first.upper())["id"] == first
    with pytest.raises(Invalid, match="several tasks"):
        stack.task(stem)


def test_a_patch_merges_and_clears_what_it_outdates(stack):
    code = {"repository": "https://example.org/r.git", "branch": "main", "commit": "a" * 40}
    resolved = {"resolved": {"platform": "x", "requirements": "y"}}
    task = draft(stack, env={"A": "1", "B": "2"}, code=code, packages=resolved)
    edited = edit(stack, task, env={"A": None, "C": "3"}, code={"branch": "next"})

    assert edited["env"] == {"B": "2", "C": "3"}
    assert (edited["code"]["repository"], edited["code"]["commit"]) == (code["repository"], None)
    assert edited["packages"]["resolved"] is None
    assert edited["version"] > task["version"]


@pytest.mark.parametrize(
    ("patch", "message"),
    [
        ({"status": "completed"}, 'no field "status"'),
        ({"resources": {"gpus": 1}}, "resources.gpus: there is no such field"),
        ({"env": {"CROSSDOCK_TOKEN": "x"}}, "Crossdock's own"),
        ({"name": "a\0b"}, "NUL"),
        ({"name": "\ud800"}, "unicode"),
        ({"runtime": {"a": "\0"}}, "NUL"),
        ({"code": {"working_dir": "../.."}}, "inside the code"),
        ({"comment": "x" * (9 * 2**20)}, "larger than 8 MiB"),
    ],
    ids=range(8),
)
def test_a_bad_edit_is_refused_and_changes_nothing(stack, patch, message):
    task = draft(stack)
    with pytest.raises(Invalid, match=message):
        edit(stack, task, **patch)
    assert stack.task(task["id"]) == task


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"queue": "locl"}, 'queue "locl" does not exist; did you mean "local"'),
        ({"resources": {"gpu": 8}}, 'can never fit on queue "local": "local" has 0 GPU'),
        ({"secrets": ["NO_SUCH"]}, "crossdock secret set NO_SUCH"),
        ({"output_uri": "s3://nowhere/models"}, "s3://nowhere"),
    ],
)
def test_a_task_that_could_not_succeed_is_refused_with_a_remedy_and_not_made(stack, fields, message):
    task_id = new_id()
    with pytest.raises(Invalid, match=message) as refusal:
        stack.submit("pass", id=task_id, **fields)
    assert refusal.value.remedy
    with pytest.raises(NotFound):
        stack.task(task_id)


def test_an_ended_task_can_be_reset_and_keeps_its_attempts(stack):
    task_id = stack.submit("raise SystemExit(1)")
    stack.wait(task_id, "failed")
    with pytest.raises(Conflict, match="only a draft"):
        stack.api.post("/tasks/{task_id}/enqueue", {"queue": "local"}, task_id=task_id)

    reset = stack.api.post("/tasks/{task_id}/reset", task_id=task_id)
    assert (reset["status"], reset["failure"]) == ("draft", None)
    edit(stack, reset, command=["true"])
    stack.api.post("/tasks/{task_id}/enqueue", {"queue": "local"}, task_id=task_id)
    assert [attempt["outcome"] for attempt in stack.wait(task_id)["attempts"]] == ["failed", "completed"]


def test_a_live_task_cannot_be_deleted_and_a_deleted_one_does_not_come_back(stack):
    task, attempt_id, runner = stack.local_run()
    with pytest.raises(Conflict, match="task abort"):
        stack.api.delete("/tasks/{task_id}", task_id=task["id"])
    runner.post("/attempts/{attempt_id}/end", {"outcome": "completed"}, attempt_id=attempt_id)
    stack.api.delete("/tasks/{task_id}", task_id=task["id"])

    with pytest.raises(NotFound):
        stack.task(task["id"])
    with pytest.raises(Conflict):
        draft(stack, id=task["id"])


def test_an_attempts_token_acts_for_its_owner_until_the_attempt_ends(stack):
    task, attempt_id, runner = stack.local_run(stack.api_for("red"))
    _, other_attempt, _ = stack.local_run(stack.api_for("red"))
    child = runner.post("/tasks", {"name": "child"})
    assert (child["team"], child["user"]) == ("red", "ada")
    with pytest.raises(Forbidden):
        runner.post("/tokens")
    with pytest.raises(Forbidden):
        runner.post("/attempts/{attempt_id}/end", {"outcome": "completed"}, attempt_id=other_attempt)

    runner.post("/attempts/{attempt_id}/end", {"outcome": "aborted"}, attempt_id=attempt_id)
    runner.post("/attempts/{attempt_id}/end", {"outcome": "completed"}, attempt_id=attempt_id)
    assert stack.task(task["id"], stack.api_for("red"))["status"] == "aborted"
    with pytest.raises(NotLoggedIn, match="has ended"):
        runner.post("/tasks/{task_id}/abort", task_id=child["id"])


def test_a_second_claimant_is_refused(stack):
    _, attempt_id, runner = stack.local_run()
    with pytest.raises(Conflict, match="another job has claimed"):
        runner.post(
            "/attempts/{attempt_id}/claim", {"claimant": new_id(), "node": "n"}, attempt_id=attempt_id
        )


async def test_the_database_itself_allows_one_live_attempt_a_task(stack):
    task, _, _ = stack.local_run()
    connection = await asyncpg.connect(stack.database_url)
    second = """INSERT INTO scheduler.attempts (id, task_id, number, team, "user", project, resources, traceparent)
        VALUES ($1, $2, 2, '', '', '', '{}', '')"""
    try:
        with pytest.raises(asyncpg.UniqueViolationError, match="one_live_attempt_per_task"):
            await connection.execute(second, new_id(), task["id"])
    finally:
        await connection.close()


@pytest.mark.slow
def test_a_command_that_ignores_sigterm_is_killed_after_the_grace(stack):
    task_id = stack.submit(
        "import signal, time\nsignal.signal(15, lambda *_: print('no'))\nprint('up')\ntime.sleep(600)"
    )
    wait_until(lambda: stack.console(task_id))
    stopping = stack.api.post("/tasks/{task_id}/abort", {"reason": "enough"}, task_id=task_id)

    assert (stopping["status"], stopping["reason"]) == ("running", "stopping: enough")
    stack.wait(task_id, "aborted")
    assert stack.console(task_id) == ["up", "no"]


@pytest.mark.slow
def test_the_launcher_kills_a_job_whose_runner_does_not_stop_by_the_deadline(stack):
    task_id = stack.submit("import os, time\nprint(os.getppid(), os.getpid())\ntime.sleep(600)")
    runner, command = map(psutil.Process, map(int, wait_until(lambda: stack.console(task_id))[0].split()))
    runner.suspend()
    stack.api.post("/tasks/{task_id}/abort", task_id=task_id)

    stack.wait(task_id, "aborted")
    assert psutil.wait_procs([runner, command], timeout=30)[1] == []


def test_a_command_that_does_not_exist_fails_with_its_name(stack):
    failure = stack.wait(stack.submit(["no-such-program"]), "failed")["failure"]
    assert 'cannot run "no-such-program"' in failure["message"]


def test_a_callers_trace_is_continued(stack):
    trace_id = new_id()
    body = {"name": "traced", "command": ["true"], "enqueue": {"queue": "local"}}
    task = stack.api.post("/tasks", body, headers={"traceparent": f"00-{trace_id}-{'1' * 16}-01"})
    root = stack.api.get("/tasks/{task_id}/journey", task_id=task["id"])["spans"][0]
    assert (root["trace_id"], root["parent_id"]) == (trace_id, "1" * 16)


def test_a_bad_set_up_file_changes_nothing(stack, tmp_path):
    before = stack.api.get("/setup")
    (tmp_path / "setup.yaml").write_text("queues:\n  q: {targets: [{cluster: nowhere}]}\n")
    refused = stack.cli("apply", "-f", tmp_path / "setup.yaml", check=False)

    assert refused.returncode == 1
    assert (
        'setup.yaml: line 2: queues.q.targets.0.cluster: cluster "nowhere" does not exist' in refused.stderr
    )
    assert stack.api.get("/setup") == before
    with pytest.raises(CrossdockError, match="only an operator"):
        stack.api_for("red", role="admin", user="boss").put("/setup", {"text": ""})


def test_a_project_is_found_by_name_or_id_and_an_edit_keeps_what_it_leaves_out(stack):
    made = stack.api.post("/projects", {"name": new_id(), "description": "first", "output_uri": "s3://b/p"})
    stack.api.post("/projects", {"name": f"{made['name']}/below"})
    edited = stack.api.patch(f"/projects/{made['id']}", {"system_tags": ["hidden"], "output_uri": None})

    assert stack.api.get(f"/projects/{made['id']}") == edited
    assert edited == made | {"system_tags": ["hidden"], "output_uri": None}
    assert [each["id"] for each in stack.api.pages("/projects", {"name": made["name"]})] == [made["id"]]
