import json
import os
import subprocess
import tempfile
from contextlib import suppress
from itertools import pairwise
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from crossdock._tracking import records
from crossdock._tracking.console import Console, capture_output
from crossdock._tracking.console_text import render
from crossdock._tracking.logger import Logger
from crossdock._tracking.masking import MaskedStream, Secrets
from crossdock._tracking.spool import Spool
from tests.harness.waiting import wait_until
from tests.metrics.spooled import printed, run_script, spooled

SECRET = "hf_sécret-0123456789"
KEY = "-----BEGIN KEY-----\nMIIEvQIBADANBg\nab\n-----END KEY-----\n"


@pytest.fixture
def console(tmp_path):
    return Console(Spool(tmp_path), [SECRET, KEY, "", "  "])


def feed_bytewise(console, data):
    for byte in data:
        console.feed("stdout", bytes([byte]))


@pytest.mark.parametrize("feed", [feed_bytewise, lambda console, data: console.feed("stdout", data)])
@pytest.mark.parametrize(
    ("data", "expected"),
    [
        ("naïve ✓\r\n\nlast".encode(), "naïve ✓\n\nlast\n"),
        (b"a\xffb\0c\n\xe2\x9c", "a\ufffdbc\n\ufffd\n"),
        (b"\r 10%\r 50%\r100%\ndone\n", "100%\ndone\n"),
        (b"10%\r100%\r\r\n", "100%\n"),
        (f"token={SECRET}{SECRET}.\n".encode(), "token=******.\n"),
        (f"key:{KEY}after\n".encode(), "key:***\nafter\n"),
        (KEY.replace("\n", "\r\n").encode(), "***\n"),
        (b"  | MIIEvQIBADANBg\n  | ab\n", "  | ***\n  | ab\n"),
        (f"{json.dumps([SECRET])} {KEY.strip()!r}\n".encode(), "[\"***\"] '***'\n"),
        (SECRET.replace("-", "-\0").encode(), "***\n"),
        (b"killed at " + SECRET[:12].encode(), "killed at ***\n"),
        (b"hf_ is not one, nor hf_", "hf_ is not one, nor hf_\n"),
    ],
)
def test_bytes_become_the_same_masked_lines_however_they_are_cut(console, tmp_path, feed, data, expected):
    feed(console, data)
    console.close()
    assert printed(tmp_path) == expected
    assert console.last_lines() == expected.splitlines()


@settings(derandomize=True, deadline=None, max_examples=300, database=None)
@given(st.lists(st.text("ab", min_size=1, max_size=5), max_size=3), st.lists(st.text("abc", max_size=8)))
def test_masking_a_stream_equals_masking_the_whole(values, pieces):
    secrets = Secrets()
    secrets.add(values)
    stream = MaskedStream(secrets)
    masked = "".join(map(stream.feed, pieces)) + stream.finish()
    assert masked == secrets.mask("".join(pieces))
    assert not any(value in masked for value in values)


@settings(derandomize=True, deadline=None, max_examples=100, database=None)
@given(st.text("xé\r\n"), st.lists(st.integers(0, 30)))
def test_each_line_ends_as_it_was_last_drawn(text, cuts):
    data = f"{text}\n".encode()
    with tempfile.TemporaryDirectory() as folder:
        console = Console(Spool(Path(folder)), [])
        for start, end in pairwise([0, *sorted(cuts), None]):
            console.feed("stdout", data[start:end])
        drawn = [line.rstrip("\r").split("\r")[-1] for line in text.split("\n")]
        assert printed(Path(folder)) == "\n".join(drawn) + "\n"


def test_an_unfinished_line_shows_up_but_not_the_start_of_a_secret(console, tmp_path):
    console.feed("stdout", b"Logging in with " + SECRET[:10].encode())
    console.feed("stderr", b"\r1%\r2%\r3%")
    wait_until(lambda: printed(tmp_path, "stdout") and printed(tmp_path, "stderr"))
    assert (printed(tmp_path, "stdout"), printed(tmp_path, "stderr")) == ("Logging in with ", "3%\r")

    console.feed("stdout", SECRET[10:].encode() + b" ok\n")
    console.feed("stderr", b"\r100%\n")
    assert printed(tmp_path, "stdout") == "Logging in with *** ok\n"
    assert printed(tmp_path, "stderr") == "3%\r100%\n"
    assert console.last_lines() == ["Logging in with *** ok", "100%"]


