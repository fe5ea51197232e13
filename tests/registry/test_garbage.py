"""What garbage collection removes, and what it must not."""

import asyncio
import json
import os
from concurrent.futures import ThreadPoolExecutor

import asyncpg
import pytest

from crossdock import errors
from crossdock._api import new_id
from crossdock._datasets.contents import Contents
from crossdock._files.transfer import upload_files
from tests.harness.waiting import wait_until


class Team:
    def __init__(self, stack, folder, name):
        self.name = name
        self.api = stack.api_for(self.name, "gil", "admin")
        self._stack, self._folder = stack, folder

    def write(self, size=10):
        (path := self._folder / new_id()).write_bytes(os.urandom(size))
        return path

    def store(self, path=None):
        return upload_files(self.api, [path or self.write()])[0]

    def dataset(self, *files):
        manifest = [{"path": str(number), **file} for number, file in enumerate(files)]
        return self.api.post("/datasets", {"name": new_id(), "files": manifest})["id"]

    def task(self, **fields):
        return self.api.post("/tasks", {"name": "draft", **fields})["id"]

    def on_disk(self, file):
        return next(self._stack.home.glob(f"data/**/v1/{self.name}/sha256/*/{file['digest']}*"), None)

    def collect(self, **query):
        """On a busy machine one request may not get through what other tests have left."""
        report = self.api.delete("/garbage", query=query)
        while report["more"]:
            rest = self.api.delete("/garbage", query=query)
            report = rest | {total: report[total] + rest[total] for total in ("files", "size")}
        return report

    def sql(self, query, *values):
        async def fetch():
            connection = await asyncpg.connect(self._stack.database_url)
            try:
                return await connection.fetch(query, self.name, *values)
            finally:
                await connection.close()

        return asyncio.run(fetch())

    def age_files(self):
        self.sql("UPDATE model_registry.files SET wanted_at = wanted_at - interval '2 days' WHERE team = $1")

    def age_deletions(self):
        self.sql("UPDATE scheduler.tasks SET deleted_at = deleted_at - interval '2 days' WHERE team = $1")


@pytest.fixture
def team(stack, tmp_path):
    """With none of the garbage that earlier tests left."""
    red = Team(stack, tmp_path, "red")
    red.collect(grace="0")
    return red


def test_only_what_nothing_refers_to_goes_and_the_dry_run_says_so_first(stack, team, tmp_path):
    kept = shared, modelled, snapshot, artifact, given = [team.store() for _ in range(5)]
    orphan, dropped = team.store(team.write(300)), team.store(team.write(700))
    team.dataset(shared)
    team.api.delete("/datasets/{dataset}", dataset=team.dataset(shared, dropped))
    team.api.post("/models", {"name": "m", "files": [{"path": "w", **modelled}]})
    task_id = team.task(code={"snapshot": snapshot}, inputs={"in": {"file": given}})
    team.api.patch("/tasks/{task_id}", {"patch": {"artifacts": {"a": {"file": artifact}}}}, task_id=task_id)
    run, _, its_api = stack.local_run(team.api)
    (saved,) = upload_files(its_api, [team.write()], for_checkpoint=True)
    its_api.post(
        "/tasks/{task_id}/checkpoints", {"step": 1, "files": [{"path": "c", **saved}]}, task_id=run["id"]
    )
    (saving,) = upload_files(its_api, [team.write()], for_checkpoint=True)
    other = Team(stack, tmp_path, "blue")
    theirs = other.store()
    other.age_files()
    team.age_files()
    recent = team.store(team.write(50))

    rows = "SELECT * FROM model_registry.files WHERE team = $1 ORDER BY digest"
    before, env = team.sql(rows), {"CROSSDOCK_TOKEN": team.api.credentials.token}
    assert stack.cli("gc", "--dry-run", env=env).stdout.splitlines() == [
        "Would remove 2 files (1000 B).",
        "Unused, but within the grace of 24h00m: 1 file (50 B).",
    ]
    foretold = team.api.get("/garbage")
    assert team.sql(rows) == before
    assert all(map(team.on_disk, (orphan, dropped)))

    assert json.loads(stack.cli("gc", "--json", env=env).stdout) == foretold
    assert not any(map(team.on_disk, (orphan, dropped)))
    assert all(map(team.on_disk, (*kept, saved, saving, recent)))
    assert other.on_disk(theirs)
    assert team.collect()["files"] == 0
    assert team.api.delete("/garbage", query={"grace": "0"})["size"] == 50
    team.api.post("/tasks/{task_id}/abort", task_id=run["id"])


def test_only_an_admin_collects(stack, team):
    member = stack.api_for(team.name, "mel")
    assert member.get("/garbage")["files"] == 0
    with pytest.raises(errors.Forbidden, match="needs the role admin"):
        member.delete("/garbage")
    with pytest.raises(errors.Invalid, match="not a duration"):
        team.api.delete("/garbage", query={"grace": "-1h"})


