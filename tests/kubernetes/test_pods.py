"""What a task finds in its pod, on the real cluster. Pods of one test run side by side."""

import asyncio
import json
import secrets
import shutil

import pytest

from crossdock_k8s_renderer import manifests
from tests.harness.launches import SLEEP, TOKEN, launch
from tests.harness.waiting import eventually

SURVEY = """
import getpass, json, os, socket, sys
env = os.environ
for folder in (env["CROSSDOCK_WORK"], env["CROSSDOCK_CACHE"], os.path.expanduser("~")):
    os.makedirs(folder, exist_ok=True)
    open(os.path.join(folder, "written"), "w").close()
shm = os.statvfs("/dev/shm")
print(json.dumps({
    "uid": os.getuid(), "user": getpass.getuser(), "token": open(env["CROSSDOCK_TOKEN_FILE"]).read(),
    "shm": shm.f_blocks * shm.f_frsize, "account": os.path.exists("/var/run/secrets/kubernetes.io"),
    "own_address": socket.gethostbyname(socket.gethostname()) == env["CROSSDOCK_NODE_ADDRESS"],
    "node": env["CROSSDOCK_NODE"], "gpus": env.get("NVIDIA_VISIBLE_DEVICES"), "text": [env["TEXT"], sys.argv[1]],
}))
"""
READ_AUTHORITY = """
import json, os
print(json.dumps([open(os.environ["CROSSDOCK_CA_FILE"]).read(), os.environ["FROM_TEMPLATE"]]))
"""
COUNT_VISITS = """
import os
os.makedirs(os.environ["CROSSDOCK_CACHE"], exist_ok=True)
with open(os.environ["CROSSDOCK_CACHE"] + "/visits", "a") as visits:
    visits.write("x")
    print(visits.tell())
"""


async def test_default_pods_pass_restricted_under_any_user_id(drive, k8s_lab):
    text = "$(HOME) $$(HOME) $$ $ '\"\n#SBATCH é"

    async def survey(user):
        driver = drive(namespace=k8s_lab.restricted_namespace, cache=None, run_as_user=user, shm_size="128Mi")
        return await driver.output(launch(SURVEY, text, env={"TEXT": text}))

    users = (1000, 1_000_770_000)
    for user, found in zip(users, await asyncio.gather(*map(survey, users)), strict=True):
        assert found == {
            "uid": user,
            "user": "crossdock",
            "token": TOKEN,
            "shm": 128 * 1024**2,
            "account": False,
            "own_address": True,
            "node": "lab",
            "gpus": "void",
            "text": [text, text],
        }


@pytest.mark.slow
async def test_a_node_path_that_does_not_exist_yet_becomes_a_lasting_cache_per_team(drive, tmp_path):
    cache = {"node_path": str(tmp_path / "new")}
    driver, other_user = drive(cache=cache), drive(cache=cache, run_as_user=2000)
    assert await driver.output(launch(COUNT_VISITS)) == 1
    again = [
        driver.output(launch(COUNT_VISITS)),
        driver.output(launch(COUNT_VISITS, team="other")),
        other_user.output(launch(COUNT_VISITS)),
    ]
    assert await asyncio.gather(*again) == [2, 1, 1]


async def test_a_restricted_pod_gets_a_claim_an_authority_and_its_template(drive, k8s_lab, request):
    name, namespace = f"test-{secrets.token_hex(4)}", k8s_lab.restricted_namespace
    folder, size = k8s_lab.cache / name, {"storage": "1Gi"}
    folder.mkdir()
    folder.chmod(0o1777)
    common = {"apiVersion": "v1", "metadata": {"name": name, "namespace": namespace}}
    shared = {"accessModes": ["ReadWriteMany"], "storageClassName": name}
    k8s_lab.apply(
        common
        | {
            "kind": "PersistentVolume",
            "spec": shared | {"capacity": size, "hostPath": {"path": str(folder)}},
        },
        common | {"kind": "PersistentVolumeClaim", "spec": shared | {"resources": {"requests": size}}},
        common | {"kind": "ConfigMap", "data": {"root.pem": "the authority"}},
    )
    request.addfinalizer(lambda: shutil.rmtree(folder))
    request.addfinalizer(
        lambda: k8s_lab.kubectl("delete", "pvc,pv,configmap", name, "-n", namespace, "--wait=false")
    )
    driver = drive(
        namespace=namespace,
        cache={"claim": name},
        ca={"config_map": name, "key": "root.pem"},
        pull_secrets=["registry"],
        tolerations=[{"key": "nvidia.com/gpu", "operator": "Exists"}],
        node_selector={"kubernetes.io/hostname": "lab"},
    )
    pod = {"spec": {"containers": [{"env": [{"name": "FROM_TEMPLATE", "value": "as $(USER)"}]}]}}
    assert await driver.output(launch(COUNT_VISITS + READ_AUTHORITY, target={"pod": pod})) == [
        "the authority",
        "as crossdock",
    ]
    assert (folder / "research/user-1000/visits").read_text() == "x"


