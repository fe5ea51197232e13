"""What a push or a pull shows while it runs."""

import fcntl
import os
import random
import re
import struct
import subprocess
import sys
import termios
import threading
from contextlib import suppress

import pytest

from crossdock._files import progress
from crossdock._files.progress import Progress
from crossdock._files.transfer import PIECE
from crossdock.errors import CrossdockError
from tests.harness.waiting import wait_until

MIB = 2**20


def on_terminal(stack, *args, env=None):
    """Returns stdout, and all that was drawn on a terminal of 60 columns."""
    screen, terminal = os.openpty()
    fcntl.ioctl(terminal, termios.TIOCSWINSZ, struct.pack("4H", 24, 60, 0, 0))
    command, drawn = [sys.executable, "-m", "crossdock", *map(str, args)], b""
    env = stack.env | {"TERM": "xterm"} | (env or {})
    with subprocess.Popen(command, env=env, stdout=subprocess.PIPE, stderr=terminal) as process:
        os.close(terminal)
        with open(screen, "rb", buffering=0) as reading, suppress(OSError):
            while chunk := reading.read(4096):
                drawn += chunk
        printed = process.stdout.read().decode().strip()
    assert process.returncode == 0, drawn
    return printed, drawn.decode()


def test_push_and_pull_draw_a_bar_on_a_terminal_and_leave_stdout_alone(stack, tmp_path):
    (tmp_path / "model").mkdir()
    (tmp_path / "model" / "weights").write_bytes(random.Random("bar").randbytes(PIECE + MIB))

    model_id, drawn = on_terminal(stack, "model", "push", tmp_path / "model")
    assert re.fullmatch("[0-9a-f]{32}", model_id)
    bars = re.findall(r"\r(Pushing [█░#-]+ [\d.]+/9.00 MiB[^\r]*)", drawn)
    assert max(map(len, bars)) < 60
    assert re.search(r"\rPushed 9.00 MiB in .*/s\) *\r\n", drawn)

    assert (
        "Nothing to push: 9.00 MiB was in the store already"
        in on_terminal(stack, "model", "push", tmp_path / "model")[1]
    )
    assert re.search(
        r"\rPulling .*\rPulled 9.00 MiB", on_terminal(stack, "model", "pull", model_id, tmp_path / "a")[1]
    )
    assert (
        on_terminal(stack, "model", "pull", model_id, tmp_path / "b", env={"CROSSDOCK_PROGRESS": "Off"})[1]
        == ""
    )


def test_the_rate_and_the_time_left_count_only_bytes_that_moved():
    now = 0
    push = Progress("push", 4096 * MIB, lambda: now)
    push.add(hashed=1024 * MIB)
    now = 10
    assert push.line() == "Pushing: 0%, 0.00/4.00 GiB, hashed 25%"
    push.add(had=1024 * MIB, moved=1024 * MIB)
    now = 74
    assert (
        push.line(80)
        == "Pushing #####----- 2.00/4.00 GiB, 16.0 MiB/s, 2 min 8 s left, 1.00 GiB already stored"[:80]
    )
    push.add(moved=2048 * MIB)
    assert push.line() == "Pushing: 100%, 4.00/4.00 GiB, verifying, 1.00 GiB already stored"
    assert push.summary() == "Pushed 3.00 GiB in 1 min 14 s (41.5 MiB/s); 1.00 GiB was in the store already"


def test_a_small_file_that_went_first_gives_no_rate_while_the_large_one_is_hashed():
    now = 0
    push = Progress("push", 200 * MIB, lambda: now)
    push.add(moved=8, hashed=100 * MIB)
    now = 10
    assert push.line() == "Pushing: 0%, 0.00/200 MiB, hashed 50%"
    push.add(moved=100 * MIB)
    now = 11
    assert push.line() == "Pushing: 50%, 100/200 MiB, 100 MiB/s, 1.0 s left"


def test_without_a_terminal_a_quick_transfer_is_silent_and_a_long_one_prints_plain_lines(capsys, monkeypatch):
    monkeypatch.setattr(progress, "_FIRST_LINE", 600)
    with progress.shown("pull", 100 * MIB) as quick:
        quick.add(moved=100 * MIB)
    assert capsys.readouterr() == ("", "")

    monkeypatch.setattr(progress, "_FIRST_LINE", 0.001)
    said = []
    with progress.lines_to(said.append), progress.shown("pull", 100 * MIB):
        wait_until(lambda: said)
    assert [line.split()[0] for line in said] == ["Pulling:", "Pulled"]
    assert capsys.readouterr() == ("", "")


def test_a_transfer_in_the_background_draws_no_bar_over_the_scripts_own(capsys, monkeypatch):
    def save():
        with progress.shown("push", 100 * MIB):
            pass

    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    saver = threading.Thread(target=save)
    saver.start()
    saver.join()
    assert capsys.readouterr().err == ""
    save()
    assert "\rPushing" in capsys.readouterr().err


def test_an_interrupted_transfer_claims_no_success_and_stops_its_threads(capsys, monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    with pytest.raises(KeyboardInterrupt), progress.shown("push", 100 * MIB) as push:
        raise KeyboardInterrupt
    assert re.fullmatch(r"(\rPushing [^\r\n]*)+\n", capsys.readouterr().err)
    with pytest.raises(CrossdockError, match="interrupted"):
        push.add(moved=1)