def test_an_endless_line_goes_out_in_pieces_that_split_no_secret(console, tmp_path):
    text = ("𝄞" * (records.MAX_LINE - 5) + SECRET) * 20
    console.feed("stdout", text.encode())
    console.close()
    assert printed(tmp_path) == text.replace(SECRET, "***") + "\n"
    assert max(len(record.text) for record in spooled(tmp_path, records.Lines)) == records.MAX_LINE
    assert console.last_lines() == ["𝄞" * 2000]


def test_last_lines_are_the_commands_last_forty(console):
    console.feed("stdout", "".join(f"{number}\n" for number in range(100_000)).encode())
    console.say("The command ended.")
    console.feed("stderr", b"Killed")
    assert console.last_lines() == [*map(str, range(99_961, 100_000)), "Killed"]


def test_own_lines_reported_text_and_later_secrets_are_masked(tmp_path):
    spool = Spool(tmp_path)
    console = Console(spool, [])
    console.add_secrets([SECRET])
    console.say(f"cloning with {SECRET}\nfailed")
    Logger(spool).report_text(f"using {SECRET}")
    assert printed(tmp_path, "crossdock") == "cloning with ***\nfailed\n"
    assert printed(tmp_path, "stdout") == "using ***\n"
    assert console.mask(f"a\0{SECRET}\ud800") == "a***?"


def test_under_a_runner_reported_text_goes_to_the_runner_and_not_to_disk(tmp_path):
    out, _ = run_script(tmp_path, "import io; sys.stdout = io.StringIO(); log.report_text('note')")
    assert out == "note\n"
    assert not list(tmp_path.iterdir())


CAPTURED = """
import subprocess
console = Console(spool, ["hunter2!"])
print("before")
undo = capture_output(console)
"""


def test_capture_takes_in_c_code_and_children_and_leaves_the_output_as_it_was(tmp_path):
    source = """
print("python hunter2!")
os.write(2, b"descriptor\\n")
subprocess.run(["echo", "child"])
log.report_text("reported")
lingering = subprocess.Popen(["cat"], stdin=subprocess.PIPE)
undo(); undo()
console.close()
lingering.communicate(b"after\\n")
"""
    out, err = run_script(tmp_path, CAPTURED + source)
    assert (out, err) == ("before\npython hunter2!\nchild\nreported\nafter\n", "descriptor\n")
    assert printed(tmp_path, "stdout") == "python ***\nchild\nreported\n"
    assert printed(tmp_path, "stderr") == "descriptor\n"


def test_capture_neither_blocks_c_code_that_holds_the_lock_nor_swallows_last_words(tmp_path):
    source = "import ctypes; ctypes.PyDLL(None).write(1, b'x' * 1_000_000, 1_000_000); os._exit(3)"
    out, _ = run_script(tmp_path, CAPTURED + source, status=3)
    assert out == "before\n" + "x" * 1_000_000


def test_a_terminal_stays_a_terminal_and_keeps_the_order_of_both_streams(tmp_path):
    screen, terminal = os.openpty()
    source = "for n in range(50): print(n, sys.stdout.isatty(), file=[sys.stdout, sys.stderr][n % 2])\nundo()"
    run_script(tmp_path, CAPTURED + source, stdout=terminal, stderr=subprocess.STDOUT)
    os.close(terminal)
    shown = b""
    with suppress(OSError):
        while data := os.read(screen, 4096):
            shown += data
    os.close(screen)

    expected = "".join(f"{number} True\n" for number in range(50))
    assert printed(tmp_path) == expected
    assert shown.decode() == f"before\n{expected}".replace("\n", "\r\n")


def test_capture_follows_a_replaced_stdout_as_in_a_notebook(console, tmp_path, capsys):
    undo = capture_output(console)
    print("cell", SECRET)
    undo()
    print("after")
    assert capsys.readouterr().out == f"cell {SECRET}\nafter\n"
    assert printed(tmp_path) == "cell ***\n"


def test_logs_join_pieces_and_pass_on_colours_but_no_other_control_code():
    entries = [
        ("stdout", "Loading", ""),
        ("stdout", " done", "\n"),
        ("stdout", "cut", ""),
        ("stderr", "5%", "\r"),
        ("stderr", "\x1b[31mred\x1b[2J\x1b]0;title\x07\x08", ""),
    ]
    lines = [
        {"attempt": 1, "node": 0, "stream": stream, "text": text, "end": end} for stream, text, end in entries
    ]
    assert "".join(render(lines, terminal=False)) == "Loading done\ncut\n5%\nred\n"
    assert "".join(render(lines, terminal=True)) == "Loading done\ncut\n5%\r\x1b[K\x1b[31mred\x1b[0m\n"
