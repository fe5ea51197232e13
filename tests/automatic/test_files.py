"""TensorBoard event files and metrics.csv become scalars as they grow. tensorboardX writes the events."""

import io
import math
import os
import struct
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st
from tensorboardX import SummaryWriter
from tensorboardX.proto.event_pb2 import Event
from tensorboardX.record_writer import masked_crc32c

from crossdock._automatic import asking, event_files, finding, naming
from crossdock._automatic.places import Place
from crossdock.errors import Invalid
from tests.harness.waiting import wait_until

EVENTS = "events.out.tfevents.1.node"
LOSS = ("loss", "loss")


def framed(data):
    length = struct.pack("<Q", len(data))
    return length + struct.pack("<I", masked_crc32c(length)) + data + struct.pack("<I", masked_crc32c(data))


def event(step, tag="loss", wall_time=None, **value):
    summary = {"value": [{"tag": tag, **(value or {"simple_value": step})}]}
    return framed(Event(step=step, wall_time=wall_time or time.time(), summary=summary).SerializeToString())


def append(path, data):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("ab") as file:
        file.write(data)


def steps(curves, key=LOSS):
    return [step for step, _ in curves.get(key, [])]


@pytest.mark.parametrize(
    ("name", "folder", "key"),
    [
        ("train/loss", "/x", ("loss", "train")),
        ("val_loss_epoch", "/x", ("loss_epoch", "val")),
        ("Loss/Test", "/x", ("Loss", "Test")),
        ("grads/layer/0", "/x", ("grads/layer", "0")),
        ("value", "/x", ("value", "value")),
        ("epoch_loss", "/x/validation", ("epoch_loss", "validation")),
        ("a/b", "/x/a_b_fast", ("a/b", "fast")),
        ("", "/x", ("_", "_")),
        ("a\0" * 300 + "z", "/x", ("a" * 127 + "…" + "a" * 127 + "z",) * 2),
    ],
    ids=lambda each: str(each)[:20].replace("\0", ""),
)
def test_a_name_becomes_a_title_and_a_series(name, folder, key):
    assert naming.key_of(name, folder) == key


def test_a_real_writers_scalars_arrive_and_all_else_is_passed_over(bare_attempt):
    bare_attempt.follow()
    with SummaryWriter(str(bare_attempt.code / "runs" / "one")) as writer:
        writer.add_text("note", "x" * 2000, 0)
        writer.add_histogram("weights", [1.0, 2.0, 3.0], 0)
        writer.add_scalar("hp_metric", -1, 0)
        for step, value in ((-1, 0.0), (2**40, math.inf)):
            writer.add_scalar("Loss/train", value, step)
        writer.add_scalars("accuracy", {"fast": 0.5, "slow": 0.75}, 3)

    assert bare_attempt.finish() == {
        ("Loss", "train"): [(-1, 0.0), (2**40, math.inf)],
        ("accuracy", "fast"): [(3, 0.5)],
        ("accuracy", "slow"): [(3, 0.75)],
    }
    assert bare_attempt.said == []


@pytest.mark.parametrize(
    ("tensor", "plugin", "expected"),
    [
        (
            {"dtype": "DT_FLOAT", "tensor_content": struct.pack("<f", 1.5), "tensor_shape": {}},
            "scalars",
            [1.5],
        ),
        ({"dtype": "DT_FLOAT", "float_val": [1.5]}, None, [1.5]),
        ({"dtype": "DT_DOUBLE", "double_val": [0.1]}, "scalars", [0.1]),
        ({"dtype": "DT_INT32", "int_val": [-3]}, None, [-3]),
        ({"dtype": "DT_INT64", "int64_val": [2**40]}, None, [2**40]),
        ({"dtype": "DT_HALF", "half_val": [0x3E00]}, None, [1.5]),
        ({"dtype": "DT_FLOAT", "float_val": [0]}, "hparams", []),
        ({"dtype": "DT_FLOAT", "float_val": [1, 2], "tensor_shape": {"dim": [{"size": 2}]}}, None, []),
        ({"dtype": "DT_STRING", "string_val": [b"1"]}, None, []),
    ],
)
def test_a_tensor_counts_if_it_is_one_number(tensor, plugin, expected):
    metadata = {"metadata": {"plugin_data": {"plugin_name": plugin}}} if plugin else {}
    points, _ = event_files.read(io.BytesIO(event(1, tensor=tensor, **metadata)), Place(), last=False)
    assert [point.value for point in points] == expected


