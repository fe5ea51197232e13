"""Files through a real stack: one contract, on the folder store and on S3."""

import hashlib
import io
import random
import socket

import pytest

from crossdock import errors
from crossdock._files import bundles
from crossdock._files.transfer import (
    PIECE,
    check_output_uri,
    describe,
    download_file,
    download_files,
    upload_file,
    upload_files,
)
from crossdock_proto.base import new_id
from tests.harness.waiting import wait_until

LARGE = 2 * PIECE + 5
SIZES = pytest.mark.parametrize("size", [1000, LARGE], ids=["small", "large"])


class Folder:
    """The stored bytes, as an operator would reach them."""

    def __init__(self, stack):
        self.stack = stack

    def keys(self, digest):
        return list(self.stack.home.glob(f"**/v1/*/sha256/*/{digest}*"))

    def overwrite(self, key, content):
        key.write_bytes(content)

    def remove(self, key):
        key.unlink()


class Bucket:
    def __init__(self, stack, lab, name=None):
        self.stack, self.name = stack, name or lab.bucket
        self.client = lab.client()

    def keys(self, digest=""):
        listed = self.client.list_objects(self.name, recursive=True)
        return [each.object_name for each in listed if digest in each.object_name]

    def overwrite(self, key, content):
        self.client.put_object(self.name, key, io.BytesIO(content), len(content))

    def remove(self, key):
        self.client.remove_object(self.name, key)


@pytest.fixture(scope="module")
def s3_stack(start_stack, s3_lab):
    allowed = {
        "CROSSDOCK_OUTPUT_URIS": "s3://shared, s3://read-only, s3://absent, s3://crossdock/teams/{team}"
    }
    s3_lab.make_bucket("shared")
    s3_lab.make_bucket("read-only", write=False)
    return start_stack(env=s3_lab.env | allowed)


@pytest.fixture(scope="module")
def minio_stack(start_stack, minio_lab):
    return start_stack(env=minio_lab.env)


@pytest.fixture(params=["folder", "s3", pytest.param("minio", marks=pytest.mark.slow)])
def store(request):
    if request.param == "folder":
        return Folder(request.getfixturevalue("stack"))
    return Bucket(*(request.getfixturevalue(f"{request.param}_{part}") for part in ("stack", "lab")))


@pytest.fixture
def api(store, watched):
    return watched(store.stack.api_for("red"))


@pytest.fixture
def make(tmp_path, request):
    """Makes a file whose bytes no other test has."""
    source = random.Random(request.node.nodeid)

    def make(size):
        path = tmp_path / new_id()
        path.write_bytes(source.randbytes(size))
        return path

    return make


def fetched(api, file, tmp_path):
    download_file(api, file, tmp_path / "fetched")
    return (tmp_path / "fetched").read_bytes()


def part_number(method, url):
    if method == "PUT":
        return int(url.partition("partNumber=")[2].partition("&")[0] or url.rpartition("/parts/")[2])
    return None


@pytest.mark.parametrize("size", [0, PIECE, LARGE])
def test_a_file_comes_back_and_is_not_sent_twice(api, make, size, tmp_path):
    path = make(size)
    file = upload_file(api, path)
    assert file == {"digest": hashlib.sha256(path.read_bytes()).hexdigest(), "size": size}
    assert fetched(api, file, tmp_path) == path.read_bytes()

    api.transport.requests.clear()
    assert upload_files(api, [path, path]) == [file, file]
    assert api.transport.urls("PUT") == []


def test_a_small_file_is_fetched_with_one_request(api, make, tmp_path):
    file = upload_file(api, make(100_000))
    api.transport.requests.clear()
    fetched(api, file, tmp_path)
    assert len(api.transport.requests) == 1


