"""Preemption, retries, spill-over and failover, in the running scheduler."""

import random
import subprocess
import sys
from collections import Counter
from contextlib import contextmanager, suppress

import pytest

from crossdock._api import new_id
from crossdock.errors import Conflict, Invalid, NotFound
from crossdock_embedded import addresses
from crossdock_embedded.home import Home
from crossdock_embedded.wiring import environments
from crossdock_scheduler.store import asks
from tests.harness.freezing import frozen
from tests.harness.waiting import wait_until

ONE = {"hpc": {"gpu": 1}}
TWO = {"hpc": {"gpu": 1}, "k8s": {"gpu": 1}}
RED = {"red": {}}
OWNER = {"red": {}, "blue": {"guaranteed": {"gpu": 1}}}
YIELDED = {"outcome": "failed", "failure": {"cause": "preempted", "message": "saved"}}


def get(api, task_id, part=""):
    return api.get(f"/tasks/{{task_id}}{part}", task_id=task_id)


def endings(api, task_id):
    return [(each["outcome"], (each["failure"] or {}).get("cause")) for each in get(api, task_id)["attempts"]]


def shows(api, task_id, words):
    return wait_until(lambda: words in (get(api, task_id)["reason"] or ""))


def test_a_borrower_is_warned_moves_on_and_holds_its_room_until_its_job_is_gone(stage):
    hpc, k8s, red, blue = stage.set(TWO, OWNER, grace=100)
    borrower = stage.submit(red)
    first = hpc.start(borrower)
    began = get(red, borrower)["started_at"]
    owner = stage.submit(blue, queue=hpc.cluster)

    wanted = hpc.runner(first, "wanted")
    assert (wanted["state"], wanted["reason"]) == (
        "yield",
        "it ran on borrowed room, and another team needs its guarantee",
    )
    assert 50 < wanted["grace"] <= 100
    hpc.runner(first, "end", YIELDED | {"checkpoint": {"step": 7, "age": 0}})
    k8s.start(borrower)
    shows(blue, owner, "once the jobs that are stopping have gone")
    assert get(blue, owner)["status"] == "queued"
    with pytest.raises(Conflict, match="has ended"):
        hpc.runner(first, "progress", {})

    hpc.vanish(first)
    hpc.start(owner)
    task = get(red, borrower)
    assert endings(red, borrower) == [("requeued", "preempted"), (None, None)]
    assert (task["attempts"][0]["checkpoint_step"], task["started_at"], task["reason"]) == (7, began, None)
    assert [(span["name"], span["error"]) for span in get(red, borrower, "/journey")["spans"][1:]] == [
        *[("admission", None), ("cluster", None), ("code", "preempted")],
        *[("admission", None), ("cluster", None), ("code", None)],
    ]


@pytest.mark.parametrize(
    ("fields", "end", "ending"),
    [
        ({}, {"outcome": "completed"}, ("completed", None)),
        ({"requeue": False}, YIELDED, ("failed", "preempted")),
        (
            {},
            {"outcome": "failed", "failure": {"cause": "exit_code", "message": "1"}},
            ("requeued", "preempted"),
        ),
    ],
)
def test_how_a_victim_ends(stage, fields, end, ending):
    hpc, red = stage.set(ONE, RED)
    victim = stage.submit(red, **fields)
    attempt = hpc.start(victim)
    stage.submit(red, priority=1)
    assert "has a higher priority" in hpc.runner(attempt, "wanted")["reason"]
    hpc.runner(attempt, "end", end)
    assert endings(red, victim) == [ending]


def test_an_abort_wins_over_a_preemption(stage):
    hpc, red = stage.set(ONE, RED)
    victim = stage.submit(red)
    attempt = hpc.start(victim)
    stage.submit(red, priority=1)
    shows(red, victim, "being preempted")
    red.post("/tasks/{task_id}/abort", task_id=victim)
    assert hpc.runner(attempt, "wanted")["state"] == "stop"
    hpc.runner(attempt, "end", YIELDED)
    assert endings(red, victim) == [("aborted", None)]


