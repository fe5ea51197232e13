"""Searching, narrowing, downloading and expiring the console."""

import json
import random
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest

from crossdock import errors
from crossdock._task_record import TaskRecord
from crossdock._tracking.console_reading import Selection, console_lines, download
from crossdock._tracking.console_text import render
from crossdock._tracking.records import Lines
from crossdock_metrics_ingest import retention
from crossdock_metrics_ingest.console_search import REACH, Search
from tests.harness.waiting import wait_until
from tests.metrics.test_plots import with_database
from tests.metrics.test_service import Attempt, ask, lines, scalars


@pytest.fixture
def attempt(stack):
    return Attempt.of_new_task(stack)


def entry(text, end="\n", stream="stdout"):
    return Lines(stream, text, end, 0)


def found(sender, tail=None, **wanted):
    """The same from the pages and from the download."""
    api, task_id = sender.stack.api, sender.task_id
    paged = TaskRecord(api, {"id": task_id}).get_reported_console_output(tail, **wanted)
    assert b"".join(download(api, task_id, tail, Selection(**wanted))).decode().splitlines() == paged
    return paged


def test_a_search_is_for_plain_text_as_it_is_shown(attempt):
    texts = ["loss 1.5", "loss 105", "LOSS 1.5", "100% (a+)+$", "Straße"]
    attempt.send(lines(*texts, "\x1b[31mloss\x1b[0m 1.5 in red"))

    assert found(attempt, search="loss 1.5") == ["loss 1.5", "loss 1.5 in red"]
    assert found(attempt, search="Loss 1.5", ignore_case=True) == ["loss 1.5", "LOSS 1.5", "loss 1.5 in red"]
    assert found(attempt, search="% (a+)+$") == ["100% (a+)+$"]
    assert found(attempt, search="STRASSE", ignore_case=True) == ["Straße"]
    assert found(attempt, search="31m") == found(attempt, search="1.5\nloss") == []
    assert found(attempt, tail=4, search="1.5") == ["LOSS 1.5", "loss 1.5 in red"]
    with pytest.raises(errors.Invalid, match="at most 500 characters"):
        found(attempt, search="x" * 501)


def test_a_match_spans_a_lines_pieces_and_pages_but_not_other_writers(attempt):
    attempt.send(entry("CUDA out", ""), entry(" of memory", stream="stderr"))
    attempt.send(entry(" of memory"), node=1)
    page = attempt.read("console", search="out of memory")
    assert (page["lines"], page["after"]) == ([], 3)

    attempt.send(entry(" of", ""), entry(" memory", ""))
    page = attempt.read("console", search="out of memory", after=3)
    assert [line["number"] for line in page["lines"]] == [1, 4, 5]
    attempt.send(entry(" on GPU 0"), entry("out of", "\r"), entry(" memory"))
    page = attempt.read("console", search="out of memory", after=5)
    assert [line["text"] for line in page["lines"]] == [" on GPU 0"]
    assert found(attempt, search="out of memory") == ["CUDA out of memory on GPU 0"]


@pytest.mark.parametrize("seed", range(3))
def test_however_lines_are_cut_a_search_finds_those_that_hold_the_text(seed):
    generator, search = random.Random(seed), Search("abBa", ignore_case=True)
    texts = ["".join(generator.choices("abAB", k=generator.randrange(12))) for _ in range(300)]
    hits = []
    for text in texts:
        cuts = [0, *sorted(generator.choices(range(len(text) + 1), k=generator.randrange(5))), len(text)]
        for at in range(1, len(cuts)):
            piece = {"text": text[cuts[at - 1] : cuts[at]], "end": "\n" if at == len(cuts) - 1 else ""}
            hits += search.take(piece | {"attempt": 1, "node": 0, "stream": "stdout"})
    assert "".join(render(hits, False)).splitlines() == [text for text in texts if "abba" in text.lower()]
    assert len(hits) > 50


def test_a_search_holds_only_so_much_of_an_endless_line():
    search, piece = Search("end", False), {"attempt": 1, "node": 0, "stream": "stdout", "end": ""}
    assert not any(search.take(piece | {"text": "x" * 1024}) for _ in range(1000))
    assert len(search.take(piece | {"text": "end"})) == REACH // 1024 + 1


def test_lines_are_chosen_by_attempt_node_and_stream(attempt):
    attempt.send(entry("a"), entry("b", stream="stderr"), entry("c"))
    second = attempt.next()
    second.send(entry("d", stream="stderr"), entry("e"), entry("f", stream="stderr"), entry("g"))
    second.send(entry("h", ""), entry("i"), node=1)

    assert found(attempt) == [*"abc", "--- attempt 2 ---", *"defg", "[node 1] hi"]
    assert found(attempt, attempt=1) == [*"abc"]
    assert found(attempt, attempt=2, node=0) == [*"defg"]
    assert found(attempt, node=1, search="hi") == ["[node 1] hi"]
    assert found(attempt, stream="stderr", tail=1) == ["f"]
    assert found(attempt, stream="stderr", tail=3) == found(attempt, stream="stderr", tail=9)
    assert found(attempt, stream="stderr", tail=3) == ["b", "--- attempt 2 ---", "d", "f"]
    assert found(attempt, node=0, tail=2) == ["f", "g"]
    assert found(attempt, node=0, tail=0) == found(attempt, attempt=3) == []


