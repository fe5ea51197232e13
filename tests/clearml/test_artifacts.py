"""Artifacts and datasets, through the real client."""

from pathlib import Path

import pytest

from crossdock._api import new_id
from crossdock._artifacts import Artifact, upload_artifact
from tests.clearml.file_host import download, upload
from tests.clearml.people import Person
from tests.harness.packages import write_files


def test_artifacts_pass_both_ways_between_the_client_and_our_sdk(ada, stack, tmp_path, monkeypatch):
    write_files(ada.folder / "folder", {"a/b.txt": "inside"})
    task_id = ada.ask("""
        import fractions
        import numpy
        from clearml import Task
        task = Task.init("Artifacts", "kinds 5%")
        task.upload_artifact("scores", {"old": 0}, metadata={"stale": "x"}, wait_on_upload=True)
        task.upload_artifact("scores", {"f1": 0.5}, metadata={"split": "dev"})
        task.upload_artifact('a/b "c"?', "some text")
        task.upload_artifact("folder", "folder")
        task.upload_artifact("array", numpy.arange(3))
        task.upload_artifact("pickled", fractions.Fraction(1, 3))
        task.upload_artifact("far", "s3://bucket/key")
        task.upload_artifact("dropped", "text", wait_on_upload=True)
        assert task.delete_artifacts(["dropped"])
        task.set_comment("an edit repeats them all")
        task.set_model_label_enumeration({"a": 1})
        say(task.id)
    """)
    monkeypatch.setenv("CROSSDOCK_CACHE", str(tmp_path / "cache"))
    ours = {
        name: Artifact(ada.api, name, each)
        for name, each in stack.task(task_id, ada.api)["artifacts"].items()
    }
    assert (ours["scores"].metadata, ours["far"].url) == ({"split": "dev"}, "s3://bucket/key")
    assert Path(ours["folder"].get_local_copy(), "a/b.txt").read_text() == "inside"
    assert ours["array"].get().tolist() == [0, 1, 2]
    upload_artifact(ada.api, task_id, "ours", {"made": "here"})

    colleague = Person(stack, tmp_path / "carol", user="carol")
    other_name = {name: value.replace("127.0.0.1", "localhost") for name, value in colleague.env.items()}
    seen = colleague.ask(
        """
        import sys
        from clearml import Task
        artifacts = Task.get_task(sys.argv[1]).artifacts
        found = {name: each.get() for name, each in artifacts.items() if name != "far"}
        say(found | {"folder": (found["folder"] / "a/b.txt").read_text(), "url": artifacts["ours"].url})
        """,
        task_id,
        env=other_name,
    )
    assert seen.pop("url").startswith("http://localhost:")
    assert seen == {
        "scores": {"f1": 0.5},
        'a/b "c"?': "some text",
        "folder": "inside",
        "array": "[0 1 2]",
        "pickled": "1/3",
        "ours": {"made": "here"},
    }


@pytest.mark.slow
def test_a_dataset_has_versions_and_its_files_outlast_garbage_collection(stack, tmp_path):
    team = Person(stack, tmp_path / "admin", team="blue", user="boss", role="admin")
    name = new_id()
    write_files(team.folder, {"one/a.csv": "x,y\n1,2\n", "one/old.txt": "old", "two/b.txt": "new"})
    printed = team.run(
        """
        import sys
        from clearml import Dataset
        first = Dataset.create(sys.argv[1], "Data", dataset_tags=["raw"])
        first.add_files("one")
        first.finalize(auto_upload=True)
        second = Dataset.create(sys.argv[1], "Data", parent_datasets=[first.id])
        second.add_files("two")
        second.remove_files("old.txt")
        second.upload()
        second.finalize()
        """,
        name,
    )
    assert "ERROR" not in printed, printed
    upload(team, name, name.encode())
    team.api.delete("/garbage", query={"grace": 0})
    assert download(team, name).status == 404, "nothing but its path named this one"

    seen = Person(stack, tmp_path / "reader", team="blue").ask(
        """
        import sys
        from pathlib import Path
        from clearml import Dataset
        def files(**which):
            dataset = Dataset.get(dataset_project="Data", dataset_name=sys.argv[1], **which)
            return [dataset.version, {path.name: path.read_text() for path in Path(dataset.get_local_copy()).iterdir()}]
        listed = Dataset.list_datasets(dataset_project="Data", partial_name=sys.argv[1])
        say([files(), files(dataset_tags=["raw"]), len(listed)])
        """,
        name,
    )
    assert seen == [
        ["1.0.1", {"a.csv": "x,y\n1,2\n", "b.txt": "new"}],
        ["1.0.0", {"a.csv": "x,y\n1,2\n", "old.txt": "old"}],
        2,
    ]
