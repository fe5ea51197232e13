"""The cache of local copies."""

import errno
import fcntl
import subprocess
import sys

import pytest

from crossdock._files.cache import local_copy

FETCH = """
import sys
from crossdock._files.cache import local_copy

def fill(folder):
    with open(sys.argv[2], "a") as log:
        log.write("filled\\n")
    (folder / "weights").write_bytes(bytes(1000))
    return ["weights"]

print((local_copy(sys.argv[1], 1000, fill) / "weights").stat().st_size, flush=True)
sys.stdin.read()
"""


@pytest.fixture(autouse=True)
def root(tmp_path, monkeypatch):
    monkeypatch.setenv("CROSSDOCK_CACHE", str(tmp_path))
    return tmp_path / "models" / "v1"


@pytest.fixture
def user(tmp_path):
    """Starts a process that fetches a key and lives until `communicate`."""

    def start(key):
        command = [sys.executable, "-c", FETCH, key, tmp_path / "log"]
        return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)

    return start


def fill(folder):
    (folder / "weights").write_text("whole")
    return ["weights"]


def copies(root):
    return sorted(entry.name for entry in root.iterdir() if entry.is_dir())


def test_a_copy_is_made_once_however_many_ask(user, tmp_path):
    users = [user("a") for _ in range(6)]
    assert [each.communicate()[0] for each in users] == ["1000\n"] * 6
    assert (tmp_path / "log").read_text() == "filled\n"


def test_the_least_recently_used_copy_goes_unless_it_is_in_use(user, root, monkeypatch):
    monkeypatch.setenv("CROSSDOCK_MODEL_CACHE_LIMIT", "3000")
    serving = user("oldest")
    serving.stdout.readline()
    for key in ("reused", "unused", "reused", "new"):
        user(key).communicate()
    assert copies(root) == ["new", "oldest", "reused"]
    serving.communicate()
    user("newest").communicate()
    assert copies(root) == ["new", "newest", "reused"]


def test_a_copy_that_was_cut_short_is_never_given_out_and_is_continued(root):
    def cut(folder):
        (folder / "first").write_text("kept")
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        local_copy("a", 5, cut)
    assert not (root / "a").exists()
    assert {path.name for path in local_copy("a", 5, fill).iterdir()} == {"first", "weights"}


def test_a_copy_that_someone_changed_is_mended():
    (local_copy("a", 5, fill) / "weights").write_text("edited")
    assert (local_copy("a", 5, fill) / "weights").read_text() == "whole"


def test_without_locks_the_first_whole_copy_wins(root, monkeypatch):
    def refuse(*_):
        raise OSError(errno.ENOSYS, "no locks here")

    def overtaken(folder):
        local_copy("a", 5, fill)
        return fill(folder)

    monkeypatch.setattr(fcntl, "flock", refuse)
    assert (local_copy("a", 5, overtaken) / "weights").read_text() == "whole"
    assert copies(root) == ["a"]
