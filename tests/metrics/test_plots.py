"""Tables, figures, images, texts and media, from the logger to their readers."""

import asyncio
import csv
import io
import json
import math
import os
import zlib
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from pathlib import Path

import asyncpg
import pytest

from crossdock import errors
from crossdock._api import new_id
from crossdock._plots import figures, images, reading, tables
from crossdock._task_record import TaskRecord
from crossdock._tracking.batches import Batches
from crossdock._tracking.logger import Logger
from crossdock._tracking.records import (
    MACHINE,
    MAX_PLOT,
    PIECE_BYTES,
    Lines,
    PlotPiece,
    Scalars,
    decode,
    piece_count,
    split,
)
from crossdock._tracking.shipper import Shipper
from crossdock._tracking.spool import Spool
from crossdock_chassis.database import Database
from crossdock_metrics_ingest import plots
from tests.harness.waiting import wait_until
from tests.metrics.spooled import run_script, spooled
from tests.metrics.test_service import Attempt, ask


@pytest.fixture
def attempt(stack):
    return Attempt.of_new_task(stack)


@pytest.fixture
def log(tmp_path):
    return Logger(Spool(tmp_path / "spool"))


@pytest.fixture
def ship(stack, attempt, tmp_path):
    def shipped():
        assert Shipper(attempt.api, attempt.id, tmp_path / "spool").finish(60)
        return TaskRecord(stack.api, stack.task(attempt.task_id))

    return shipped


def pieces(content, iteration=0, history=0, series="cat", time=0, format="bin"):
    plot = PlotPiece(
        new_id(), "media", format, "clips", series, iteration, time, history, len(content), 0, b""
    )
    return [
        plot._replace(number=number, data=content[number * PIECE_BYTES :][:PIECE_BYTES])
        for number in range(piece_count(len(content)))
    ]


def contents(attempt, /, **filters):
    api, task_id = attempt.stack.api, attempt.task_id
    return [reading.content(api, task_id, plot["id"]) for plot in reading.listed(api, task_id, **filters)]


def is_accounted_for(attempt):
    query = "SELECT plot_bytes = (SELECT coalesce(sum(cost), 0) FROM plots WHERE task = key) FROM tasks WHERE id = $1"
    return ask(attempt.stack, query, attempt.task_id)


def with_database(stack, work):
    async def run():
        settings = {"search_path": "metrics_ingest"}
        async with asyncpg.create_pool(stack.database_url, min_size=1, server_settings=settings) as pool:
            return await work(Database(pool, "metrics-ingest", None))

    return asyncio.run(run())


def opened(png):
    import numpy
    from PIL import Image

    return numpy.asarray(Image.open(io.BytesIO(png)))


def test_a_table_keeps_what_json_cannot():
    moment = datetime(2026, 1, 2, 3, 4, 5, 6, UTC)
    row = [None, True, "é", 1.5, math.nan, -math.inf, 2**60, Decimal("0.10"), moment]
    row += [date(2026, 1, 2), time(3, 4), timedelta(minutes=1)]
    written = tables.encode([list(range(len(row))), row, [[1, 2]]])

    json.loads(written, parse_constant=pytest.fail)
    assert repr(tables.decode(written).rows) == repr([row, ["[1, 2]", *[None] * 11]])
    assert tables.decode(tables.encode([{"a": 1}, {"b": 2}])) == (["a", "b"], [[1, None], [None, 2]])
    with pytest.raises(errors.Invalid, match="later release"):
        tables.decode(b'{"version": 2}')


def test_a_dataframe_keeps_its_index_types_and_gaps():
    import numpy
    import pandas

    frame = pandas.DataFrame(
        {
            "n": pandas.array([1, None], "Int64"),
            "loss": numpy.array([0.5, numpy.nan], "float32"),
            "at": pandas.to_datetime(["2026-01-02 03:04:05.000006007", None]),
        }
    )
    rows = [[1, 0.5, datetime.fromisoformat("2026-01-02 03:04:05.000006")], [None, math.nan, None]]
    assert repr(tuple(tables.decode(tables.encode(frame)))) == repr((["n", "loss", "at"], rows))
    grouped = pandas.DataFrame({"a": ["x"], "b": [7], "c": [2.0]}).groupby(["a", "b"]).agg(["min"])
    assert tables.decode(tables.encode(grouped)) == (["a", "b", "c / min"], [["x", 7, 2.0]])
    assert tables.decode(tables.encode(numpy.eye(2, dtype=int))) == (["0", "1"], [[1, 0], [0, 1]])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_csv_file_reads_the_same_however_it_was_saved(tmp_path, encoding):
    (tmp_path / "t.csv").write_bytes('name,n\r\n"é, ""x""",007\r\n\r\n'.encode(encoding))
    assert tables.decode(tables.encode_csv(tmp_path / "t.csv")) == (["name", "n"], [['é, "x"', "007"]])