def test_knowing_a_digest_gives_another_team_nothing(store, api, make, tmp_path):
    file, blue = upload_file(api, make(1000)), store.stack.api_for("blue")
    opened = api.post("/files/uploads", describe(make(1000)))

    for path in ("/files/{digest}", "/files/{digest}/location"):
        with pytest.raises(errors.NotFound):
            blue.get(path, digest=file["digest"])
    with pytest.raises(errors.NotFound):
        blue.post("/files/uploads/{upload_id}/completion", upload_id=opened["id"])
    with pytest.raises(errors.Conflict, match="does not hold weights"):
        blue.post("/models", {"name": "borrowed", "files": [{"path": "weights", **file}]})
    assert blue.post("/files/lookups", {"files": [file]}) == {"digests": [file["digest"]]}


def test_an_upload_that_was_cut_resumes_with_the_missing_part(api, make, tmp_path):
    def cut(method, url, options):
        if part_number(method, url) == 2:
            raise RuntimeError("the process dies")

    path = make(LARGE)
    api.transport.fault = cut
    with pytest.raises(RuntimeError):
        upload_file(api, path)
    with pytest.raises(errors.NotFound):
        fetched(api, describe(path), tmp_path)

    api.transport.fault, api.transport.requests = lambda *_: None, []
    file = upload_file(api, path)

    assert [part_number("PUT", url) for url in api.transport.urls("PUT")] == [2]
    assert fetched(api, file, tmp_path) == path.read_bytes()


def test_a_large_file_that_comes_twice_in_one_upload_is_sent_once(api, make, tmp_path):
    path = make(LARGE)
    (tmp_path / "twin").write_bytes(path.read_bytes())
    upload_files(api, [path, tmp_path / "twin"])
    assert sorted(part_number("PUT", url) for url in api.transport.urls("PUT")) == [1, 2, 3]


def test_small_files_travel_many_to_a_request_and_only_those_that_are_lacking(api, make, tmp_path):
    paths, sent = [make(size) for size in range(300)], []
    upload_files(api, paths[:20])
    api.transport.fault = lambda _, url, options: "/bundles" in url and sent.append(options["body"])
    files = upload_files(api, paths)
    assert [len(bundles.unpack(body)) for body in sorted(sent, key=len)] == [30, 250]

    api.transport.requests.clear()
    download_files(
        api, [(file, tmp_path / "into" / path.name) for file, path in zip(files, paths, strict=True)]
    )
    assert len(api.transport.requests) == 2
    assert {path.name: path.read_bytes() for path in (tmp_path / "into").iterdir()} == {
        path.name: path.read_bytes() for path in paths
    }


def test_a_bundle_is_for_its_team_and_damage_in_it_is_caught(store, api, make, tmp_path):
    files = upload_files(api, [make(100), make(200)])
    wanted = [(file, tmp_path / "into" / str(file["size"])) for file in files]
    with pytest.raises(errors.NotFound, match='team "blue" has no file'):
        download_files(store.stack.api_for("blue"), wanted)
    store.overwrite(*store.keys(files[1]["digest"]), bytes(200))
    with pytest.raises(errors.CrossdockError, match="200 came back damaged"):
        download_files(store.stack.api_for("red", "vic", "viewer"), wanted)
    assert [path.name for path in (tmp_path / "into").iterdir()] == ["100"]


def framed(content, sent=None):
    return f"{hashlib.sha256(content).hexdigest()} {len(content)}\n".encode() + (sent or content)


@pytest.mark.parametrize(
    ("rest", "complaint"),
    [
        (framed(b"weights", b"wrights"), "do not have the digest"),
        (framed(b"weights")[:-1], "no whole file at byte 80"),
        (b"\r\n", "no whole file"),
        (framed(b"twice") * 2, "twice"),
        (b"".join(framed(b"%d" % number) for number in range(1000)), "1,000 files at most"),
    ],
    ids=["garbled", "cut", "junk", "twice", "too many"],
)
def test_a_bad_bundle_stores_nothing(stack, rest, complaint):
    with pytest.raises(errors.Invalid, match=complaint):
        stack.api.request("POST", "/files/bundles", data=framed(b"never stored") + rest)
    with pytest.raises(errors.NotFound):
        stack.api.get("/files/{digest}", digest=hashlib.sha256(b"never stored").hexdigest())


