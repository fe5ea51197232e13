"""Models and artifacts through a real stack."""

import json
import zipfile
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from pathlib import Path

import pytest

from crossdock import errors
from crossdock._artifacts import Artifact, upload_artifact
from crossdock._files.transfer import upload_file
from crossdock._models import InputModel, OutputModel, task_models
from crossdock_proto.base import new_id
from tests.harness.waiting import wait_until

pytestmark = pytest.mark.usefixtures("user")

TREE = {"config.json": b"{}", "empty": b"", "sub dir/é $(x)%25.bin": b"\0weights\r\n"}


def tree_of(folder):
    files = (path for path in Path(folder).rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


@pytest.fixture
def folder(tmp_path):
    for name, content in TREE.items():
        (tmp_path / "model" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "model" / name).write_bytes(content)
    return tmp_path / "model"


@pytest.fixture
def register(folder):
    def register(api, **fields):
        files = [{"path": "config.json", **upload_file(api, folder / "config.json")}]
        return api.post("/models", {"name": new_id(), "files": files, **fields})

    return register


def test_a_package_is_visible_only_once_stored_and_comes_back_whole(folder):
    model = OutputModel(name=new_id(), framework="PyTorch", tags=["a"], label_enumeration={"cat": 0})
    model.set_metadata("seed", 7, "int")
    announced = model.id
    with pytest.raises(errors.NotFound):
        InputModel(announced)

    model.update_weights_package(weights_path=folder, auto_delete_file=False)

    found = InputModel(announced[:10])
    assert (found.id, found.version, found.framework, found.tags) == (announced, 1, "PyTorch", ["a"])
    assert (found.labels, found.get_metadata("seed"), found.task) == ({"cat": 0}, "7", None)
    assert tree_of(found.get_local_copy()) == tree_of(folder) == TREE


def test_one_file_comes_back_as_a_file_and_other_weights_are_the_next_version(tmp_path):
    model, weights, ids = OutputModel(name=new_id()), tmp_path / "model.pt", []
    for content in ("first", "first", "second"):
        weights.write_text(content)
        model.update_weights(weights_filename=str(weights))
        assert not weights.exists()
        ids.append(model.id)
    assert ids[0] == ids[1] != ids[2]
    assert Path(InputModel(ids[0]).get_local_copy()).read_text() == "first"
    newest = InputModel(name=model.name)
    assert (newest.version, Path(newest.get_local_copy()).read_text()) == (2, "second")


def test_files_are_deleted_only_once_registered_and_never_behind_a_link(folder, tmp_path):
    (tmp_path / "base").mkdir()
    (tmp_path / "base" / "weights").write_text("base")
    (folder / "base").symlink_to(tmp_path / "base")
    with pytest.raises(errors.Invalid, match="name"):
        OutputModel(name="x" * 300).update_weights_package(weights_path=folder)
    assert tree_of(folder) == TREE

    model = OutputModel(name=new_id())
    model.update_weights_package(weights_path=folder)

    assert tree_of(model.get_local_copy()) == TREE | {"base/weights": b"base"}
    assert (tree_of(folder), tree_of(tmp_path / "base")) == ({}, {"weights": b"base"})


def test_a_folder_that_is_missing_or_empty_is_refused(tmp_path):
    with pytest.raises(errors.Invalid, match="No such file"):
        OutputModel().update_weights_package(weights_path=tmp_path / "absent")
    with pytest.raises(errors.Invalid, match="holds no file"):
        OutputModel().update_weights_package(weights_path=tmp_path)


def test_a_cached_copy_that_was_edited_is_fetched_again(folder):
    model = OutputModel(name=new_id())
    model.update_weights_package(weights_path=folder)
    (Path(model.get_local_copy()) / "config.json").write_text("edited")
    assert tree_of(model.get_local_copy()) == TREE


def test_racing_and_repeated_creates_count_versions_without_gaps(stack, register):
    name, ids = new_id(), [new_id() for _ in range(4)]
    with ThreadPoolExecutor(8) as pool:
        made = list(pool.map(lambda model_id: register(stack.api, id=model_id, name=name), ids * 2))
    assert made[:4] == made[4:]
    assert sorted(model["version"] for model in made[:4]) == [1, 2, 3, 4]
    with pytest.raises(errors.Conflict, match="another model"):
        register(stack.api, id=ids[0])


def test_another_team_sees_and_changes_nothing_and_a_viewer_only_reads(stack, register):
    red, blue, viewer = stack.api_for("red"), stack.api_for("blue"), stack.api_for("red", "vic", "viewer")
    model, task = register(red), red.post("/tasks", {"name": "red's"})
    for refused in (
        lambda: blue.get("/models/{model_id}", model_id=model["id"]),
        lambda: blue.get("/models/{model_id}/lineage", model_id=model["id"]),
        lambda: blue.patch("/models/{model_id}", {"tags": ["mine"]}, model_id=model["id"]),
        lambda: register(blue, parent=model["id"]),
        lambda: register(blue, task_id=task["id"]),
    ):
        with pytest.raises(errors.NotFound):
            refused()
    with pytest.raises(errors.Conflict):
        register(blue, id=model["id"], name=model["name"])
    assert list(blue.pages("/models", {"name": model["name"]})) == []
    assert viewer.get("/models/{model_id}", model_id=model["id"]) == model
    with pytest.raises(errors.Forbidden):
        register(viewer)


def test_lists_filter_and_page(stack, register):
    project = f"it's 100% {new_id()}"
    a, b, c = (
        register(stack.api, project=project, name=name, tags=tags)["id"]
        for name, tags in (("chat-v1", ["good", "small"]), ("chat-v2", ["good"]), ("vision", []))
    )

    def listed(**query):
        return [
            model["id"] for model in stack.api.pages("/models", {"project": project, "limit": 2, **query})
        ]

    def queried(**query):
        return [model.id for model in InputModel.query_models(project_name=project, **query)]

    assert listed() == queried() == [c, b, a]
    assert listed(tag=["good", "small"]) == queried(tags=["__$all", "good", "small"]) == [a]
    assert listed(tag="good", without_tag="small") == queried(tags=["good", "-small"]) == [b]
    assert listed(search="CHAT") == queried(model_name="chat") == queried(model_name=r"v\d$") == [b, a]
    assert listed(name="vision") == queried(max_results=1) == [c]
    InputModel(a).publish()
    assert queried(only_published=True) == [a]


def test_tags_added_at_once_are_all_kept(stack, register):
    model_id = register(stack.api, tags=["old"])["id"]
    with ThreadPoolExecutor(4) as pool:
        list(
            pool.map(
                lambda tag: stack.api.patch("/models/{model_id}", {"add_tags": [tag]}, model_id=model_id),
                "abcd",
            )
        )
    model = InputModel(model_id)
    assert sorted(model.tags) == [*"abcd", "old"]
    model.tags = ["only"]
    assert InputModel(model_id).tags == ["only"]


def test_an_attempts_model_has_its_lineage_and_an_upload_span(stack, register):
    task, _, api = stack.local_run()
    base = register(stack.api)
    model = register(api, parent=base["id"], upload_seconds=2.5)

    assert (model["task_id"], model["attempt"], model["project"]) == (task["id"], 1, task["project"])
    lineage = api.get("/models/{model_id}/lineage", model_id=model["id"])["models"]
    assert [each["id"] for each in lineage] == [model["id"], base["id"]]

    def upload_spans():
        spans = api.get("/tasks/{task_id}/journey", task_id=task["id"])["spans"]
        return [span for span in spans if span["name"] == "upload"]

    [span] = wait_until(upload_spans)
    assert model["traceparent"] == f"00-{span['trace_id']}-{span['span_id']}-01"
    assert (
        datetime.fromisoformat(span["ended_at"]) - datetime.fromisoformat(span["started_at"])
    ).total_seconds() == 2.5


def test_an_attempt_that_has_just_ended_can_commit_no_model(stack, folder):
    task, attempt_id, api = stack.local_run()
    files = [{"path": "config.json", **upload_file(api, folder / "config.json")}]
    api.post("/attempts/{attempt_id}/end", {"outcome": "completed"}, attempt_id=attempt_id)
    with pytest.raises(errors.NotLoggedIn, match="has ended"):
        api.post("/models", {"name": "late", "files": files})
    assert task_models(stack.api, task["id"])["output"] == []


def test_a_task_lists_the_models_that_it_took_and_made(stack, register):
    base = register(stack.api)
    task_id = stack.submit(f"""
from crossdock import InputModel, OutputModel
base = InputModel({base["id"]!r}).get_local_copy()
for name in ("checkpoint", "final"):
    OutputModel(name=name).update_weights_package(weights_path=base, auto_delete_file=False)
""")
    stack.wait(task_id, "completed")
    models = task_models(stack.api, task_id)
    assert [model.id for model in models["input"]] == [base["id"]]
    assert [(model.name, model.task) for model in models["output"]] == [
        ("checkpoint", task_id),
        ("final", task_id),
    ]
    assert models["output"]["final"] is models["output"][-1]


def artifacts_of(api, task_id):
    records = api.get("/tasks/{task_id}", task_id=task_id)["artifacts"]
    return {name: Artifact(api, name, record) for name, record in records.items()}


def test_artifacts_come_back_as_they_were_given(stack, folder):
    task, _, api = stack.local_run()
    data = {"loss": [0.5, None], "ok": True}
    upload_artifact(api, task["id"], "data", "earlier", metadata={"stale": 1})
    given = {"data": data, "text": "a\r\nb", "folder": folder, "file": str(folder / "config.json")}
    for name, thing in given.items():
        assert upload_artifact(api, task["id"], name, thing, metadata={"epoch": 3})
    with pytest.raises(errors.Invalid, match="Save it to a file"):
        upload_artifact(api, task["id"], "object", object())

    artifacts = artifacts_of(stack.api, task["id"])

    assert artifacts.keys() == given.keys()
    assert (artifacts["data"].get(), artifacts["data"].metadata) == (data, {"epoch": "3"})
    assert artifacts["text"].get() == "a\r\nb"
    assert tree_of(artifacts["folder"].get_local_copy()) == TREE
    assert (artifacts["file"].get().name, artifacts["file"].get().read_bytes()) == ("config.json", b"{}")


def test_an_archive_cannot_write_outside_its_folder(stack, tmp_path):
    with zipfile.ZipFile(tmp_path / "odd.zip", "w") as zipped:
        zipped.writestr("../escaped", "x")
    task_id = stack.api.post("/tasks", {"name": "archive"})["id"]
    record = {"type": "archive", "file": upload_file(stack.api, tmp_path / "odd.zip")}
    stack.api.patch("/tasks/{task_id}", {"patch": {"artifacts": {"odd": record}}}, task_id=task_id)
    with pytest.raises(errors.Invalid, match="inside a folder"):
        artifacts_of(stack.api, task_id)["odd"].get_local_copy()
    assert list(tmp_path.rglob("escaped")) == []


def test_the_cli_pushes_tags_lists_shows_and_pulls(stack, folder, tmp_path):
    name = f"[bold]{new_id()}"
    model_id = stack.cli("model", "push", str(folder), "--name", name, "--tag", "new").stdout.strip()
    assert stack.cli("model", "tag", model_id[:8], "good", "--remove", "new").stdout == "good\n"
    assert name in stack.cli("model", "list", "--tag", "good").stdout
    assert "config.json" in stack.cli("model", "show", model_id).stdout
    pulled = json.loads(stack.cli("model", "pull", model_id, str(tmp_path / "pulled"), "--json").stdout)
    assert tree_of(pulled["path"]) == tree_of(folder) == TREE
