"""One release on the Kubernetes lab, from its install to its removal. The tests run in this order."""

import json
import subprocess
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest
import urllib3

from crossdock import InputModel, __version__
from crossdock._endpoint import Endpoint
from crossdock.errors import CrossdockError
from deploy.lab.programs import conda
from tests.harness.lanes import PORTS
from tests.harness.serving import COMMAND, SMALL_ENGINE
from tests.harness.waiting import wait_until
from tests.helm import policies
from tests.helm.calling import ANSWER, calling, chat, words_in
from tests.helm.release import COMPONENT, HOSTS, SERVICES, installed

pytestmark = [pytest.mark.slow, pytest.mark.timeout(1800)]

DATA = ("files", "data-postgres-0", "data-nats-0")
TRAINING = f"""
import pathlib
from crossdock import OutputModel, Task

task, folder = Task.init(), pathlib.Path("weights")
folder.mkdir()
(folder / "engine.py").write_text({SMALL_ENGINE.read_text()!r})
(folder / "answer.txt").write_text({ANSWER!r})
model = OutputModel(task=task, name="chat")
model.update_weights_package(weights_path=str(folder))
print("model", model.id)
"""
COUNTING = """
import itertools, os, time

for step in itertools.count():
    print("step", step, flush=True)
    if os.path.exists("/tmp/enough"):
        break
    time.sleep(0.2)
print("steps", step + 1)
"""


@pytest.fixture(scope="module")
def release(k8s_lab, tmp_path_factory):
    with (
        installed(k8s_lab, tmp_path_factory.mktemp("release")) as release,
        pytest.MonkeyPatch.context() as patch,
    ):
        for name in ("CROSSDOCK_URL", "CROSSDOCK_TOKEN", "CROSSDOCK_CA_FILE"):
            patch.setenv(name, release.env[name])
        yield release


@pytest.fixture(scope="module")
def model_id(release):
    task_id = release.submit(TRAINING)
    release.wait(task_id, "completed")
    return next(line.split()[1] for line in release.console(task_id) if line.startswith("model "))


@pytest.fixture(scope="module")
def endpoint(model_id):
    endpoint = Endpoint.create(model_id, name="chat", engine={"command": COMMAND})
    endpoint.wait(timeout=180)
    return endpoint


def test_a_task_s_model_is_served(release, endpoint):
    assert endpoint.url.startswith(release.router_url)
    assert endpoint.chat("Hello") == ANSWER
    release.cli("status")


def test_pods_are_restricted_and_each_has_only_its_own_secret(release):
    for namespace in (release.namespace, release.tasks_namespace):
        [found] = release.get("namespaces", f"--field-selector=metadata.name={namespace}")
        assert found["metadata"]["labels"]["pod-security.kubernetes.io/enforce"] == "restricted"
    assert set(release.pods().values()) == {*SERVICES, "nats", "postgres"}
    for pod in release.get("pods"):
        part, volumes = pod["metadata"]["labels"][COMPONENT], pod["spec"]["volumes"]
        assert [each["secret"]["secretName"] for each in volumes if "secret" in each] == [f"crossdock-{part}"]
        assert ("serviceAccountToken" in json.dumps(volumes)) == (part == "k8s-renderer")
        assert pod["status"]["containerStatuses"][0]["restartCount"] == 0, part
    assert not [each for each in release.get("secrets") if "ca.key" in each["data"]]


def test_another_folder_s_credentials_do_not_replace_the_installation_s(release, tmp_path):
    before = release.get("secrets")
    with pytest.raises(RuntimeError, match="has the credentials of another folder"):
        release.make_secrets(tmp_path / "other")
    release.make_secrets()
    assert release.get("secrets") == before


def test_the_renderer_may_make_jobs_where_tasks_run_and_nothing_else(release):
    def may(account, namespace, *action):
        user = f"--as=system:serviceaccount:{release.namespace}:{account}"
        with suppress(RuntimeError):  # Its exit status is 1 for "no".
            return release.kubectl("auth", "can-i", *action, user, "--namespace", namespace) == "yes\n"
        return False

    tasks, own = release.tasks_namespace, release.namespace
    assert may("k8s-renderer", tasks, "create", "jobs")
    assert may("k8s-renderer", tasks, "get", "pods", "--subresource=log")
    for refused in (
        ("k8s-renderer", tasks, "create", "pods"),
        ("k8s-renderer", tasks, "create", "pods", "--subresource=exec"),
        ("k8s-renderer", tasks, "create", "rolebindings"),
        ("k8s-renderer", own, "list", "secrets"),
        ("k8s-renderer", own, "create", "jobs"),
        ("k8s-renderer", own, "list", "nodes"),
        ("default", tasks, "create", "jobs"),
        ("default", own, "get", "secrets"),
    ):
        assert not may(*refused), refused