@given(st.binary(max_size=60), st.booleans())
def test_rubbish_between_records_costs_no_sound_one(rubbish, with_checksums):
    data = event(1) + (framed(rubbish) if with_checksums else rubbish) + event(2)
    points, _ = event_files.read(io.BytesIO(data), Place(), last=False)
    assert [point.step for point in points if point.name == "loss"] == [1, 2]


def test_a_torn_record_waits_for_its_rest_and_a_damaged_or_huge_one_is_passed_over(bare_attempt):
    path, second, damaged = bare_attempt.code / EVENTS, event(2), bytearray(event(3))
    damaged[-6] ^= 1
    bare_attempt.follow()
    append(path, event(1) + second[:20])
    wait_until(lambda: steps(bare_attempt.curves()) == [1])

    huge = struct.pack("<Q", 3_000_000)
    huge += struct.pack("<I", masked_crc32c(huge)) + bytes(3_000_004)
    append(path, second[20:] + damaged + huge + event(4) + event(5)[:-1])
    assert steps(bare_attempt.finish()) == [1, 2, 4]


def test_a_file_longer_than_one_read_arrives_whole(bare_attempt, monkeypatch):
    for module in ("event_files", "csv_files"):
        monkeypatch.setattr(f"crossdock._automatic.{module}.CHUNK", 200)
    bare_attempt.follow()
    append(bare_attempt.code / EVENTS, b"".join(map(event, range(100))))
    append(bare_attempt.code / "metrics.csv", b"step,a\n" + b"".join(b"%d,1\n" % n for n in range(100)))

    curves = bare_attempt.finish()
    assert steps(curves) == steps(curves, ("a", "a")) == list(range(100))


def test_what_was_there_before_the_attempt_is_left_out(bare_attempt, tmp_path):
    shared = tmp_path / "shared"
    for folder in (bare_attempt.code / "old", shared / "old", shared / "resumed"):
        append(folder / EVENTS, event(1))
        append(folder / "metrics.csv", b"step,score\n1,1\n")
    bare_attempt.follow(shared)
    append(shared / "resumed" / EVENTS, event(2, wall_time=5))
    append(shared / "resumed" / "metrics.csv", b"2,2\n")
    append(bare_attempt.code / "downloaded" / EVENTS, event(3, wall_time=time.time() - 86400))

    assert bare_attempt.finish() == {LOSS: [(2, 2)], ("score", "score"): [(2, 2)]}


def test_an_earlier_runs_file_that_is_written_anew_counts_from_its_start(bare_attempt):
    events, table = bare_attempt.code / EVENTS, bare_attempt.code / "metrics.csv"
    append(events, event(7))
    append(table, b"step,score\n1,1\n")
    os.utime(table, (1, 1))
    bare_attempt.follow()
    events.write_bytes(event(1) + event(2))
    table.write_bytes(b"step,score\n1,1\n")

    assert bare_attempt.finish() == {LOSS: [(1, 1), (2, 2)], ("score", "score"): [(1, 1)]}


def test_sub_runs_are_series_and_a_second_run_does_not_write_over_the_first(bare_attempt):
    bare_attempt.follow()
    for step, folder in enumerate(["a", "a/train", "a/validation", "b", "b/train"]):
        append(bare_attempt.code / folder / EVENTS, event(step))
    append(bare_attempt.code / "also-as-a-table" / "metrics.csv", b"step,loss\n0,0\n")

    assert {
        series: {step for step, _ in points} for (_, series), points in bare_attempt.finish().items()
    } == {
        "loss": {0},
        "train": {1},
        "validation": {2},
        "loss (b)": {3},
        "train (b)": {4},
    }