def test_a_transfer_rides_out_failing_connections(api, make, tmp_path):
    failed = set()

    def fail_each_once(method, url, options):
        if (key := (method, url, options.get("headers", {}).get("Range"))) not in failed:
            failed.add(key)
            raise ConnectionResetError

    path, api.transport.fault = make(LARGE), fail_each_once
    assert fetched(api, upload_file(api, path), tmp_path) == path.read_bytes()


@SIZES
def test_bytes_that_do_not_match_their_digest_never_count(store, api, make, size):
    def garble(method, url, options):
        if method == "PUT":
            options["body"] = bytes(len(options["body"]))

    path, api.transport.fault = make(size), garble
    with pytest.raises(errors.Invalid, match="do not have the digest"):
        upload_file(api, path)
    assert api.post("/files/lookups", {"files": [describe(path)]})["digests"]
    assert store.keys(describe(path)["digest"]) == []


def test_an_upload_with_a_part_missing_or_of_the_wrong_size_cannot_complete(api, make):
    upload = api.post("/files/uploads", describe(make(1000)))["id"]
    with pytest.raises(errors.Invalid, match="1000 bytes, not 3"):
        api.request(
            "PUT", "/files/uploads/{upload_id}/parts/{number}", upload_id=upload, number=1, data=b"abc"
        )
    with pytest.raises(errors.Conflict, match="missing"):
        api.post("/files/uploads/{upload_id}/completion", upload_id=upload)


@SIZES
def test_a_file_that_changes_during_its_upload_is_named(api, make, size):
    def rewrite(method, url, options):
        if url.endswith(("/lookups", "/uploads")):
            path.write_bytes(bytes(size))

    path, api.transport.fault = make(size), rewrite
    with pytest.raises(errors.Invalid, match=f"{path.name} changed while"):
        upload_file(api, path)


@SIZES
def test_damage_in_the_store_is_caught_and_the_next_upload_repairs_it(store, api, make, size, tmp_path):
    path = make(size)
    file = upload_file(api, path)
    store.overwrite(*store.keys(file["digest"]), bytes(size))

    with pytest.raises(errors.CrossdockError, match=r"damaged.*again repairs"):
        download_file(api, file, tmp_path / "into" / "weights")
    assert list((tmp_path / "into").iterdir()) == []

    assert fetched(api, upload_file(api, path), tmp_path) == path.read_bytes()
    assert len(store.keys(file["digest"])) == 1


def test_a_file_removed_from_the_store_is_reported_and_sent_again(store, api, make, tmp_path):
    path = make(1000)
    file = upload_file(api, path)
    store.remove(*store.keys(file["digest"]))
    with pytest.raises(errors.NotFound, match="removed from the store"):
        fetched(api, file, tmp_path)
    assert fetched(api, upload_file(api, path), tmp_path) == path.read_bytes()


def test_large_files_go_straight_to_s3(s3_stack, s3_lab, watched, make, tmp_path):
    api = watched(s3_stack.api)
    fetched(api, upload_file(api, make(LARGE)), tmp_path)
    pieces = [url for url in api.transport.urls("PUT") + api.transport.urls("GET") if "/location" not in url]
    assert pieces
    assert all(url.startswith(s3_lab.endpoint) for url in pieces)


def test_two_teams_with_one_output_uri_keep_apart(s3_stack, s3_lab, make, tmp_path):
    path = make(1000)
    for team in ("red", "blue"):
        api = s3_stack.api_for(team)
        check_output_uri(api, "s3://shared/my models/")
        file = upload_file(api, path, "s3://shared/my models/")
        assert fetched(api, file, tmp_path) == path.read_bytes()
    tail = f"sha256/{file['digest'][:2]}/{file['digest']}"
    assert Bucket(s3_stack, s3_lab, "shared").keys() == [
        f"my models/v1/{team}/{tail}" for team in ("blue", "red")
    ]