def test_a_deleted_tasks_files_go_after_the_grace_unless_a_clone_has_them(team):
    snapshot, artifact = team.store(), team.store()
    task_id = team.task(code={"snapshot": snapshot})
    team.api.patch("/tasks/{task_id}", {"patch": {"artifacts": {"a": {"file": artifact}}}}, task_id=task_id)
    team.api.post("/tasks/{task_id}/clone", task_id=task_id)
    team.api.delete("/tasks/{task_id}", task_id=task_id)
    team.age_files()
    assert team.collect()["files"] == 0

    team.age_deletions()
    assert team.collect()["files"] == 1
    assert team.on_disk(snapshot)
    assert not team.on_disk(artifact)


def test_a_deleted_models_files_go_and_with_them_the_code_of_its_deleted_task(team):
    snapshot, shared, own = team.store(), team.store(), team.store()
    task_id = team.task(code={"snapshot": snapshot})
    files = [{"path": "shared", **shared}, {"path": "own", **own}]
    model = team.api.post("/models", {"name": "made", "task_id": task_id, "files": files})
    team.api.post("/models", {"name": "other", "files": files[:1]})
    team.api.delete("/tasks/{task_id}", task_id=task_id)
    team.age_files(), team.age_deletions()
    assert team.collect()["files"] == 0

    team.api.delete("/models/{model_id}", model_id=model["id"])
    assert team.collect()["files"] == 2
    assert [bool(team.on_disk(file)) for file in (snapshot, shared, own)] == [False, True, False]


def test_a_pipeline_keeps_the_code_that_it_has_yet_to_run(team):
    based, patched, unused = team.store(), team.store(), team.store()
    waiting, base = team.task(command=["sleep", "600"]), team.task(command=["true"], code={"snapshot": based})
    steps = [
        {"name": "wait", "base_task_id": waiting},
        {"name": "based", "base_task_id": base, "parents": ["wait"]},
        {
            "name": "patched",
            "base_task_id": base,
            "parents": ["wait"],
            "patch": {"code": {"snapshot": patched}},
        },
    ]
    pipeline = team.api.post("/pipelines", {"name": "keeps", "queue": "local", "steps": steps})
    try:
        team.api.delete("/tasks/{task_id}", task_id=base)
        team.age_files(), team.age_deletions()
        team.collect()
        assert [bool(team.on_disk(file)) for file in (based, patched, unused)] == [True, True, False]
    finally:
        team.api.post("/pipelines/{pipeline_id}/abort", pipeline_id=pipeline["id"])
    wait_until(lambda: team.collect()["files"])
    assert not team.on_disk(based)
    assert team.on_disk(patched)  # A rerun would need it.


def test_an_old_file_stays_for_a_client_that_was_told_that_the_store_has_it(team):
    file = team.store()
    team.age_files()
    assert team.api.get("/garbage")["files"] == 1
    assert team.api.post("/files/lookups", {"files": [file]}) == {"digests": []}
    assert team.collect()["files"] == 0
    team.dataset(file)


def test_a_push_that_outlasts_the_grace_sends_its_files_again(team):
    contents = Contents()
    contents.store(team.api, {"a": team.write()}, None)
    team.age_files()
    assert team.collect()["files"] == 1
    assert contents.register(team.api, {"name": "slow"}, None)["version"] == 1
    assert team.on_disk(contents.files["a"])


def test_pushes_that_race_with_collections_end_up_whole(team):
    paths = [team.write() for _ in range(40)]
    files = upload_files(team.api, paths)
    team.age_files()

    def push(number):
        """Half are told whether the store has the file, and half count on it unasked."""
        if number % 2:
            return team.dataset(team.store(paths[number]))
        try:
            return team.dataset(files[number])
        except errors.Conflict:
            return None

    with ThreadPoolExecutor(8) as pool:
        pushes = []
        for number in range(len(paths)):
            if number % 10 == 4:
                pushes.append((None, pool.submit(team.collect)))
            pushes.append((number, pool.submit(push, number)))
    made = [number for number, result in pushes if result.result() and number is not None]
    assert set(made) >= set(range(1, len(paths), 2))
    for number in made:
        assert team.on_disk(files[number]).read_bytes() == paths[number].read_bytes()


def test_a_removal_that_is_cut_short_leaves_nothing_to_count_on_and_is_finished_later(team):
    path = team.write()
    wanted, unwanted = team.store(path), team.store()
    team.age_files()
    places = [team.on_disk(file) for file in (wanted, unwanted)]
    for place in places:  # The bytes are gone, and the removal fails before it reaches the rows.
        place.unlink()
        place.mkdir()
    report = team.collect()
    assert (report["files"], len(report["problems"])) == (0, 1)
    for place in places:
        place.rmdir()

    with pytest.raises(errors.Conflict, match="does not hold"):
        team.dataset(wanted)
    team.dataset(team.store(path))
    assert team.collect()["files"] == 1
    assert team.on_disk(wanted).read_bytes() == path.read_bytes()