def test_arrays_and_pil_images_become_the_same_pixels():
    import numpy
    from PIL import Image

    pixels = numpy.random.default_rng(0).integers(0, 256, (5, 7, 3), "uint8")
    for given in (
        pixels,
        pixels / 255,
        pixels.astype(float),
        pixels.transpose(2, 0, 1),
        Image.fromarray(pixels),
    ):
        assert (opened(images.as_png(given)) == pixels).all()
    assert opened(images.as_png(numpy.array([[-2, 0.5, 3, numpy.nan]]))).tolist() == [[0, 128, 255, 0]]
    assert opened(images.as_png(numpy.array([[True, False]]))).tolist() == [[255, 0]]
    assert opened(images.as_png(numpy.full((6, 5, 4), 9, "uint8"))).shape == (6, 5, 4)
    assert opened(images.as_png(Image.new("CMYK", (2, 1)))).tolist() == [[[255] * 3] * 2]
    with pytest.raises(errors.Invalid, match=r"shape \(2, 5, 7, 3\)"):
        images.as_png(numpy.stack([pixels, pixels]))


def test_every_kind_arrives_and_reads_back_in_clearmls_shapes(log, ship, tmp_path):
    import numpy
    import plotly.graph_objects as go
    from matplotlib.figure import Figure

    drawing, chart = Figure(figsize=(2, 1), dpi=50), go.Figure(go.Scatter(y=[1, 2]))
    video = tmp_path / "clip.MP4"
    video.write_bytes(clip := os.urandom(3 * 2**20))
    for step in (1, 2):
        log.report_table("a", "table", step, [["name", "score"], ["x", step]])
        log.report_image("samples", "grey", step, image=numpy.full((2, 5), step, "uint8"))
    log.report_matplotlib_figure("b", "drawing", drawing.subplots())
    log.report_plotly("c", "chart", chart, iteration=numpy.int64(3))
    log.report_histogram("d", "bars", numpy.array([1, numpy.nan]), xlabels=["p", "q"])
    log.report_text_sample("samples", "answer", "Brindlemark ✓")
    log.report_media("samples", "video", local_path=video, delete_after_upload=True)
    task = ship()

    table, *rest = found = task.get_reported_plots()
    assert [(plot["metric"], plot["iter"]) for plot in found] == [("a", 2), ("b", 0), ("c", 3), ("d", 0)]
    assert (table["columns"], table["rows"]) == (["name", "score"], [["x", 2]])
    drawn = [go.Figure(json.loads(plot["plot_str"])) for plot in found]
    assert [each.data[0].type for each in drawn] == ["table", "image", "scatter", "bar"]
    assert (drawn[2].data, drawn[3].data[0].x, drawn[3].data[0].y) == (chart.data, ("p", "q"), (1, None))
    assert opened(task.get_plot_content(rest[0]["id"])).shape == (50, 100, 4)
    assert len(task.get_reported_plots(max_iterations=5)) == 5

    def samples(series, **options):
        return [
            task.get_plot_content(each["id"]) for each in task.get_debug_samples("samples", series, **options)
        ]

    assert [opened(png)[0, 0] for png in samples("grey")] == [2, 1]
    assert len(samples("grey", n_last_iterations=1)) == 1
    assert (samples("answer"), samples("video")) == (["Brindlemark ✓".encode()], [clip])
    assert not video.exists()


def test_reporting_imports_nothing_heavy(tmp_path):
    source = """
        log.report_table("a", "b", table_plot=[["x"], [1.5]])
        log.report_histogram("a", "b", [1, 2])
        log.report_text_sample("a", "b", "c")
        open(sys.argv[1] + "/a", "wb").write(b"GIF89a")
        log.report_image("a", "b", local_path=sys.argv[1] + "/a")
        print({"numpy", "pandas", "PIL", "matplotlib", "plotly"} & set(sys.modules), flush=True)
        os.kill(os.getpid(), 9)
    """
    assert run_script(tmp_path, source, status=-9)[0] == "set()\n"
    assert [plot.format for plot in spooled(tmp_path, PlotPiece)] == ["json", "json", "txt", "gif"]


def test_a_line_does_not_wait_behind_a_large_file(log, tmp_path):
    log.report_media("a", "b", stream=io.BytesIO(bytes(3 * 2**20)), file_extension=".bin")
    log._spool.add(line := Lines("stdout", "later", "\n", 0))
    batch = Batches(tmp_path / "spool").cut(ending=False)
    assert batch.more
    assert decode(split(zlib.decompress(batch.body), 100)[0]) == line