def test_the_network_policies_admit_every_connection_that_was_made(release, endpoint):
    endpoint.chat("Hello")
    running = [*release.get("pods"), *release.get("pods", "--namespace", release.tasks_namespace)]
    pods = {pod["status"]["podIP"]: pod for pod in running if pod["status"]["phase"] == "Running"}
    rules = release.get("networkpolicies", "--all-namespaces")

    def part(pod):
        return pod["metadata"]["labels"].get(COMPONENT, "task")

    def admitted(caller, callee, port):
        own = [each for each in rules if each["metadata"]["namespace"] == callee["metadata"]["namespace"]]
        return policies.admits(own, caller, callee, port)

    made = [(pods[a], pods[b], port) for a, b, port in policies.connections() if {a, b} <= pods.keys()]
    pairs = {(part(caller), part(callee)) for caller, callee, _ in made}
    assert pairs >= {
        ("task", "gateway"),
        ("inference-router", "task"),
        ("gateway", "scheduler"),
        ("scheduler", "nats"),
    }
    assert [(part(a), part(b), port) for a, b, port in made if not admitted(a, b, port)] == []
    by_part = {part(pod): pod for pod in pods.values()}
    for caller, callee, port in (
        ("task", "scheduler", 8080),
        ("task", "nats", 4222),
        ("task", "gateway", 9090),
        ("inference-router", "postgres", 5432),
        ("k8s-renderer", "scheduler", 8080),
    ):
        assert not admitted(by_part[caller], by_part[callee], port), (caller, callee)


@contextmanager
def traefik(release, log):
    """A real ingress controller, on this machine. It reads the chart's objects from the API server."""
    port, provider = next(PORTS), "--providers.kubernetesIngressNGINX"
    command = [
        conda("traefik", "traefik>=3.7,<4") / "traefik",
        *("--global.checkNewVersion=false", "--global.sendAnonymousUsage=false"),
        f"--entryPoints.websecure.address=127.0.0.1:{port}",
        f"{provider}.watchNamespace={release.namespace}",
    ]
    release.lab.apply(
        {
            "apiVersion": "networking.k8s.io/v1",
            "kind": "IngressClass",
            "metadata": {"name": release.namespace},
            "spec": {"controller": "k8s.io/ingress-nginx"},
        }
    )
    env = {"KUBECONFIG": str(release.lab.kubeconfig)}
    with log.open("w") as output, subprocess.Popen(command, env=env, stdout=output, stderr=output) as server:
        try:
            yield port
        finally:
            server.kill()
            release.kubectl("delete", "ingressclass", release.namespace)


def release_a_word(release, engine):
    """From within the replica's pod, since the engine listens only on its loopback."""
    tasks = ("--namespace", release.tasks_namespace)
    [pod] = release.get("pods", *tasks, "--field-selector=status.phase=Running")
    call = f"import urllib.request; urllib.request.urlopen('http://{engine}/test/release')"
    release.kubectl(*tasks, "exec", pod["metadata"]["name"], "--", "python3", "-c", call)


def test_the_ingress_passes_each_word_of_a_stream_before_the_next_exists(release, endpoint, tmp_path):
    def ask(door, path, body=None):
        pool = urllib3.HTTPSConnectionPool(
            "127.0.0.1",
            port,
            server_hostname=HOSTS[door],
            ca_certs=release.ca_file,
            retries=False,
            timeout=30,
        )
        headers = {"Host": HOSTS[door], "Authorization": f"Bearer {release.token}"}
        return pool.request(
            "POST" if body else "GET", path, json=body, headers=headers, preload_content=False
        )

    def routed():
        with suppress(urllib3.exceptions.HTTPError):
            return all(ask(door, "/healthz").status == 200 for door in HOSTS)

    with traefik(release, tmp_path / "traefik.log") as port:
        wait_until(routed)
        engine = ask("router", "/v1/chat/completions", chat("Hello") | {"model": "chat"}).json()[
            "system_fingerprint"
        ]
        for door, path, body in (
            ("router", "/v1/chat/completions", chat("hold", stream=True) | {"model": "chat"}),
            ("gateway", f"/api/v1/endpoints/{endpoint.id}/chat", {"messages": chat("hold")["messages"]}),
        ):
            words = words_in(ask(door, path, body))
            for word in ANSWER.split():
                assert next(words) == word
                release_a_word(release, engine)


