"""Transfers that are cut: what resumes, and what must not be taken for finished."""

import fcntl
import hashlib
import os
import random
import signal

import pytest

from crossdock import errors
from crossdock._files import cache, folders
from crossdock._files.transfer import PIECE, download_file, upload_file
from crossdock_proto.base import new_id

CONTENT = random.Random("cuts").randbytes(2 * PIECE + 5)
KEPT = PIECE


@pytest.fixture(scope="module")
def file(stack, tmp_path_factory):
    path = tmp_path_factory.mktemp("cuts") / "weights"
    path.write_bytes(CONTENT)
    return upload_file(stack.api, path)


@pytest.fixture
def api(stack, watched):
    """Notes where each range that it asks for starts."""
    api = watched(stack.api)
    api.starts = []
    api.transport.fault = lambda method, url, options: api.starts.extend(starts(options))
    return api


def starts(options):
    wanted = options.get("headers", {}).get("Range")
    return [int(wanted.removeprefix("bytes=").partition("-")[0])] if wanted else []


@pytest.fixture
def dying(stack, watched):
    def cut(method, url, options):
        if any(start >= KEPT for start in starts(options)):
            raise ConnectionResetError

    api = watched(stack.api)
    api.patience, api.transport.fault = 0, cut
    return api


@pytest.fixture
def left(dying, file, tmp_path):
    """What a cut download of `into/weights` left."""
    with pytest.raises(errors.Unavailable):
        download_file(dying, file, tmp_path / "into" / "weights")
    (left,) = (tmp_path / "into").iterdir()
    return left


def test_a_download_that_was_cut_goes_on_where_it_stopped(api, file, left):
    assert (left.name[0], left.stat().st_size) == (".", KEPT)
    assert folders.files_in(left.parent, 10) == {}
    download_file(api, file, left.with_name("weights"))
    assert min(api.starts) == KEPT
    assert {path.name: path.read_bytes() == CONTENT for path in left.parent.iterdir()} == {"weights": True}


def test_so_does_one_into_the_cache(api, dying, file, tmp_path):
    def copy(api):
        manifest = [{"path": "weights", **file}]
        return cache.local_copy(
            "a", 1, lambda into: folders.download_folder(api, manifest, into), root=tmp_path
        )

    with pytest.raises(errors.Unavailable):
        copy(dying)
    assert [path.read_bytes() == CONTENT for path in copy(api).iterdir()] == [True]
    assert min(api.starts) == KEPT


@pytest.mark.parametrize("size", [KEPT, len(CONTENT), len(CONTENT) + 1])
def test_wrong_bytes_that_were_left_are_fetched_again_and_the_store_is_not_blamed(api, file, left, size):
    left.write_bytes(bytes(size))
    download_file(api, file, left.with_name("weights"))
    assert left.with_name("weights").read_bytes() == CONTENT
    assert not any(url.endswith("/checks") for url in api.transport.urls("POST"))


@pytest.mark.parametrize("link", [os.symlink, os.link])
def test_a_download_does_not_resume_through_a_link(api, file, left, tmp_path, link):
    outside = left.rename(tmp_path / "outside")
    link(outside, left)
    download_file(api, file, left.with_name("weights"))
    assert outside.stat().st_size == KEPT
    assert left.with_name("weights").read_bytes() == CONTENT


def test_two_downloads_to_one_place_do_not_share_a_file(api, file, left):
    with left.open("rb") as other:
        fcntl.flock(other, fcntl.LOCK_EX)
        download_file(api, file, left.with_name("weights"))
    assert left.stat().st_size == KEPT
    assert left.with_name("weights").read_bytes() == CONTENT


def test_after_an_answer_that_breaks_off_only_the_rest_is_asked_for(api, file, tmp_path):
    request = api.transport.request

    def break_the_first(method, url, **options):
        response = request(method, url, **options)
        if starts(options) == [0]:
            chunks = [response.read(1000)]

            def read(*_, **__):
                if not chunks:
                    raise ConnectionResetError
                return chunks.pop()

            response.read = read
        return response

    api.transport.request = break_the_first
    download_file(api, file, tmp_path / "weights")
    assert sorted(api.starts)[:2] == [0, 1000]
    assert (tmp_path / "weights").read_bytes() == CONTENT


PUSH = """
import os, signal, sys
from crossdock import OutputModel
from crossdock._files import wire
from crossdock._files.transfer import describe

put_part = wire.put_part

def put_and_tell(api, shortcut, upload_id, part, content):
    if part["number"] == 3 and sys.argv[2] == "die":
        while api.post("/files/uploads", file)["arrived"] < part["offset"]:
            pass
        os.kill(os.getpid(), signal.SIGKILL)
    put_part(api, shortcut, upload_id, part, content)
    print(part["number"], flush=True)

file, wire.put_part = describe(sys.argv[1]), put_and_tell
model = OutputModel(name="resumed")
model.update_weights(sys.argv[1], auto_delete_file=False)
print(model.get_local_copy())
"""


def test_a_push_that_was_killed_is_finished_by_another_process(stack, tmp_path):
    content = random.Random("killed").randbytes(2 * PIECE + 5)
    (tmp_path / "weights").write_bytes(content)
    assert stack.python("-c", PUSH, tmp_path / "weights", "die", check=False).returncode == -signal.SIGKILL
    assert list(stack.api.pages("/models", {"name": "resumed"})) == []

    *parts, copy = stack.python("-c", PUSH, tmp_path / "weights", "live").stdout.splitlines()

    assert parts == ["3"]
    with open(copy, "rb") as fetched:
        assert fetched.read() == content


@pytest.mark.parametrize("by_sdk", [False, True], ids=["--output-model", "OutputModel"])
def test_a_task_whose_upload_cannot_finish_does_not_complete(stack, file, by_sdk):
    (stored,) = stack.home.glob(f"**/sha256/*/{file['digest']}*")
    content = new_id().encode()
    digest = hashlib.sha256(content).hexdigest()
    (stored.parents[1] / digest[:2] / digest).mkdir(parents=True)  # The store cannot put a file there.
    script = f"open('weights', 'wb').write({content!r})\n"
    if by_sdk:
        script += "from crossdock import OutputModel; OutputModel().update_weights('weights')"
    fields = {} if by_sdk else {"output_model": "weights"}

    task = stack.wait(stack.submit(script, **fields))

    assert task["status"] == "failed"
    assert "the registry cannot use its folder" in str(task["failure"])
    assert list(stack.api.pages("/models", {"task": task["id"]})) == []