def test_a_tasks_output_uri_takes_its_models_and_artifacts(s3_stack, s3_lab, make):
    path = make(1000)
    script = f"""
from crossdock import OutputModel, Task
task = Task.init(project_name="Chat", task_name="placed")
task.output_uri = "s3://crossdock/teams/default/run"
OutputModel(task=task).update_weights({str(path)!r}, auto_delete_file=False)
task.upload_artifact("scores", [0.5])
assert task.artifacts["scores"].get() == [0.5]
assert [(model.name, model.project) for model in task.get_models()["output"]] == [("placed", "Chat")]
"""
    (path.parent / "train.py").write_text(script)
    s3_stack.python("train.py", cwd=path.parent)
    placed = [key for key in Bucket(s3_stack, s3_lab).keys("sha256") if key.startswith("teams/default/run/")]
    assert len(placed) == 2
    assert any(key.endswith(describe(path)["digest"]) for key in placed)


@pytest.mark.parametrize(
    ("uri", "complaint"),
    [
        ("s3://absent/x", r"NoSuchBucket.*make the bucket"),
        ("s3://read-only", r"AccessDenied.*ask the operator"),
        ("s3://crossdock/teams/blue", r"may write.*s3://crossdock/teams/red"),
        ("s3://crossdock/teams/red/../blue", r"\.\. as a name"),
        ("s3://key:hunter2@shared/x", "no host, port or key"),
        ("/my/folder", "Give s3://bucket/path"),
    ],
)
def test_an_output_uri_that_cannot_be_written_is_refused_with_cause_and_remedy(
    s3_stack, make, uri, complaint
):
    api = s3_stack.api_for("red")
    with pytest.raises(errors.Invalid, match=complaint) as refusal:
        check_output_uri(api, uri)
    assert "hunter2" not in str(refusal.value)
    with pytest.raises(errors.Invalid, match=complaint):
        s3_stack.submit("print()", api=api, output_uri=uri)
    with pytest.raises(errors.Invalid, match=complaint):
        upload_file(api, make(10), uri)


def test_without_s3_an_output_uri_says_what_to_set(stack):
    check_output_uri(stack.api, None)
    with pytest.raises(errors.Invalid, match="CROSSDOCK_S3_ENDPOINT"):
        check_output_uri(stack.api, "s3://bucket/path")


def test_sizes_past_the_limits_are_refused(stack):
    with pytest.raises(errors.Invalid, match="1024 GiB"):
        stack.api.post("/files/uploads", {"digest": "0" * 64, "size": 2**40 + 1})
    with pytest.raises(errors.Invalid, match="in parts"):
        stack.api.request("PUT", "/files/{digest}", digest="0" * 64, data=bytes(PIECE + 1))
    with pytest.raises(errors.Invalid, match="larger than 8 MiB"):
        stack.api.post("/models", {"name": "x" * PIECE})


@pytest.mark.slow
def test_a_store_that_never_answers_a_node_is_passed_by_and_abandoned_uploads_go(
    start_stack, s3_lab, watched, make, tmp_path
):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        public = f"http://127.0.0.1:{silent.getsockname()[1]}"
        s3_lab.make_bucket("firewalled")
        env = {"CROSSDOCK_STORE": "s3://firewalled", "CROSSDOCK_S3_PUBLIC_ENDPOINT": public}
        api = watched(start_stack(env=s3_lab.env | env | {"CROSSDOCK_UPLOAD_EXPIRY": "4"}).api)
        api.post("/files/uploads", describe(make(1000)))
        tried, path = [], make(LARGE)
        api.transport.fault = lambda method, url, _: url.startswith(public) and tried.append(method)

        assert fetched(api, upload_file(api, path), tmp_path) == path.read_bytes()
        assert tried == ["HEAD", "HEAD"]

    def bucket():
        return s3_lab.garage.call("GetBucketInfo", {"globalAlias": "firewalled"})

    wait_until(lambda: bucket()["unfinishedUploads"] == 0)
    assert bucket()["objects"] == 1


@pytest.mark.slow
def test_an_upload_continues_after_every_service_restarts(start_stack, watched, make, tmp_path):
    def restart(method, url, options):
        if part_number(method, url) == 3 and not restarted:
            restarted.append(True)
            stack.stop()
            stack.start()

    stack, restarted, path = start_stack(), [], make(LARGE)
    api = watched(stack.api)
    api.transport.fault = restart
    assert fetched(api, upload_file(api, path), tmp_path) == path.read_bytes()
    assert restarted