def test_one_request_searches_only_a_part_of_a_large_console(stack, attempt):
    attempt.send(lines("first needle"))
    for _ in range(10):
        attempt.send(*[lines(*["needle t".ljust(4000, "x")] * 50)] * 10)
    attempt.send(lines("last needle"))

    assert len(attempt.read("console", search="last needle")["lines"]) == 1, "the rest lacks the word"
    page = attempt.read("console", search="t needle")
    assert [line["text"] for line in page["lines"]] == ["first needle"]
    assert page["after"] < page["total"] == 5002
    assert found(attempt, search="t needle") == ["first needle", "last needle"]
    assert sum(map(len, download(stack.api, attempt.task_id))) == 5000 * 4001 + 25


def test_a_follower_that_searches_gets_matches_as_they_come(stack, attempt):
    follower = console_lines(stack.api, attempt.task_id, follow=True, wanted=Selection("error"))
    with ThreadPoolExecutor(1) as pool:
        waiting = pool.submit(next, follower)
        attempt.send(lines("fine"))
        attempt.send(lines("an error", "fine"))
        assert waiting.result(15)["text"] == "an error"
        waiting = pool.submit(list, follower)
        attempt.send(lines("fine"))
        attempt.end()
        assert waiting.result(15) == []


def test_a_download_is_its_teams_and_is_only_text(stack, attempt):
    attempt.send(lines("<script>\x1b]0;title\x07é"))
    path = f"/tasks/{attempt.task_id}/console.txt"
    answer = stack.api_for("default", user="vera", role="viewer").request("GET", path)
    assert answer.data.decode() == "<script>é\n"
    assert answer.headers["Content-Type"] == "text/plain; charset=utf-8"
    assert answer.headers["X-Content-Type-Options"] == "nosniff"
    with pytest.raises(errors.NotFound):
        stack.api_for("red").request("GET", path)


def test_the_command_searches_and_saves(stack, attempt, tmp_path):
    attempt.send(lines("Error one", "fine"))
    second = attempt.next()
    second.send(lines("error two", "é"))
    second.end()
    file = tmp_path / "console.txt"

    def logs(*arguments, **options):
        return stack.cli("task", "logs", attempt.task_id[:12], *arguments, **options)

    assert (
        logs("-i", "--search", "ERROR", "--node", "0").stdout == "Error one\n--- attempt 2 ---\nerror two\n"
    )
    assert logs("--attempt", "2", "-o", file).stdout == ""
    assert "stdout" in logs("--stream", "out", "-o", file, check=False).stderr
    assert file.read_text() == "error two\né\n"
    logs("-f", "--json", "-s", "two", "-o", file)
    assert json.loads(file.read_text())["number"] == 3


def test_an_ended_tasks_console_expires_and_its_readers_are_told(stack):
    old, recent, reset, late = senders = [Attempt.of_new_task(stack) for _ in range(4)]
    ended_at = "SELECT ended_at FROM tasks WHERE id = $1"
    for sender in senders:
        sender.send(lines("one", "two"), scalars([(0, 1.0)]))
        sender.end()
        wait_until(lambda sender=sender: ask(stack, ended_at, sender.task_id))
    stack.api.post("/tasks/{task_id}/reset", task_id=reset.task_id)
    wait_until(lambda: not ask(stack, ended_at, reset.task_id))

    def age(*tasks):
        query = "UPDATE tasks SET ended_at = ended_at - $2::interval, reported_at = now() - $2 WHERE id = ANY ($1)"
        ask(stack, query, [each.task_id for each in tasks], timedelta(days=31))

    def expire():
        with ThreadPoolExecutor(2) as replicas:
            work = [lambda database: retention.expire(database, timedelta(days=30))] * 2
            list(replicas.map(with_database, [stack] * 2, work))

    age(old, reset, late)
    late.send(lines("three"))
    expire()

    [notice] = found(old)
    assert notice.startswith("The console up to line 2 expired on 20")
    assert found(old, search="one", attempt=1, stream="stdout", tail=1) == [notice]
    assert (bool(old.read("console")["expired_at"]), recent.read("console")["expired_at"]) == (True, None)
    assert not ask(stack, "SELECT count(*) FROM console JOIN tasks ON key = task WHERE id = $1", old.task_id)
    assert old.curve() == [(0, 1.0)]
    assert [len(found(each)) for each in (recent, reset, late)] == [2, 2, 3]

    old.send(lines("afterwards"))
    assert found(old) == [notice, "afterwards"]
    age(old)
    expire()
    assert found(old) == [notice.replace("line 2", "line 3")]


@pytest.mark.slow
def test_retention_is_a_setting(start_stack, tmp_path):
    stack = start_stack(env={"CROSSDOCK_CONSOLE_RETENTION_DAYS": str(2 / 86400)})
    running, ended = Attempt.of_new_task(stack), Attempt.of_new_task(stack)
    running.send(lines("kept"))
    ended.end()
    wait_until(lambda: ask(stack, "SELECT ended_at FROM tasks WHERE id = $1", ended.task_id))
    ended.send(lines("after its end"))

    wait_until(lambda: ended.read("console")["expired_at"])
    assert "expired on" in stack.cli("task", "logs", "-f", ended.task_id).stdout
    assert "have expired" in stack.cli("task", "logs", ended.task_id, "-o", tmp_path / "saved").stderr
    assert running.texts() == ["kept"]
