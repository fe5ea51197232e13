"""What an artifact can be, and how it comes back."""

import gzip
import json
import subprocess
import sys

import numpy
import pandas
import pytest
from PIL import Image
from typer.testing import CliRunner

from crossdock import Task, errors
from crossdock._cli.task import app
from tests.harness.packages import write_files


@pytest.fixture
def task(stack, monkeypatch, tmp_path):
    for name, value in stack.env.items():
        monkeypatch.setenv(name, value)
    monkeypatch.chdir(tmp_path)
    return Task.create(task_name="artifacts")


def round_trip(task, thing, **options):
    assert task.upload_artifact("the thing", thing, **options)
    return task.artifacts["the thing"].get()


def names_in(folder):
    return sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file())


def test_a_data_frame_keeps_its_types_and_is_plain_csv_to_others(task):
    moments = pandas.to_datetime(["2026-01-01 10:00:00.5", "2026-07-01 00:00:00.0", None])
    frame = pandas.DataFrame(
        {
            "code": ["007", "NA", 'a,"b"\nc'],
            "loss": [0.1 + 0.2, float("nan"), float("inf")],
            "count": [2**62 + 1, 0, -1],
            "maybe": pandas.array([1, None, 3], dtype="Int64"),
            "done": [True, False, True],
            "when": moments,
            "there": moments.tz_localize("Europe/Berlin"),
            "took": pandas.to_timedelta([1, 2, 3], unit="s"),
            "kind": pandas.Categorical(["a", "b", "a"]),
            "label": pandas.Categorical([10, None, 2]),
            7: numpy.array([0.1, 2, 3], dtype="float32"),
        }
    )
    empty = frame[:0].drop(columns=["kind", "label"])
    for given in (frame, frame.set_index(["code", "count"]), empty, frame[["loss"]]):
        pandas.testing.assert_frame_equal(
            round_trip(task, given), given, check_exact=True, check_column_type=False
        )
    with gzip.open(task.artifacts["the thing"].get_local_copy(), "rt") as csv:
        assert csv.read() == ",loss\n0,0.30000000000000004\n1,\n2,inf\n"


def test_arrays_and_images_come_back_as_they_were(task):
    array = numpy.arange(24, dtype="float16").reshape(2, 3, 4)
    numpy.testing.assert_array_equal(round_trip(task, array), array, strict=True)
    numpy.testing.assert_array_equal(round_trip(task, array[0], extension_name=".csv.gz"), array[0])
    image = Image.new("RGB", (3, 2), "red")
    assert round_trip(task, image).tobytes() == image.tobytes()
    assert round_trip(task, image, extension_name=".JPG").format == "JPEG"


def test_a_pattern_or_a_list_of_paths_is_an_archive_and_other_text_is_text(task, tmp_path):
    write_files(tmp_path, {"out/a.txt": "a", "out/b.txt": "b", "out/c.log": "c", "more/d": "d"})
    assert names_in(round_trip(task, "out/*.txt")) == ["a.txt", "b.txt"]
    assert names_in(round_trip(task, [tmp_path / "out/c.log", tmp_path / "more"])) == ["more/d", "out/c.log"]
    for text in ("*", "2 * 3", "", "a\0/*"):
        assert round_trip(task, text) == text


def test_clearmls_options(task, tmp_path):
    write_files(tmp_path, {"big.bin": "bytes"})
    assert round_trip(task, "big.bin", delete_after_upload=True, preview="a look").read_text() == "bytes"
    assert not (tmp_path / "big.bin").exists()
    assert (task.artifacts["the thing"].preview, task.artifacts["the thing"].timestamp.tzname()) == (
        "a look",
        "UTC",
    )
    round_trip(task, {1, 2}, serialization_function=lambda numbers: bytes(sorted(numbers)))
    assert task.artifacts["the thing"].get(deserialization_function=set) == {1, 2}


@pytest.mark.parametrize(
    ("name", "thing", "options", "error"),
    [
        ("a", object(), {"auto_pickle": True}, "nothing is pickled"),
        ("a", numpy.array([object()]), {}, "would have to be pickled"),
        ("a", pandas.DataFrame(), {"extension_name": ".pickle"}, "not as .pickle"),
        ("a", {}, {"serialization_function": str}, "gave str, not bytes"),
        ("", {}, {}, "cannot be an artifact's name"),
        ("a", {}, {"metadata": {"long": "x" * 5000}}, "metadata can be"),
    ],
)
def test_what_cannot_be_stored_is_refused(task, name, thing, options, error):
    with pytest.raises(errors.Invalid, match=error):
        task.upload_artifact(name, thing, **options)
    assert task.artifacts == {}


def test_plain_data_imports_nothing_heavy(task):
    script = f"""
import sys
from crossdock import Task
task = Task.get_task({task.id!r})
task.upload_artifact("data", [1])
print(task.artifacts["data"].get(), {{"numpy", "pandas", "PIL"}} & sys.modules.keys())
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "[1] set()\n"


def test_the_cli_lists_and_downloads_them_and_replaces_nothing_unasked(task, tmp_path):
    def cli(*args):
        return CliRunner().invoke(app, ["artifacts", task.id[:8], *args], catch_exceptions=False).stdout

    task.upload_artifact("scores", {"f1": 1}, metadata={"split": "test"})
    task.upload_artifact("report", write_files(tmp_path / "source" / "pages", {"a/b.html": "b"}))

    assert "split=test" in cli()
    assert json.loads(cli("--json")).keys() == {"scores", "report"}
    assert (cli("scores"), cli("report")) == (f"{tmp_path}/scores.json\n", f"{tmp_path}/pages\n")
    assert (json.loads((tmp_path / "scores.json").read_text()), names_in(tmp_path / "pages")) == (
        {"f1": 1},
        ["a/b.html"],
    )
    assert cli("scores", "-o", "new/") == f"{tmp_path}/new/scores.json\n"
    for args, error in (
        (["scores"], "exists"),
        (["report", "-o", "pages"], "not an empty"),
        (["x"], "no artifact"),
    ):
        with pytest.raises(errors.CrossdockError, match=error):
            cli(*args)
