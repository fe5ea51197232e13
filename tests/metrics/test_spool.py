import math
import threading
from decimal import Decimal

import pytest

from crossdock._tracking import records
from crossdock._tracking.logger import Logger
from crossdock._tracking.spool import SUFFIX, Spool
from crossdock.errors import Invalid
from tests.harness.waiting import wait_until
from tests.metrics.spooled import points, printed, run_script, spooled, start_script


class Tensor:
    """Converts as NumPy's arrays and torch's tensors do."""

    def __init__(self, *elements):
        self.elements = elements

    def __len__(self):
        return len(self.elements)

    def item(self):
        if len(self.elements) != 1:
            raise RuntimeError("cannot be converted to Scalar")
        return self.elements[0]


@pytest.fixture
def log(tmp_path):
    return Logger(Spool(tmp_path))


def test_any_kind_of_number_is_taken(log, tmp_path):
    given = [
        (0, 1),
        (1.0, True),
        (Tensor(2), Tensor(0.25)),
        (3, Decimal("0.5")),
        (4, -math.inf),
        (5, math.nan),
    ]
    for iteration, value in given:
        log.report_scalar("loss", "train", value, iteration)
    log.flush()

    *numbers, (step, value) = points(tmp_path)["train"]
    assert numbers == [(0, 1), (1, 1), (2, 0.25), (3, 0.5), (4, -math.inf)]
    assert step == 5
    assert math.isnan(value)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("loss", "train", None, 1), 'value of "loss/train" must be one number, not None'),
        (("loss", "train", Tensor(1, 2), 1), "Reduce an array first"),
        (("loss", "train", 10**400, 1), "must be one number"),
        (("loss", "train", 1.0, 1.5), 'iteration of "loss/train" must be a whole number'),
        (("loss", "train", 1.0, None), "must be a whole number"),
        (("loss", "train", 1.0, math.nan), "must be a whole number"),
        (("loss", "train", 1.0, 2**63), "64 bits"),
        ((["loss"], "train", 1.0, 1), "title must be text"),
        (("loss", "", 1.0, 1), "1 to 256 characters"),
        (("l" * 257, "train", 1.0, 1), "1 to 256 characters"),
        (("lo\0ss", "train", 1.0, 1), "NUL"),
        (("\ud800", "train", 1.0, 1), "cannot be a metric's title"),
    ],
)
def test_bad_input_is_refused_and_spoils_nothing(log, tmp_path, arguments, message):
    log.report_scalar("loss", "train", 0.5, 0)
    with pytest.raises(Invalid, match=message):
        log.report_scalar(*arguments)
    log.flush()
    assert points(tmp_path) == {"train": [(0, 0.5)]}


def test_threads_lose_and_repeat_nothing_across_segments(log, tmp_path):
    def report(first):
        for step in range(first, 80_000, 4):
            log.report_scalar("loss", "train", step / 2, step)
            if step % 5001 == 0:
                log.flush()

    threads = [threading.Thread(target=report, args=(first,)) for first in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    log.flush()

    assert sorted(points(tmp_path)["train"]) == [(step, step / 2) for step in range(80_000)]
    assert len(list(tmp_path.glob(f"*{SUFFIX}"))) > 1


def test_forked_children_keep_their_own_points_and_repeat_none_of_the_parents(tmp_path):
    run_script(
        tmp_path,
        """
        for step in range(20):
            log.report_scalar("loss", "parent", 1.0, step)
            if os.fork() == 0:
                log.report_scalar("loss", "child", 2.0, step)
                os._exit(0)
            os.wait()
        """,
    )
    assert points(tmp_path) == {
        "parent": [(step, 1.0) for step in range(20)],
        "child": [(step, 2.0) for step in range(20)],
    }


def test_points_reach_the_disk_with_no_flush_and_outlive_a_kill(tmp_path):
    source = "log.report_scalar('loss', 'train', 0.5, 7); import signal; signal.pause()"
    with start_script(tmp_path, source) as process:
        try:
            wait_until(lambda: points(tmp_path))
        finally:
            process.kill()
    assert points(tmp_path) == {"train": [(7, 0.5)]}


def test_a_full_disk_stops_nothing_and_the_points_follow_once_there_is_room(tmp_path):
    out, _ = run_script(
        tmp_path,
        """
        import resource
        limits = resource.getrlimit(resource.RLIMIT_FSIZE)
        resource.setrlimit(resource.RLIMIT_FSIZE, (100, limits[1]))
        for step in range(1000):
            log.report_scalar("loss", "train", 0.5, step)
        print(log.flush())
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        print(log.flush())
        """,
    )
    assert out.split() == ["False", "True"]
    assert points(tmp_path) == {"train": [(step, 0.5) for step in range(1000)]}


def test_memory_is_bounded_while_the_disk_takes_nothing_and_the_loss_is_told(tmp_path):
    blocked = tmp_path / "spool"
    blocked.write_text("not a folder")
    spool = Spool(blocked)
    for _ in range(100):
        spool.add(records.Lines("stdout", "x" * 200_000, "\n", 0))
    blocked.unlink()
    spool.add(records.Lines("stdout", "room again", "\n", 0))

    kept = len(spooled(blocked, records.Lines)) - 2
    assert f"{100 - kept} records of the task's output were lost" in printed(blocked, "crossdock")
    assert printed(blocked).endswith("room again\n")


def test_a_torn_or_damaged_record_costs_only_itself():
    first, second, third = (records.encode(records.SingleValue(name, 1.0, 0)) for name in "abc")
    for cut in range(1, len(second)):
        assert records.scan(first + second[:cut], whole=False) == ([first], len(first))
        assert records.scan(first + second[:cut] + third, whole=True).records == [first, third]
    for place in range(len(second)):
        damaged = second[:place] + bytes([second[place] ^ 1]) + second[place + 1 :]
        assert records.scan(first + damaged + third, whole=True).records == [first, third]
