"""Volumes in the set-up file, in a task, and in admission."""

import re

import pytest
from pydantic import ValidationError

from crossdock.errors import Invalid as Refused
from crossdock_chassis.problems import Invalid
from crossdock_proto.tasks import TaskSpec
from crossdock_scheduler.setup_file import review
from tests.harness.waiting import wait_until

FILE = """\
clusters:
  hpc: {kind: slurm, workdir: /scratch/crossdock}
  k8s: {kind: kubernetes, namespace: ml, network_policies: false}
queues:
  train: {targets: [{cluster: hpc}]}
teams:
  research:
    queues: [train]
    volumes:
      raw-data:
        read_only: true
        clusters:
          hpc: {path: /lustre/data}
          k8s: {claim: data, sub_path: raw}
"""


@pytest.mark.parametrize(
    ("right", "wrong", "message"),
    [
        (
            "hpc: {path",
            "hcp: {path",
            'line 13: teams.research.volumes.raw-data.clusters.hcp: cluster "hcp" does not',
        ),
        ("path: /lustre/data", "claim: data", '"hpc" is a slurm cluster, so give a `path`, not a `claim`'),
        ("claim: data, sub_path: raw", "path: /data", '"k8s" is a kubernetes cluster, so give a `claim`'),
        ("/lustre/data", "lustre/data", "give the folder's full path"),
        ("/lustre/data", "'/lustre/a:b'", "cannot hold : or ,"),
        ("/lustre/data", "/lustre/data, sub_path: x", "`sub_path` is for a claim"),
        ("sub_path: raw", "sub_path: ../other", "no .. in it"),
        ("claim: data", "claim: Data_1", "a claim's name is"),
        ("{path: /lustre/data}", "/lustre/data", "write a volume like"),
        ("raw-data:", "Raw Data:", "a volume's name is"),
        ("read_only", "readonly", 'did you mean "read_only"?'),
        ("        clusters:\n  ", "", "its paths and claims go under `clusters`"),
        (
            "    volumes:\n",
            "    volumes:\n      raw_data: {clusters: {hpc: {path: /a}}}\n",
            "the same variable",
        ),
    ],
)
def test_a_mistake_in_a_volume_is_named(right, wrong, message):
    text = FILE.replace(right, wrong)
    with pytest.raises(Invalid, match=re.escape(message)):
        review(text if wrong else text.replace("          k8s", "        k8s"), None)


def test_a_volume_that_is_out_of_reach_or_not_kept_read_only_is_a_warning():
    assert review(FILE, None)[1] == []
    [unreached] = review(FILE.replace("          hpc: {path: /lustre/data}\n", ""), None)[1]
    assert "none of the team's queues reaches" in unreached
    [writable] = review(FILE.replace("kind: slurm", "kind: slurm, mount_namespaces: false"), None)[1]
    assert "only a container or the folder's permissions keep it read-only" in writable


DATA = {"volumes": [{"name": "data"}]}


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"volumes": [{"name": "a"}, {"name": "a", "path": "b"}]}, "named twice"),
        ({"volumes": [{"name": "a"}, {"name": "b", "path": "./a//b"}]}, "one in the other"),
        ({"volumes": [{"name": "a", "path": "//usr/lib/"}]}, "would hide what the task needs"),
        ({"volumes": [{"name": "a", "path": "../a"}]}, "no .. in it"),
        ({"volumes": [{"name": "a", "path": "./"}]}, "a folder of its own"),
        (DATA | {"checkpoint_dir": "data/saves"}, 'would both lie at "data/saves"'),
        (DATA | {"datasets": [{"name": "data"}]}, 'and the dataset "data" would both lie'),
        (DATA | {"input_models": [{"model_id": "ab", "path": "data/base"}]}, "would both lie"),
        ({"volumes": [{"name": "a", "path": "out/a"}], "output_model": "out"}, "would lie in `output_model`"),
        (DATA | {"cwd": "code/project"}, "starts with none of the task's volumes"),
        ({"cwd": "/code", "checkpoint_dir": "out"}, "nothing in `cwd` is ever replaced"),
        ({"cwd": "/code", "code": {"repository": "git@example.org:a"}}, "no snapshot or repository"),
    ],
)
def test_a_task_whose_data_would_collide_is_refused(fields, message):
    with pytest.raises(ValidationError, match=re.escape(message)):
        TaskSpec(name="task", **fields)


@pytest.mark.slow
def test_a_task_goes_only_where_its_volumes_are_and_waits_while_they_are_gone(stage):
    first, second, api, stranger = stage.set({"a": {"gpu": 1}, "b": {"gpu": 1}}, {"red": {}, "blue": {}})
    team = stage.setup["teams"][f"red{stage.suffix}"]
    team["volumes"] = {"data": {"clusters": {second.cluster: {"path": "/lustre/data"}}}}
    stage.stack.apply(stage.setup)

    holder, waiter = (stage.submit(api, volumes=[{"name": "data", "path": "/data"}]) for _ in range(2))

    held = second.assignment(holder)
    assert [(each["path"], each["at"]) for each in held["volumes"]] == [("/lustre/data", "/data")]
    why = api.get("/tasks/{task_id}/why", task_id=waiter)
    assert sorted(why["obstacles"]) == ["capacity", "volume"]
    assert f'cluster "{first.cluster}" has no volume "data"' in why["reason"]
    [listed] = api.pages("/volumes")
    assert (listed["queues"], list(stranger.pages("/volumes"))) == ([second.cluster, "any"], [])
    with pytest.raises(Refused, match='has no volume "data"'):
        stage.submit(stranger, **DATA)
    with pytest.raises(Refused, match='did you mean "data"'):
        stage.submit(api, volumes=[{"name": "dta"}])
    with pytest.raises(Refused, match="has no place for a task with these volumes"):
        stage.submit(api, queue=first.cluster, **DATA)

    stage.setup["clusters"][second.cluster]["mount_namespaces"] = False
    assert any(
        "1 task waiting that cannot start now" in each for each in stage.stack.apply(stage.setup)["warnings"]
    )
    wait_until(
        lambda: "only at /lustre/data or at a relative path" in stage.stack.task(waiter, api)["reason"]
    )

    team["volumes"]["data"]["clusters"][first.cluster] = {"path": "/mnt/data"}
    stage.stack.apply(stage.setup)
    assert first.assignment(waiter)["volumes"][0]["path"] == "/mnt/data"