def test_faults_are_retried_until_the_task_makes_no_progress_and_a_new_enqueue_starts_afresh(stage):
    hpc, red = stage.set(ONE, RED)
    task_id = stage.submit(red)
    for step in (10, 20, 20, None, None):
        attempt = hpc.start(task_id)
        if step:
            hpc.runner(attempt, "progress", {"checkpoint": {"step": step, "age": 0}})
        hpc.vanish(attempt)
    assert endings(red, task_id) == [("requeued", "node_lost")] * 4 + [("failed", "node_lost")]
    assert get(red, task_id)["failure"]["message"].endswith(
        "given up after 3 attempts with no new checkpoint"
    )

    red.post("/tasks/{task_id}/reset", task_id=task_id)
    red.post("/tasks/{task_id}/enqueue", {"queue": "any"}, task_id=task_id)
    hpc.vanish(hpc.start(task_id))
    assert endings(red, task_id)[5] == ("requeued", "node_lost")


def test_a_killed_command_fails_only_once_the_cluster_has_said_why(stage):
    hpc, red = stage.set(ONE, RED)
    killed = {"cause": "exit_code", "message": "killed", "exit_code": 137, "last_lines": ["loading"]}
    for observed, cause in (("out_of_memory", "out_of_memory"), ("lost", "exit_code")):
        attempt = hpc.start(task_id := stage.submit(red))
        hpc.runner(attempt, "end", {"outcome": "failed", "failure": killed})
        assert get(red, task_id)["status"] == "running"
        hpc.vanish(attempt, observed)
        assert endings(red, task_id) == [("failed", cause)]
        assert get(red, task_id)["failure"]["last_lines"] == ["loading"]


def test_after_three_preemptions_a_task_no_longer_outranks(stage):
    hpc, red = stage.set(ONE, RED)
    bounced, outranks = stage.submit(red, priority=1), []
    for _ in range(3):
        attempt = hpc.assignment(bounced)
        higher = stage.submit(red, priority=2)
        wait_until(lambda: get(red, bounced)["status"] == "queued")
        outranks.append(asks.read(stage.sql("SELECT ask FROM tasks WHERE id = $1", bounced)[0][0]).outranks)
        hpc.vanish(attempt)
        hpc.vanish(hpc.start(higher), "exit_code")
    assert outranks == [True, True, False]


def test_a_tasks_own_error_is_retried_only_as_often_as_asked(stage):
    hpc, red = stage.set(ONE, RED)
    task_id = stage.submit(red, retries=1)
    for _ in range(2):
        hpc.vanish(hpc.start(task_id), "exit_code")
    assert endings(red, task_id) == [("requeued", "exit_code"), ("failed", "exit_code")]


def test_a_task_left_pending_is_withdrawn_and_its_late_job_runs_nothing(stage):
    hpc, k8s, red = stage.set(TWO, RED, spill_after=2)
    task_id = stage.submit(red, requeue=False)
    first = hpc.assignment(task_id)
    hpc.report(first, "waiting", reason="Priority")
    k8s.assignment(task_id)
    assert endings(red, task_id)[0] == ("requeued", "withdrawn")
    assert "(Priority)" in get(red, task_id)["attempts"][0]["failure"]["message"]
    assert [each["wanted"] for each in hpc.assignments()] == ["gone"]
    with pytest.raises(Conflict):
        hpc.runner(first, "claim", {"claimant": new_id(), "node": "late"})


def test_a_task_with_a_node_shows_its_stage_and_has_only_the_start_deadline(stage):
    hpc, _, red = stage.set(TWO, RED, spill_after=60, start_deadline="1h")
    task_id = stage.submit(red)
    attempt = hpc.assignment(task_id)
    hpc.report(attempt, "starting", reason="booting")
    wait_until(lambda: get(red, task_id)["stage"] == "start")
    hpc.report(attempt, "starting", reason="pulling the image", pulling=True)
    wait_until(lambda: get(red, task_id)["stage"] == "image")
    assert get(red, task_id, "/why")["cluster_reason"] == "pulling the image"

    stage.sql(
        "UPDATE attempts SET created_at = now() - interval '2h', node_at = now() - interval '61m' WHERE task_id = $1",
        task_id,
    )
    hpc.send()
    failure = stage.stack.wait(task_id, "failed", api=red)["failure"]
    assert (failure["cause"], failure["message"]) == (
        "image",
        "it had a node for 1h and did not start: pulling the image",
    )


