"""Tasks whose owners have Unix accounts of their own."""

import pytest

from crossdock._api import new_id
from crossdock._files.transfer import upload_file
from crossdock.errors import Forbidden

pytestmark = pytest.mark.slow


def test_a_team_mate_cannot_choose_what_runs_under_another_persons_account(stage, tmp_path):
    _, ada = stage.set({"a": {"gpu": 1}}, {"red": {}})
    team = f"red{stage.suffix}"
    bob, run_as = stage.stack.api_for(team, "bob"), {"users": {f"{team}/ada": "alovelace"}}
    stage.setup["clusters"]["hpc"] = {"kind": "slurm", "workdir": "/w", "external": True, "run_as": run_as}
    stage.stack.apply(stage.setup)
    hers, his = (api.post("/tasks", {"name": "draft", "command": ["true"]})["id"] for api in (ada, bob))

    def edit(api, task_id, **patch):
        return api.patch("/tasks/{task_id}", {"patch": patch}, task_id=task_id)

    def enqueue(api, task_id):
        return api.post("/tasks/{task_id}/enqueue", {"queue": "any"}, task_id=task_id)

    with pytest.raises(Forbidden, match="only ada may edit"):
        edit(bob, hers, command=["id"])
    with pytest.raises(Forbidden, match="only ada may enqueue"):
        enqueue(bob, hers)
    assert edit(bob, hers, comment="seen")["command"] == ["true"]
    clone = bob.post("/tasks/{task_id}/clone", {"id": new_id()}, task_id=hers)["id"]
    assert enqueue(bob, clone)["user"] == "bob"
    for task_id in (hers, his):
        edit(ada, task_id, command=["id"])
        assert enqueue(ada, task_id)["command"] == ["id"]

    (tmp_path / "weights").write_text("0")
    files = [{"path": "weights", **upload_file(ada, tmp_path / "weights")}]
    first, second = (ada.post("/models", {"name": "chat", "files": files})["id"] for _ in "12")
    stopped = {
        "model_id": first,
        "queue": "any",
        "replica_count": 0,
        "engine": {"command": ["true", "{port}"]},
    }
    her_path, his_path = (f"/endpoints/{api.post('/endpoints', stopped)['id']}" for api in (ada, bob))
    for change in ({"engine": {"command": ["id", "{port}"]}}, {"args": ["--evil"]}, {"image": "other"}):
        with pytest.raises(Forbidden, match="only ada may change"):
            bob.patch(her_path, change)
    assert bob.patch(her_path, {"model_id": second})["model_id"] == second
    for path in (her_path, his_path):
        assert ada.patch(path, {"args": ["--fine"]})["args"] == ["--fine"]
