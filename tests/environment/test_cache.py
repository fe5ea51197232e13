import errno
import fcntl
import os
import shutil
import socket

import pytest

from crossdock._environment.cache import Cache, Manifest, locked


def test_a_second_attempt_starts_no_process_and_downloads_nothing(node, index):
    first = node.prepare({"requirements.txt": "alpha\nbeta"})
    assert index.downloads()
    index.requests.clear()
    second = node.prepare(requirements="# reordered\r\nbeta\r\nalpha\r\n")
    assert (second.folder, second.resolved) == (first.folder, first.resolved)
    assert (second.outside, index.requests) == ([], [])


def test_the_log_counts_the_packages_and_the_record_lists_them(node, index):
    attempt = node.prepare(requirements="alpha")
    assert "Installed 2 packages" in attempt.log
    assert "alpha==2.0" not in attempt.log
    assert "alpha==2.0" in attempt.resolved["requirements"]


def test_another_image_has_another_environment_from_the_same_downloads(node, index):
    first = node.prepare(requirements="alpha")
    index.requests.clear()
    node.env["CROSSDOCK_IMAGE"] = "example/python:2"
    second = node.prepare(requirements="alpha")
    assert second.folder != first.folder
    assert index.downloads() == []


@pytest.mark.slow
def test_fifty_at_once_build_it_once(node, index):
    node.env |= {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": str(node.folder / "bytecode")}
    attempts = [node.outcome(process) for process in [node.start(requirements="alpha") for _ in range(50)]]
    assert len({attempt.folder for attempt in attempts}) == 1
    assert sum("Building" in attempt.log for attempt in attempts) == 1
    assert len(index.downloads()) == 2


def test_a_killed_build_blocks_nobody_and_is_never_used(node, index):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        node.env |= {
            "PIP_INDEX_URL": f"http://127.0.0.1:{silent.getsockname()[1]}/simple",
            "PIP_RETRIES": "0",
        }
        killed = node.start(requirements="alpha")
        with silent.accept()[0]:
            killed.kill()
            killed.wait()
            [abandoned] = node.cache.glob("environments/*/builds/*")
            os.utime(abandoned / "in-use", (0, 0))
            node.env |= index.env
            assert node.prepare(requirements="alpha").version("alpha") == "2.0"
    assert not abandoned.exists()


def test_an_environment_that_a_scratch_purge_removed_is_built_again(node, index):
    shutil.rmtree(node.prepare(requirements="alpha").folder)
    assert node.prepare(requirements="alpha").version("alpha") == "2.0"


def test_the_least_recently_used_goes_first_and_never_one_in_use(node, index):
    for name in "abcd":
        index.add(name, files={f"{name}/weights": "x" * 1_000_000})
    running = node.outcome(node.start(requirements="a"))
    b, c = (node.prepare(requirements=name).folder for name in "bc")
    node.prepare(requirements="b")
    node.env["CROSSDOCK_CACHE_LIMIT"] = "4.2M"
    (node.cache / "uv/leftover").write_text("x" * 1_000_000)
    d = node.prepare(requirements="d").folder
    assert [folder.exists() for folder in (running.folder, b, c, d)] == [True, True, False, True]
    assert not (node.cache / "uv").exists()

    node.env["CROSSDOCK_CACHE_LIMIT"] = "1"
    assert node.prepare(requirements="beta").version("beta") == "2.0"
    assert (b.exists(), d.exists(), running.version("a")) == (False, False, "1.0")


def test_a_cache_that_cannot_be_written_is_named(node, index):
    node.cache.write_text("a file")
    assert f"cannot prepare an environment in {node.cache}" in node.prepare(requirements="alpha").error


def test_without_file_locks_builds_go_on_and_recent_ones_are_kept(tmp_path, monkeypatch):
    def unsupported(*_):
        raise OSError(errno.ENOSYS, "as on Lustre mounted with noflock")

    monkeypatch.setattr(fcntl, "flock", unsupported)
    cache = Cache(tmp_path)
    with locked(cache.keys / "key"):
        recent, old = (cache.build(lambda _: Manifest("", 100, {}, [])).folder for _ in range(2))
    os.utime(old / "in-use", (0, 0))
    cache.trim(1, print)
    assert (recent.exists(), old.exists()) == (True, False)