def test_a_troubled_or_drained_cluster_gets_work_again_once_it_is_back(stage):
    hpc, red = stage.set(ONE, RED)
    hpc.send(problem="ssh: no route")
    wait_until(lambda: any(each["problem"] for each in red.pages("/clusters")))
    task_id = stage.submit(red)
    shows(red, task_id, "does not answer: ssh: no route")
    stage.setup["clusters"][hpc.cluster]["drained"] = True
    stage.stack.apply(stage.setup)
    hpc.send()
    shows(red, task_id, "is drained")
    stage.setup["clusters"][hpc.cluster]["drained"] = False
    stage.stack.apply(stage.setup)
    assert hpc.assignment(task_id)


@pytest.mark.slow
def test_silence_closes_a_cluster_and_fails_none_of_its_tasks(stage):
    hpc, red = stage.set({"hpc": {"gpu": 2}}, RED)
    running = stage.submit(red)
    hpc.start(running)
    stage.sql("UPDATE launchers SET seen_at = now() - interval '1h' WHERE cluster = $1", hpc.cluster)
    waiting = stage.submit(red, 2)
    shows(red, waiting, "is silent")
    assert get(red, running)["status"] == "running"


def test_a_budget_counts_the_hours_of_ended_and_live_attempts(stage):
    hpc, red = stage.set({"hpc": {"gpu": 8}}, {"red": {"budget": {"gpu_hours": 0.001}}})
    hpc.vanish(hpc.start(stage.submit(red, 2)), "exit_code")
    hpc.start(stage.submit(red, 4))
    blocked = stage.submit(red, 8)
    shows(red, blocked, "has spent its 0.001 GPU-hours for this month")
    assert get(red, blocked, "/why")["obstacles"] == ["budget"]


def test_nodes_are_counted_together_and_more_than_the_launcher_starts_are_refused(stage):
    hpc, red = stage.set({"hpc": {"gpu": 16}}, RED)
    assert hpc.assignment(stage.submit(red, 2, nodes=4))["nodes"] == 4
    assert [each["used"]["gpu"] for each in red.pages("/clusters")] == [8]
    with pytest.raises(Invalid, match="whose launchers start at most 4"):
        stage.submit(red, nodes=5)


def test_why_gives_the_limit_the_place_in_line_and_an_estimate(stage):
    hpc, red, blue = stage.set({"hpc": {"gpu": 4}}, {"red": {"limit": {"gpu": 1}}, "blue": {}})
    hpc.start(stage.submit(red, time_limit="1h"))
    _, second, third = (stage.submit(red, time_limit=limit) for limit in ("30m", None, None))

    def printed(task_id):
        said = stage.stack.cli(
            "task", "why", task_id[:8], env={"CROSSDOCK_TOKEN": red.credentials.token}
        ).stdout
        return " ".join(said.split())

    assert f'Reason team "red{stage.suffix}" has no room for 1 GPU within its limit of 1 GPU' in (
        said := printed(second)
    )
    assert "Place in line 2 of your team's 3 in its queue" in said
    assert ", in 1h29m, if each" in said or ", in 1h30m, if each" in said
    assert "Estimated start unknown: a task ahead of it has no time limit" in printed(third)
    with pytest.raises(NotFound):
        get(blue, second, "/why")


@contextmanager
def another_leader(stack, log):
    """A second scheduler, which gets the lead while the first is frozen. The gateway still calls only the first."""
    home = Home(stack.home)
    env = stack.env | environments(home, addresses.load(home), ["scheduler", "gateway"])["scheduler"]
    command = [sys.executable, "-m", "crossdock", "service", "scheduler"]
    with (
        log.open("w") as output,
        subprocess.Popen(command, env=env | {"CROSSDOCK_HOST": "127.0.0.2"}, stderr=output) as process,
    ):
        try:
            with frozen(stack.pid("scheduler")):
                wait_until(lambda: "took the lead" in log.read_text())
            yield process.pid
        finally:
            process.terminate()


