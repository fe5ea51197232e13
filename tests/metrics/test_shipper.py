"""The shipper against the real service. Faults on the way between them are made by `Faulty`."""

import os
import zlib

import pytest

from crossdock import errors
from crossdock._tracking import records
from crossdock._tracking.console import Console
from crossdock._tracking.console_reading import console_lines
from crossdock._tracking.logger import Logger
from crossdock._tracking.reading import reported_scalars
from crossdock._tracking.shipper import Shipper
from crossdock._tracking.spool import SUFFIX, Spool
from tests.harness.waiting import wait_until
from tests.metrics.spooled import run_script


class Faulty:
    def __init__(self, api, before=None, after=None):
        self.api, self.before, self.after, self.calls = api, before, after, 0

    def request(self, *arguments, **options):
        self.calls += 1
        if self.before:
            raise self.before
        answer = self.api.request(*arguments, **options)
        if self.after and (error := self.after(self.calls)):
            raise error
        return answer


class Run:
    def __init__(self, stack, folder):
        task, self.attempt_id, self.api = stack.local_run()
        self.task_id, self.reader, self.folder = task["id"], stack.api, folder
        self.spool = Spool(folder)
        self.log, self.console = Logger(self.spool), Console(self.spool, [])

    def shipper(self, api=None):
        return Shipper(api or self.api, self.attempt_id, self.folder)

    def lines(self):
        return [line["text"] for line in console_lines(self.reader, self.task_id)]

    def curve(self):
        return reported_scalars(self.reader, self.task_id)["loss"]["train"]

    def segments(self):
        return list(self.folder.glob(f"*{SUFFIX}"))


@pytest.fixture
def run(stack, tmp_path):
    return Run(stack, tmp_path / "spool")


def test_output_is_shipped_as_it_comes_and_leaves_the_disk(run):
    shipper = run.shipper()
    shipper.start()
    run.console.feed("stdout", b"started\n")
    wait_until(lambda: run.lines() == ["started"])

    run_script(run.folder, "for step in range(300_000): log.report_scalar('loss', 'train', step / 4, step)")
    wait_until(lambda: len(run.segments()) == 2, what="only each writer's latest segment to be left")
    run.log.report_scalar("loss", "train", -1, 300_000)
    assert shipper.finish(60)

    assert run.curve()["x"] == list(range(300_001))
    assert run.curve()["y"] == [step / 4 for step in range(300_000)] + [-1]
    assert not run.segments()


def test_lost_answers_make_no_duplicates(run):
    faulty = Faulty(run.api, after=lambda call: call % 2 and errors.Unavailable("the answer was lost"))
    shipper = run.shipper(faulty)
    shipper.start()
    for number in range(5):
        run.console.say(f"line {number}")
        wait_until(lambda number=number: faulty.calls > 2 * number)
    assert shipper.finish(60)
    assert run.lines() == [f"line {number}" for number in range(5)]


@pytest.mark.parametrize(
    "error", [errors.Unavailable("down"), errors.Invalid("bad certificate"), errors.NotFound("a proxy's 404")]
)
def test_nothing_is_dropped_while_no_batch_gets_through(run, error):
    faulty = Faulty(run.api, before=error)
    shipper = run.shipper(faulty)
    run.console.say("kept")
    assert not shipper.finish(0.1)
    wait_until(lambda: faulty.calls >= (3 if isinstance(error, errors.Unavailable) else 8))
    assert shipper.problem is error

    faulty.before = None
    assert shipper.finish(60)
    assert run.lines() == ["kept"]


@pytest.mark.parametrize("stored", [False, True])
def test_another_shipper_takes_over_a_folder_with_no_loss_or_repeat(run, stored):
    refusal = errors.Forbidden("stops the first shipper")
    run.console.say("one")
    faulty = Faulty(run.api, after=lambda _: refusal) if stored else Faulty(run.api, before=refusal)
    assert not run.shipper(faulty).finish(60)
    assert run.lines() == (["one"] if stored else [])

    run.console.say("two")
    assert run.shipper().finish(60)
    assert run.lines() == ["one", "two"]


def test_a_batch_that_is_refused_is_set_aside_and_the_rest_goes_on(run):
    run.spool.add(records.SingleValue("", 1.0, 0))
    shipper = run.shipper()
    shipper.start()
    [notice] = wait_until(run.lines)
    run.console.say("after")
    assert shipper.finish(60)

    [kept] = run.folder.glob("refused-*")
    assert "a name must have 1 to 256 characters" in notice
    assert str(kept) in notice
    assert zlib.decompress(kept.read_bytes()) == records.encode(records.SingleValue("", 1.0, 0))
    assert run.lines() == [notice, "after"]


def test_a_killed_writers_torn_record_holds_nothing_up(run):
    run_script(run.folder, "console = Console(spool, []); console.say('whole'); console.say('torn')")
    [segment] = run.segments()
    os.truncate(segment, segment.stat().st_size - 2)
    run.console.say("next")
    assert run.shipper().finish(60)
    assert sorted(run.lines()) == ["next", "whole"]


def test_lines_that_the_disk_will_not_take_are_shipped_from_memory(run, monkeypatch):
    def full_disk():
        raise OSError("No space left on device")

    monkeypatch.setattr(run.spool, "_write_first", full_disk)
    run.console.feed("stderr", b"OSError: No space left on device\n")
    assert run.shipper().finish(60)
    assert run.lines() == ["OSError: No space left on device"]


def test_a_completed_tasks_output_is_whole_and_its_reported_text_is_masked(stack):
    task_id = stack.submit(
        "import os; from crossdock import Logger\n"
        "log = Logger.current_logger()\n"
        "log.report_text('token ' + os.environ['CROSSDOCK_TOKEN'])\n"
        "for step in range(50_000): log.report_scalar('loss', 'train', 0.5, step)"
    )
    stack.wait(task_id, "completed")
    assert reported_scalars(stack.api, task_id)["loss"]["train"]["x"] == list(range(50_000))
    assert "token ***" in stack.console(task_id)
