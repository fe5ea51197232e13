"""Paths, teams and bad uploads."""

import hashlib
import io
import re
import shutil
import zipfile

import pytest
import urllib3

from crossdock._api import new_id
from tests.clearml.file_host import download, request, upload
from tests.clearml.people import Person
from tests.harness.waiting import wait_until


@pytest.mark.parametrize("name", ["plain.txt", "a b/100%25 é?#.bin", 'say "hi";.txt'])
def test_a_file_comes_back_from_the_path_that_it_went_to(ada, name):
    path = f"{new_id()}/{name}"
    assert upload(ada, f"/{path}", b"first").status == upload(ada, path, b"second").status == 200
    assert download(ada, path).data == b"second"
    assert download(ada, path, "HEAD").headers["Content-Length"] == "6"
    assert download(ada, path, "DELETE").status == 200
    assert download(ada, path).status == download(ada, path, "HEAD").status == 404


def test_a_path_cannot_leave_its_teams_space(ada, bob):
    name, content = new_id(), new_id().encode()
    upload(ada, f"shared/{name}", content)
    by_digest = f".stored/files/{hashlib.sha256(content).hexdigest()}/x"
    assert download(ada, by_digest).data == content
    for path in (f"shared/{name}", f"red/shared/{name}", by_digest):
        assert download(bob, path).status == 404
    for target in (f"/../red/shared/{name}", f"/%2e%2e/red/shared/{name}", f"/a%2F..%2F..%2Fshared/{name}"):
        for method in ("GET", "DELETE"):
            assert request(bob, method, target).status == 422
    for path in (f"../red/shared/{name}", f"a\\..\\{name}", f"a\0{name}", "/", by_digest):
        assert upload(bob, path).status == 422, path
    assert (
        upload(bob, f"shared/{name}", b"of blue").status == download(bob, by_digest, "DELETE").status == 200
    )
    assert download(ada, f"shared/{name}").data == download(ada, by_digest).data == content
    assert not list(ada.stack.home.parent.parent.rglob(name))


def test_a_viewer_only_reads_and_a_stranger_does_nothing(ada, stack, tmp_path):
    path = new_id()
    upload(ada, path, b"kept")
    viewer = Person(stack, tmp_path / "vera", user="vera", role="viewer")
    assert upload(viewer, path).status == download(viewer, path, "DELETE").status == 403
    assert download(viewer, path).data == b"kept"
    viewer.token = "cdk_unknown"
    assert upload(viewer, path).status == download(viewer, path).status == 401


def test_an_attempts_token_opens_nothing_once_it_has_ended(ada, stack):
    path = new_id()
    _, attempt_id, attempt = stack.local_run(ada.api)
    ada.token = attempt.credentials.token
    assert upload(ada, path).status == 200
    attempt.post("/attempts/{attempt_id}/end", {"outcome": "completed"}, attempt_id=attempt_id)
    wait_until(lambda: download(ada, "absent").status == 401)
    assert download(ada, path, "DELETE").status == 401


def test_an_upload_with_no_room_is_refused_before_it_is_read(ada):
    size = shutil.disk_usage(ada.stack.home).free + 2**30
    answer = request(ada, "POST", "", b"--", **{"Content-Length": str(size)})
    assert answer.status == 413
    assert re.search("no room on its disk|1024 GiB at most", answer.json()["error"]["message"])


def test_a_damaged_file_never_arrives_whole(ada, stack):
    content = new_id().encode() * 100_000
    upload(ada, path := new_id(), content)
    [stored] = stack.home.rglob(f"*{hashlib.sha256(content).hexdigest()}*")
    stored.write_bytes(content[::-1])
    with pytest.raises(urllib3.exceptions.ProtocolError):
        download(ada, path)


def test_a_bad_upload_is_refused_with_its_cause_and_leaves_the_earlier_file(ada):
    path = new_id()
    upload(ada, path, b"kept")
    body, kind = urllib3.encode_multipart_formdata({path: (path, b"other")})
    two, two_kind = urllib3.encode_multipart_formdata({path: b"a", "second": b"b"})
    for sent, sent_as, words in (
        (body[:-20], kind, "cut short"),
        (body, "text/plain", "multipart/form-data"),
        (body.replace(b"Content-Type:", b"no header\0"), kind, "cannot be read"),
        (two, two_kind, "one file"),
    ):
        answer = request(ada, "POST", "", sent, **{"Content-Type": sent_as})
        assert answer.status == 422
        assert words in answer.json()["error"]["message"]
    assert download(ada, path).data == b"kept"


def test_a_path_has_a_longest_length(ada):
    assert upload(ada, "é" * 1000).status == 200
    assert "2,000 bytes" in upload(ada, "é" * 1000 + "e").json()["error"]["message"]
    assert "header size" in upload(ada, "e" * 50_000).json()["error"]["message"]


@pytest.mark.parametrize(
    ("name", "compression"),
    [("../outside", zipfile.ZIP_STORED), ("/etc/x", zipfile.ZIP_STORED), ("a", zipfile.ZIP_DEFLATED)],
)
def test_a_zip_that_is_no_plain_folder_stays_one_file(ada, name, compression):
    with zipfile.ZipFile(packed := io.BytesIO(), "w", compression) as archive:
        archive.writestr(zipfile.ZipInfo(name), b"0" * 1000, compression)
    path = f"Project/Task.{new_id()}/models/model_package.zip"
    assert upload(ada, path, packed.getvalue()).status == 200
    assert download(ada, path).data == packed.getvalue()


@pytest.mark.parametrize(
    ("link", "page"),
    [
        ("projects/{0}/tasks/{0}/output/log", "/tasks/{0}/console"),
        ("projects/*/experiments/{0}/output/log", "/tasks/{0}/console"),
        ("pipelines/{0}/experiments/{0}", "/tasks/{0}"),
        ("datasets/simple/{0}/experiments/{0}", "/tasks/{0}/outputs"),
        ("/elsewhere.invalid", "/tasks"),
    ],
)
def test_a_link_leads_to_its_page(stack, link, page):
    record = new_id()
    answer = urllib3.request("GET", f"{stack.url}/clearml/web/{link.format(record)}", redirect=False)
    assert answer.headers["Location"] == page.format(record)