@pytest.mark.slow
def test_a_second_scheduler_takes_over_from_one_that_freezes(stage, tmp_path):
    hpc, red = stage.set(ONE, RED)
    first = hpc.start(stage.submit(red))
    placed = "SELECT FROM attempts WHERE task_id = $1"
    with another_leader(stage.stack, tmp_path / "second.log") as leader:
        waiting = stage.submit(red)
        hpc.runner(first, "end", {"outcome": "completed"})
        shows(red, waiting, "stopping have gone")
        with frozen(leader):
            hpc.report(first, "ended")
            wait_until(lambda: stage.sql(placed, waiting))
        hpc.vanish(hpc.start(waiting), "exit_code")
        assert hpc.assignment(stage.submit(red)), "one of them leads"
    assert len(stage.sql(placed, waiting)) == 1


CAPACITY = {"hpc": {"gpu": 4}, "k8s": {"gpu": 2}}
TERMS = {
    "red": {"guaranteed": {"gpu": 2}, "limit": {"gpu": 5}},
    "blue": {"guaranteed": {"gpu": 3}},
    "green": {"limit": {"gpu": 2}},
}
PEAKS = """
SELECT {0}, max(held) FROM (
    SELECT one.{0}, sum(other.gpu) AS held FROM attempts AS one JOIN attempts AS other USING ({0})
    WHERE one.team LIKE '%' || $1 AND other.created_at <= one.created_at
        AND (other.released_at IS NULL OR other.released_at > one.created_at)
    GROUP BY one.id
) AS moments GROUP BY {0}
"""


@pytest.mark.parametrize("seed", [1, 2, 3])
@pytest.mark.slow
def test_repeated_and_reordered_news_and_crashes_break_no_bound_and_leave_nothing_held(stage, seed):
    dice, submitted, said = random.Random(seed), [], []
    stage.set(CAPACITY, TERMS)

    def say(puppet, assignment, news):
        with suppress(Conflict):
            if news == "claim":
                puppet.runner(assignment, "claim", {"claimant": assignment["attempt_id"], "node": "node"})
            elif news in ("completed", "yielded"):
                puppet.runner(assignment, "end", YIELDED if news == "yielded" else {"outcome": "completed"})
            else:
                puppet.report(
                    assignment,
                    news,
                    failure={"cause": "node_lost", "message": "gone"} if news == "ended" else None,
                )

    for turn in range(300):
        roll, api, puppet = dice.random(), dice.choice(stage.apis), dice.choice(stage.puppets)
        if turn == 150:
            stage.stack.kill("scheduler")
        elif roll < 0.2:
            submitted.append((api, stage.submit(api, dice.choice([0.5, 1, 2]), priority=dice.randint(0, 2))))
        elif roll < 0.23 and submitted:
            api, task_id = dice.choice(submitted)
            api.post("/tasks/{task_id}/abort", task_id=task_id)
        elif roll < 0.4 and said:
            say(*dice.choice(said))
        elif listed := puppet.assignments():
            news = dice.choice(
                ["waiting", "running", "claim", "claim", "completed", "yielded", "ended", "ended"]
            )
            said.append((puppet, dice.choice(listed), news))
            say(*said[-1])

    def all_done():
        for puppet in stage.puppets:
            for assignment in puppet.assignments():
                for news in ("claim", "completed", "ended"):
                    say(puppet, assignment, news)
        live = any(
            list(api.pages("/tasks", {"status": ["queued", "pending", "running"]})) for api in stage.apis
        )
        return not live and not any(puppet.assignments() for puppet in stage.puppets)

    wait_until(all_done)
    assert not any(any(each["used"].values()) for each in stage.stack.api.pages("/clusters"))
    bounds = {name: each["gpu"] for name, each in CAPACITY.items()} | {"red": 5, "blue": 6, "green": 2}
    for column in ("cluster", "team"):
        for name, peak in stage.sql(PEAKS.format(column), stage.suffix):
            assert 0 < peak <= bounds[name.removesuffix(stage.suffix)], name
    histories = [endings(api, task_id) for api, task_id in submitted]
    assert all(outcome == "requeued" for history in histories for outcome, _ in history[:-1])
    seen = Counter(ending for history in histories for ending in history)
    assert min(seen["requeued", "preempted"], seen["requeued", "node_lost"], seen["completed", None]) > 0
