"""The registry's rules, and the SDK's, that need no server."""

import hashlib
import os
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import ValidationError

from crossdock._files import folders
from crossdock.errors import Invalid
from crossdock_chassis import problems
from crossdock_chassis.settings import BadSettings
from crossdock_model_registry import parts, places
from crossdock_model_registry.settings import RegistrySettings
from crossdock_proto.files import FILE_LIMIT
from crossdock_proto.models import ModelFile, NewModel, manifest_digest

DIGEST = "0" * 64
ESCAPES = ["../x", "/etc/x", "a/../../x", "a//b", "./a", "", "a/", "..\\x", "C:x", "a\nb", "a\0b"]


def model_of(*paths):
    return NewModel(name="m", files=[{"path": path, "digest": DIGEST, "size": 1} for path in paths])


@pytest.mark.parametrize("path", ESCAPES)
def test_both_ends_refuse_a_path_that_could_leave_the_folder(path, tmp_path):
    with pytest.raises(ValidationError, match="inside the model"):
        model_of(path)
    with pytest.raises(Invalid, match="inside a folder"):
        folders.download_folder(None, [{"path": path, "digest": DIGEST, "size": 1}], tmp_path)


def test_a_pull_does_not_write_through_a_link_in_its_folder(tmp_path):
    (tmp_path / "into").mkdir()
    (tmp_path / "into" / "sub").symlink_to(tmp_path)
    with pytest.raises(Invalid, match="outside"):
        folders.download_folder(None, [{"path": "sub/x", "digest": DIGEST, "size": 1}], tmp_path / "into")


@pytest.mark.parametrize("paths", [("a", "a"), ("README", "readme"), ("a/b", "a"), ("A", "a/b/c")])
def test_paths_that_cannot_share_a_folder_are_refused(paths):
    with pytest.raises(ValidationError, match=r"twice|under another"):
        model_of(*paths)


def test_a_models_digest_is_that_of_its_checksum_list():
    files = [ModelFile(path=path, digest=DIGEST, size=1) for path in ("b", "a/é")]
    assert manifest_digest(files) == hashlib.sha256(f"{DIGEST}  a/é\n{DIGEST}  b\n".encode()).hexdigest()


def test_a_folder_with_a_loop_a_pipe_or_too_many_files_is_refused(tmp_path):
    for name in "ab":
        (tmp_path / name).touch()
    with pytest.raises(Invalid, match="more than 1 files"):
        folders.files_in(tmp_path, 1)
    (tmp_path / "loop").symlink_to(tmp_path)
    with pytest.raises(Invalid, match="links to a folder that holds it"):
        folders.files_in(tmp_path, 10)
    (tmp_path / "loop").unlink()
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(Invalid, match="not a regular file"):
        folders.files_in(tmp_path, 10)


@settings(derandomize=True, max_examples=15, deadline=None)
@given(st.integers(1, FILE_LIMIT))
def test_parts_cover_a_file_exactly_within_the_limits_of_s3(size):
    cut = parts.missing(size, parts.part_size_for(size), {})
    assert len(cut) <= 10_000
    assert [part.offset for part in cut] + [size] == [0] + [part.offset + part.size for part in cut]
    assert all(5 * 2**20 <= part.size <= parts.LARGEST for part in cut[:-1])


def test_ranges_read_as_http_defines_them():
    asked = ("bytes=2-4", "bytes=7-", "bytes=-2", "bytes=5-99")
    assert [parts.byte_range(each, 10) for each in asked] == [
        range(2, 5),
        range(7, 10),
        range(8, 10),
        range(5, 10),
    ]
    for wrong in ("bytes=10-", "bytes=4-2", "bytes=-", "bytes=0-1,3-4", "lines=1-2"):
        with pytest.raises(problems.Invalid):
            parts.byte_range(wrong, 10)


def test_a_place_has_one_spelling():
    assert {places.of_uri(uri) for uri in ("s3://bucket/a/b", " S3://bucket//a/b/\r\n")} == {
        "s3://bucket/a/b"
    }


def test_an_allowed_place_admits_only_what_lies_under_it():
    [root] = places.allowed_roots(places.patterns("s3://bucket/{team}/"), "red")
    admitted = [
        uri for uri in ("red", "red/x", "redder", "blue") if places.lies_under(f"s3://bucket/{uri}", root)
    ]
    assert admitted == ["red", "red/x"]


@pytest.mark.parametrize(
    ("env", "complaint"),
    [
        ({}, "CROSSDOCK_DATA_DIR or CROSSDOCK_STORE"),
        ({"CROSSDOCK_STORE": "relative/folder"}, "absolute path"),
        ({"CROSSDOCK_STORE": "s3://bucket"}, "CROSSDOCK_S3_ENDPOINT"),
        ({"CROSSDOCK_STORE": "/data", "CROSSDOCK_S3_ENDPOINT": "127.0.0.1:9000"}, "scheme"),
        ({"CROSSDOCK_STORE": "/data", "CROSSDOCK_OUTPUT_URIS": "bucket"}, "s3://"),
    ],
)
def test_a_wrong_setting_is_named(env, complaint):
    with pytest.raises(BadSettings, match=complaint):
        RegistrySettings.from_env({"CROSSDOCK_NATS_URL": "unused", **env})


def test_minio_is_not_loaded_without_an_s3_store():
    probe = "import sys, crossdock_model_registry.app; sys.exit('minio' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", probe]).returncode == 0