def test_a_table_that_gains_a_column_repeats_no_point(bare_attempt):
    path = bare_attempt.code / "metrics.csv"
    bare_attempt.follow()
    append(path, b"step,train_loss\r\n1,0.5\r\n2,0.25\r\n3,0.1")
    wait_until(lambda: steps(bare_attempt.curves(), ("loss", "train")) == [1, 2])
    path.write_bytes(b"acc,step,train_loss\r\n,1,0.5\r\n,2,0.25\r\n,3,0.125\r\n0.75,3,\r\n")

    assert bare_attempt.finish() == {
        ("loss", "train"): [(1, 0.5), (2, 0.25), (3, 0.125)],
        ("acc", "acc"): [(3, 0.75)],
    }


def test_a_table_reads_as_people_save_it(bare_attempt):
    bare_attempt.follow()
    text = '\ufeffStep, "a, b",note\r\n1.0, -inf ,fine\r\n\r\nlast,1,\r\n2,1\r\n1e99,1,\r\n3,4,'
    append(bare_attempt.code / "Metrics.CSV", text.encode())

    assert bare_attempt.finish() == {("a, b", "a, b"): [(1, -math.inf), (3, 4)]}


def test_it_says_what_it_cannot_record(bare_attempt, monkeypatch):
    monkeypatch.setattr(finding, "MOST_IN_A_FOLDER", 3)
    for number in range(4):
        append(bare_attempt.code / "data" / str(number), b"")
    bare_attempt.follow("data")
    append(bare_attempt.code / "metrics.csv", b"model,accuracy\nforest,0.9\n")

    assert bare_attempt.finish() == {}
    assert [line.replace(f"{bare_attempt.code}/", "") for line in bare_attempt.said] == [
        "data holds too many files to search them all for metrics. Name a smaller folder.",
        "metrics.csv is not recorded: its first row names no column step, iteration or epoch, between commas.",
        "No TensorBoard event file or metrics.csv was written in data.",
    ]


def test_with_no_folder_to_search_it_follows_the_scripts_own_writers_only(bare_attempt, tmp_path):
    bare_attempt.follower.start()
    append(tmp_path / "logs" / EVENTS, event(9))
    source = """
        import sys, tensorboardX
        with tensorboardX.SummaryWriter(sys.argv[1]) as writer:
            writer.add_scalar("loss", 0.5, 1)
    """
    bare_attempt.run(source, tmp_path / "logs")

    assert bare_attempt.finish() == {LOSS: [(1, 0.5)]}


def test_a_script_can_name_a_folder_later(bare_attempt, tmp_path, monkeypatch):
    logs = tmp_path / "logs"
    append(logs / "metrics.csv", b"step,loss\n1,1\n")
    monkeypatch.setattr(bare_attempt.folder, "began", time.time_ns)
    asking.watch_metrics(bare_attempt.folder, logs)
    append(logs / "metrics.csv", b"2,2\n")
    bare_attempt.follower.start()

    assert bare_attempt.finish() == {LOSS: [(2, 2)]}
    with pytest.raises(Invalid, match="is not a folder"):
        asking.watch_metrics(bare_attempt.folder, logs / "metrics.csv")


@pytest.mark.parametrize(("by", "left"), [("variable", {"named"}), ("argument", {"named", "table"})])
def test_opting_out_leaves_the_folders_that_were_named(bare_attempt, monkeypatch, by, left):
    if by == "variable":
        monkeypatch.setenv("CROSSDOCK_AUTO_LOG", "0")
    else:
        asking.choose(bare_attempt.folder, {"tensorboard": False, "pytorch": ["*.pt"]}, True, True)
    bare_attempt.follow("logs")
    append(bare_attempt.code / EVENTS, event(1, "found"))
    append(bare_attempt.code / "metrics.csv", b"step,table\n1,1\n")
    append(bare_attempt.code / "logs" / EVENTS, event(1, "named"))

    assert {title for title, _ in bare_attempt.finish()} == left
