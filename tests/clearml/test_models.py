"""Models, through the real client."""

import pytest

from crossdock._api import new_id
from tests.clearml.people import Person
from tests.harness.packages import write_files
from tests.harness.serving import SMALL_ENGINE, acting_on, ask, openai_client, small_endpoint, small_model
from tests.harness.waiting import wait_until

READ_BACK = """
    import sys
    from pathlib import Path
    from clearml import InputModel
    model = InputModel(sys.argv[1])
    copy = Path(model.get_local_copy(raise_on_error=True))
    files = [path for path in copy.rglob("*") if path.is_file()]
    say({str(path.relative_to(copy)): path.read_text() for path in files} or {copy.suffix: copy.read_text()})
"""


def test_a_package_is_a_folder_of_ours_that_is_served_and_comes_back_whole(stack, tmp_path):
    owner = Person(stack, tmp_path / "owner", team="default")
    files = {"engine.py": SMALL_ENGINE.read_text(), "answer.txt": "Brindlemark", "deep/er é.txt": "", "b": ""}
    write_files(owner.folder / "weights", files)
    made = owner.ask("""
        from clearml import OutputModel, Task
        task = Task.init("Models 100%", "a: package?", output_uri=True)
        model = OutputModel(task=task, name="chat", framework="PyTorch", tags=["new"], label_enumeration={"a": 1})
        model.update_weights_package(weights_path="weights", auto_delete_file=False)
        say({"model": model.id, "task": task.id})
    """)
    model = owner.api.get("/models/{model_id}", model_id=made["model"])
    assert sorted(file["path"] for file in model["files"]) == sorted(files)
    stated = {"name": "chat", "project": "Models 100%", "task_id": made["task"], "framework": "PyTorch"}
    assert model.items() >= (stated | {"tags": ["new"], "labels": {"a": 1}, "version": 1}).items()
    [link] = wait_until(lambda: stack.task(made["task"])["models"]["output"])
    assert link["id"] == made["model"]
    with acting_on(stack), small_endpoint(made["model"], queue="local") as endpoint:
        assert Person(stack, tmp_path / "other", team="default").ask(READ_BACK, made["model"]) == files
        endpoint.wait()
        assert ask(openai_client(endpoint, stack.token)).choices[0].message.content == "Brindlemark"


@pytest.mark.slow
def test_a_model_of_our_own_sdk_is_unpacked_for_the_client_and_hidden_from_other_teams(stack, bob, tmp_path):
    with acting_on(stack):
        model_id = small_model("Ours")
    assert Person(stack, tmp_path / "own", team="default").ask(READ_BACK, model_id)["answer.txt"] == "Ours"
    assert "your team has no model with the id" in bob.run(READ_BACK, model_id, check=False)


@pytest.mark.slow
@pytest.mark.parametrize("in_background", [True, False])
def test_new_weights_make_a_new_version_and_the_client_sees_one_model(ada, in_background):
    name = new_id()
    seen = ada.ask(
        """
        import sys
        from pathlib import Path
        from clearml import Model, OutputModel, Task
        task = Task.init("Models", "epochs 50%", output_uri=True)
        model, ids = OutputModel(task=task, name=sys.argv[1]), []
        for content in ("one", "two", "two", "one"):
            Path("last.pt").write_text(content)
            model.update_weights("last.pt", async_enable=sys.argv[2] == "True")
            OutputModel.wait_for_uploads()
            ids.append(model.id)
            assert Path(Model(ids[0]).get_local_copy(force_download=True)).read_text() == content
        task.reload()
        listed = [each.id for each in Model.query_models(model_name=sys.argv[1])]
        made = task.models["output"]
        say({"ids": ids, "listed": listed, "linked": {key: made[key].id for key in made.keys()}})
        """,
        name,
        in_background,
    )
    versions = [each["id"] for each in ada.api.pages("/models", {"name": name})][::-1]
    assert seen["ids"] == [versions[0], versions[1], versions[1], versions[2]]
    assert (seen["listed"], seen["linked"]) == ([versions[2]], {"last": versions[2]})