@pytest.mark.parametrize(
    ("report", "message"),
    [
        (lambda log: log.report_table("a", "b"), "exactly one of `table_plot`, `csv`"),
        (lambda log: log.report_table("a", "b", 0, ["x", "y"]), "row 1 of the table"),
        (lambda log: log.report_table("a", "b", 0, [[0] * 5001] * 1001), "5,001,000 cells"),
        (lambda log: log.report_table("a", "b", csv="absent.csv"), "absent.csv cannot be read"),
        (lambda log: log.report_table("", "b", 0, []), "title"),
        (lambda log: log.report_image("a", "b", 0.5, __file__), "iteration"),
        (lambda log: log.report_image("a", "b", 0, __file__), "not an image"),
        (lambda log: log.report_image("a", "b", 0, [[1]]), "Pass an image as `image=`"),
        (lambda log: log.report_media("a", "b", stream=io.BytesIO()), "needs a `file_extension`"),
        (
            lambda log: log.report_media("a", "b", stream=io.BytesIO(), file_extension="a/b"),
            "letters and digits",
        ),
        (lambda log: log.report_text_sample("a", "b", " " * (MAX_PLOT + 1)), "over 64 MiB"),
        (lambda log: log.report_text_sample("a", "b", "c", max_history="2"), "history"),
        (lambda log: log.report_plotly("a", "b", {}), "Plotly figure"),
        (lambda log: log.report_matplotlib_figure("a", "b", None), "matplotlib figure"),
        (lambda log: log.report_histogram("a", "b", [[1], [2]], labels=["x"]), "2 rows"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_report_says_why_and_writes_nothing(log, tmp_path, report, message):
    with pytest.raises(errors.Invalid, match=message):
        report(log)
    assert not (tmp_path / "spool").exists()


def test_a_figure_as_a_dict_becomes_strict_json():
    import numpy

    days = numpy.array(["2026-01-02"], "datetime64[ns]")
    written = figures.of_plotly({"data": [{"x": days, "y": (numpy.float32(1), math.inf)}]})
    assert json.loads(written) == {"data": [{"x": ["2026-01-02T00:00:00.000000000"], "y": [1, None]}]}


def test_a_plot_shows_once_and_only_when_all_its_pieces_have_come(attempt):
    first, second, third = pieces(content := os.urandom(2 * PIECE_BYTES + 1))
    attempt.send(third, first, first, number=1)
    attempt.send(third, first, first, number=1)
    attempt.send(third, number=2)
    assert contents(attempt) == []
    attempt.send(second, *pieces(b"", series="empty"), number=3)
    attempt.send(first, second, third, number=4)
    assert contents(attempt) == [content, b""]
    assert is_accounted_for(attempt)


def test_a_plot_cut_short_replaces_nothing_and_goes_in_time(stack, attempt):
    attempt.send(*pieces(b"whole"), pieces(bytes(PIECE_BYTES + 1), time=1)[0])
    stored = "SELECT count(*) FROM plots JOIN tasks ON key = task WHERE tasks.id = $1"
    with_database(stack, plots.drop_unfinished)
    assert ask(stack, stored, attempt.task_id) == 2

    aged = (
        "UPDATE plots SET begun_at = now() - interval '31 days' FROM tasks WHERE key = task AND tasks.id = $1"
    )
    ask(stack, aged, attempt.task_id)
    with_database(stack, plots.drop_unfinished)
    assert (ask(stack, stored, attempt.task_id), contents(attempt)) == (1, [b"whole"])
    assert is_accounted_for(attempt)


def test_the_later_report_and_the_later_attempt_win(attempt):
    attempt.send(*pieces(b"first"), *pieces(b"second"), *pieces(b"kept", 1))
    assert contents(attempt) == [b"second", b"kept"]
    attempt.next().send(*pieces(b"resumed"))
    attempt.send(*pieces(b"late", time=9))
    assert (contents(attempt), contents(attempt, attempt=2)) == ([b"resumed", b"kept"], [b"resumed"])
    assert is_accounted_for(attempt)


def test_a_series_keeps_its_latest_and_lists_come_in_pages(stack, attempt, log, ship):
    for step in range(105):
        for series, history in (("default", None), ("short", 2), ("all", -1)):
            log.report_text_sample("answers", series, step, step, history)
    ship()

    def steps(**query):
        found = stack.api.pages("/tasks/{task_id}/plots", {"limit": 40, **query}, task_id=attempt.task_id)
        return [plot["iteration"] for plot in found][::-1]

    assert [steps(series=each) for each in ("default", "short", "all")] == [
        list(range(first, 105)) for first in (5, 103, 0)
    ]
    assert (steps(iteration=104), steps(kind="image"), steps(title="other")) == ([104] * 3, [], [])
    assert is_accounted_for(attempt)


def test_past_a_tasks_limit_the_oldest_go_with_one_notice(stack, attempt):
    attempt.send(*pieces(b"oldest"))
    task = ask(stack, "SELECT key FROM tasks WHERE id = $1", attempt.task_id)

    async def flood(database):
        async with database.transaction() as tx:
            return [
                await plots.add(tx, task, 1, 0, pieces(bytes([n]) * 30_000, n), 2**16) for n in range(1, 5)
            ]

    assert [len(notices) for notices in with_database(stack, flood)] == [0, 0, 1, 0]
    assert [content[0] for content in contents(attempt)] == [3, 4]
    assert is_accounted_for(attempt)


@pytest.mark.parametrize(
    "change", [{"size": MAX_PLOT + 1}, {"number": 1}, {"data": b"x"}, {"format": 'a"\r\n'}, {"title": ""}]
)
def test_a_malformed_piece_is_refused(attempt, change):
    with pytest.raises(errors.Invalid, match="cannot be read"):
        attempt.send(pieces(b"abc")[0]._replace(**change))


def test_a_browser_is_given_nothing_to_run(stack, attempt):
    formats = ("html", "pdf", "png", "svg", "txt")
    attempt.send(*(pieces(b"<script></script>", series=each, format=each)[0] for each in formats))
    served = []
    for plot in reading.listed(stack.api, attempt.task_id):
        headers = stack.api.request(
            "GET", f"/tasks/{attempt.task_id}/plots/{plot['id'][:12]}/content"
        ).headers
        assert headers["X-Content-Type-Options"] == "nosniff"
        assert headers["Content-Security-Policy"].startswith("sandbox;")
        served.append((headers["Content-Type"], headers["Content-Disposition"].split(";")[0]))
    saved = ("application/octet-stream", "attachment")
    assert served == [saved, saved, ("image/png", "inline"), saved, ("text/plain; charset=utf-8", "inline")]


def test_plots_are_their_teams_and_go_with_their_task(stack, attempt):
    attempt.send(piece := pieces(b"private")[0])
    viewer, other = stack.api_for("default", user="vera", role="viewer"), Attempt.of_new_task(stack)
    assert reading.content(viewer, attempt.task_id, piece.id) == b"private"
    for path in ("", f"/{piece.id}", f"/{piece.id}/content"):
        with pytest.raises(errors.NotFound):
            stack.api_for("red").get(f"/tasks/{attempt.task_id}/plots{path}")
    with pytest.raises(errors.NotFound, match="has no plot"):
        reading.content(viewer, other.task_id, piece.id)

    position = ask(stack, "SELECT position FROM plots WHERE id = $1", piece.id)
    attempt.end()
    stack.api.delete("/tasks/{task_id}", task_id=attempt.task_id)
    wait_until(lambda: not ask(stack, "SELECT count(*) FROM plot_pieces WHERE plot = $1", position))


def test_the_command_lists_prints_and_saves(stack, log, ship, tmp_path):
    log.report_table("../scores", "a/b", 3, [["name", "score"], ["=1+1\x1b[2J", -math.inf], ["-2", -3]])
    log.report_text_sample("é" * 256, "-", "[bold]hello")
    task_id = ship().id

    def printed(*arguments):
        return stack.cli("task", "plots", task_id[:12], *arguments).stdout.splitlines()

    _, table, _ = (line.split() for line in printed())
    assert table[1:6] == ["../scores", "a/b", "3", "table", "json"]
    shown = [line.split() for line in printed(table[0])]
    assert shown == [["name", "score"], ["=1+1?[2J", "-inf"], ["-2", "-3"]]
    assert "Choose from table" in stack.cli("task", "plots", task_id, "--kind", "tabel", check=False).stderr
    sheet, text = map(Path, printed("--save", tmp_path / "saved"))
    assert sheet == tmp_path / "saved" / f"scores_a-b_3_{table[0]}.csv"
    assert list(csv.reader(sheet.read_text().splitlines()))[1:] == [["'=1+1\x1b[2J", "-inf"], ["-2", "-3"]]
    assert (text.parent, text.read_text()) == (sheet.parent, "[bold]hello")


def test_plots_and_samples_of_the_machine_are_announced_by_a_summary(stack, attempt):
    summaries = (
        "SELECT count(*) FROM outbox WHERE subject ~ 'metrics.summarized' AND message ->> 'subject' = $1"
    )
    attempt.send(*pieces(b"purr"))
    wait_until(lambda: ask(stack, summaries, attempt.task_id) == 1)
    attempt.send(Scalars(f"{MACHINE}machine", "node0/cpu_cores", [1_800_000_000], [1.5], [0]))
    wait_until(lambda: ask(stack, summaries, attempt.task_id) == 2)