def test_upgrading_one_service_replaces_only_its_pods_and_fails_no_call_and_no_task(release, endpoint):
    upgraded = ("scheduler", "gateway", "inference-router")
    for name in upgraded:
        tags = (f"localhost/crossdock/{name}:{tag}" for tag in (__version__, "next"))
        release.lab.on_node("ctr", "--namespace=k8s.io", "images", "tag", "--force", *tags)
    task_id = release.submit(COUNTING)
    wait_until(lambda: "step 0" in release.console(task_id))
    with calling(release, endpoint) as (answered, failures):
        for name in upgraded:
            before, counts = release.pods(), answered.copy()
            release.upgrade(f"services.{name}.version=next")
            after = release.pods()
            assert before.keys() - after.keys() == {pod for pod, part in before.items() if part == name}
            assert sorted(after.values()) == sorted(before.values())
            running = release.get("pods", "-l", f"{COMPONENT}={name}")
            assert {pod["spec"]["containers"][0]["image"] for pod in running} == {
                f"localhost/crossdock/{name}:next"
            }
            assert failures == [], name
            assert (answered - counts).keys() == {"plain", "stream", "api"}
    print(answered)
    [pod] = release.get("pods", "--namespace", release.tasks_namespace, "-l", f"crossdock/task={task_id}")
    release.kubectl(
        "--namespace", release.tasks_namespace, "exec", pod["metadata"]["name"], "--", "touch", "/tmp/enough"
    )
    assert len(release.wait(task_id, "completed")["attempts"]) == 1
    *steps, total = (line for line in release.console(task_id) if line.startswith("step"))
    assert steps == [f"step {step}" for step in range(int(total.split()[1]))]


def test_a_disruption_budget_keeps_the_last_router(release):
    def evict(pod):
        name = pod["metadata"]["name"]
        body = json.dumps({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}})
        path = f"/api/v1/namespaces/{release.namespace}/pods/{name}/eviction"
        release.kubectl("create", "--raw", path, "-f", "-", stdin=body)

    first, second = release.get("pods", "-l", f"{COMPONENT}=inference-router")
    evict(first)
    with pytest.raises(RuntimeError, match="disruption budget"):
        evict(second)


def test_a_bad_set_up_fails_the_upgrade_with_its_cause_and_changes_nothing(release):
    before = release.api.get("/setup")
    with pytest.raises(RuntimeError, match="time_limt"):
        release.upgrade("setup.file.queues.local.time_limt=1h")
    assert release.api.get("/setup") == before
    release.helm("rollback", "crossdock")


def test_a_service_that_is_switched_off_leaves_nothing(release):
    kinds, selector = "all,networkpolicies,poddisruptionbudgets", f"{COMPONENT}=webhook-dispatcher"
    assert release.get(kinds, "-l", selector)
    release.upgrade("services.webhook-dispatcher.enabled=false")
    wait_until(lambda: not release.get(kinds, "-l", selector))
    with pytest.raises(CrossdockError, match="webhook-dispatcher"):
        release.api.get("/webhooks", patience=0)
    release.cli("status")


@pytest.fixture(scope="module")
def backup(release, endpoint):
    """The name of a backup's file, taken once nothing runs."""
    endpoint.delete(drain=False)
    wait_until(lambda: not release.get("pods", "--namespace", release.tasks_namespace))
    release.kubectl("create", "job", "now", "--from=cronjob/backup")
    wait_until(lambda: release.kubectl("get", "job", "now", "-o", "jsonpath={.status.conditions}"), 300)
    said = release.kubectl("logs", "job/now")
    release.kubectl("delete", "job", "now")
    assert said.startswith("Wrote "), said
    return said.split()[1].rstrip(":")


def test_uninstalling_leaves_only_the_data_and_the_credentials(release, backup):
    release.helm("uninstall", "crossdock")
    kinds = "all,configmaps,ingresses,networkpolicies,poddisruptionbudgets,roles,rolebindings,serviceaccounts"
    for namespace in (release.namespace, release.tasks_namespace):
        wait_until(lambda n=namespace: not release.get(kinds, "--namespace", n, "-l", COMPONENT))
    claims = {each["metadata"]["name"] for each in release.get("persistentvolumeclaims")}
    assert claims == {"backups", *DATA}


def test_a_backup_restores_into_a_new_installation(release, backup, model_id, monkeypatch, tmp_path):
    release.kubectl("delete", "persistentvolumeclaims", *DATA)
    release.helm_install("--set", f"backup.restore={backup}", "--wait-for-jobs")
    assert "Restored the database" in release.kubectl("logs", "job/restore")
    release.upgrade("backup.restore=")
    monkeypatch.setenv("CROSSDOCK_CACHE", str(tmp_path))
    assert Path(InputModel(model_id).get_local_copy(), "answer.txt").read_text() == ANSWER
    release.wait(release.submit("print('hello')"), "completed")