@pytest.mark.slow
def test_a_model_is_described_found_published_archived_and_removed(ada):
    project = new_id()
    seen = ada.ask(
        """
        import sys
        from pathlib import Path
        from clearml import InputModel, Model, OutputModel, Task
        project = sys.argv[1]
        task = Task.init(project, "details", output_uri=True)
        for name in ("good", "bad", "gone"):
            Path(f"{name}.bin").write_text(name)
            model = OutputModel(task=task, name=name, config_text="layers: 2")
            model.set_metadata("early", 1, "int")
            model.update_weights(f"{name}.bin", async_enable=False)
            model.set_metadata("is", name)
        def names(**filters):
            return [each.name for each in Model.query_models(project_name=project, **filters)]
        good = InputModel(project=project, name="good")
        good.tags = ["best"]
        good.publish()
        InputModel(project=project, name="bad").archive()
        assert not Model.remove(good.id), "a published model needs force"
        assert Model.remove(model.id, raise_on_errors=True)
        say([
            names(), names(include_archived=True), names(include_archived=True, max_results=1),
            names(tags=["best"], only_published=True), names(tags=["-best"]),
            names(include_archived=True, metadata={"is": "bad"}),
            good.config_text, good.get_all_metadata_casted(), InputModel.load_model(good.url).name,
        ])
        """,
        project,
    )
    assert seen[:6] == [["good"], ["bad", "good"], ["bad"], ["good"], [], ["bad"]]
    assert seen[6:] == ["layers: 2", {"early": 1, "is": "good"}, "good"]
    ours = {each["name"]: each for each in ada.api.pages("/models", {"project": project})}
    assert (ours["good"]["tags"], ours["good"]["published"]) == (["best"], True)
    assert (ours.keys(), ours["bad"]["system_tags"]) == ({"good", "bad"}, ["archived"])


@pytest.mark.slow
def test_an_input_is_the_parent_and_a_model_that_is_not_uploaded_is_only_the_clients(ada, bob):
    seen = ada.ask("""
        from pathlib import Path
        from clearml import InputModel, OutputModel, Task
        first = Task.create("Models", "base")
        first.output_uri = True
        Path("base.bin").write_text("base")
        base = OutputModel(task=first, name="base")
        base.update_weights("base.bin", async_enable=False)

        task = Task.init("Models", "tuned")
        task.connect(InputModel(base.id), name="start")
        far = InputModel.import_model(f"s3://bucket/{task.id}.pt", name="far")
        task.connect(far, name="teacher")
        Path("local.bin").write_text("local")
        local = OutputModel(task=task, name="local")
        local.update_weights("local.bin", auto_delete_file=False)
        task.output_uri = True
        tuned = OutputModel(task=task, name="tuned")
        tuned.update_weights("local.bin", target_filename="tuned.bin", async_enable=False)
        task.reload()
        say({
            "task": task.id, "base": base.id, "tuned": tuned.id, "local": local.id,
            "again": InputModel.import_model(far.url).id == far.id,
            "copy": Path(InputModel(local.id).get_local_copy()).read_text(),
            "names": {kind: {key: some[key].name for key in some.keys()} for kind, some in task.models.items()},
        })
    """)
    assert seen["names"] == {
        "input": {"start": "base", "teacher": "far"},
        "output": {"local": "local", "tuned": "tuned"},
    }
    assert (seen["again"], seen["copy"]) == (True, "local")
    assert ada.api.get("/models/{model_id}", model_id=seen["tuned"])["parent"] == seen["base"]
    wait_until(lambda: ada.stack.task(seen["task"], ada.api)["models"]["output"])
    assert ada.stack.task(seen["task"], ada.api)["models"] == {
        "input": [{"name": "start", "id": seen["base"]}],
        "output": [{"name": "tuned", "id": seen["tuned"]}],
    }
    assert "your team has no model with the id" in bob.run(READ_BACK, seen["local"], check=False)