async def test_each_team_runs_in_its_own_namespace(drive, k8s_lab, namespace):
    driver = drive(team_namespaces={"vision": namespace})
    launches = [launch("print(1)", team="vision"), launch("print(2)")]
    assert await asyncio.gather(*map(driver.output, launches)) == [1, 2]
    made = [
        (item["metadata"]["labels"]["crossdock/team"], item["metadata"]["namespace"])
        for item in await driver.objects()
    ]
    assert sorted(made) == [("research", k8s_lab.namespace)] * 3 + [("vision", namespace)] * 3


async def test_shares_take_time_sliced_replicas_and_wait_when_there_are_none(drive, k8s_lab):
    driver = drive(gpu={"per_gpu": k8s_lab.gpus})
    halves = [launch(SLEEP, task={"gpu": 0.5}) for _ in range(2)]
    (first, _), _ = await asyncio.gather(*map(driver.sleeping, halves))
    third = launch("import os; print(int('NVIDIA_VISIBLE_DEVICES' in os.environ))", task={"gpu": 0.5})
    mig = launch(task={"gpu": 0.5}, target={"gpu": {"resource": "nvidia.com/mig-3g.40gb", "per_gpu": 2}})
    for waiting, resource in ((third, "nvidia.com/gpu"), (mig, "nvidia.com/mig-3g.40gb")):
        await driver.backend.submit(waiting)
        job = await driver.until(waiting, lambda job: "Unschedulable" in (job.reason or ""))
        assert (job.state, job.doomed) == ("waiting", None)
        assert f"Insufficient {resource}" in job.reason
    await driver.backend.cancel(job)
    await driver.gone(mig)
    await driver.backend.cancel(first)
    assert await driver.output(third) == 0


async def test_a_repeated_submit_makes_one_job_and_remove_leaves_nothing(drive):
    driver, once = drive(), launch("print('ran')")
    assert await driver.backend.observe() == []
    first, second = await asyncio.gather(driver.backend.submit(once), drive().backend.submit(once))
    assert first == second == await driver.backend.submit(once)
    assert (await driver.job(once)).id == first.job
    changes = driver.changes
    job = await driver.until(once, "ended")
    assert driver.changes > changes

    made = {item["kind"]: item for item in await driver.objects()}
    assert len(await driver.objects()) == len(made) == 3
    assert made["Secret"]["metadata"]["ownerReferences"][0]["uid"] == made["Job"]["metadata"]["uid"]
    assert TOKEN not in json.dumps([made["Job"], made["Pod"], first.rendered])
    assert "FailedMount" not in await driver.kubectl(
        "events", "--for", f"pod/{made['Pod']['metadata']['name']}"
    )

    await driver.backend.remove(job.attempt_id, [job])
    await driver.backend.remove(job.attempt_id, [job])
    await driver.gone(once)
    assert await driver.objects() == []


@pytest.mark.parametrize("made_the_job", [False, True])
async def test_the_next_launcher_settles_the_secret_of_one_that_died(drive, made_the_job):
    driver, halfway = drive(), launch(task={"cpu": 1000})
    driver.lab.kubectl(
        "create", "-f", "-", stdin=json.dumps(manifests.secret(driver.site, halfway.assignment))
    )
    if made_the_job:
        driver.lab.apply(manifests.job(driver.site, driver.cluster, halfway))
    await driver.backend.observe()

    async def settled():
        owned = ["ownerReferences" in secret["metadata"] for secret in await driver.objects("secrets")]
        return owned == ([True] if made_the_job else [])

    await eventually(settled)
