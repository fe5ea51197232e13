"""docker-compose.yml, with each container's own image, command, variables, volumes, networks and health check."""

import json
import re
import shutil
import ssl
import urllib.request

import pytest

from crossdock_chassis.process import service_names
from tests.compose.rendering import rendered
from tests.harness.serving import COMMAND, SMALL_ENGINE
from tests.harness.waiting import wait_until

pytestmark = [pytest.mark.slow, pytest.mark.labs, pytest.mark.timeout(3600)]

WEIGHTS = 20 * 2**20
TRAIN = f"""
import pathlib, random, shutil
from crossdock import OutputModel, Task

task = Task.init()
task.get_logger().report_scalar(title="loss", series="train", value=0.5, iteration=1)
pathlib.Path("out").mkdir()
shutil.copy("engine.py", "out")
pathlib.Path("out/answer.txt").write_text("Brindlemark it is")
pathlib.Path("out/weights").write_bytes(random.Random(0).randbytes({WEIGHTS}))
OutputModel(task=task, name="small").update_weights_package(weights_path="out")
"""


@pytest.fixture(scope="module")
def task(laptop):
    shutil.copy(SMALL_ENGINE, laptop.folder / "engine.py")
    (laptop.folder / "train.py").write_text(TRAIN)
    laptop.cli("run", "--wait", "--", "python", "train.py")
    [found] = laptop.record("task", "list")
    return laptop.record("task", "show", found["id"])


def fetch(laptop, url, body=None):
    headers = {"Authorization": f"Bearer {laptop.token}", "Content-Type": "application/json"}
    tls = urllib.request.HTTPSHandler(context=ssl.create_default_context(cafile=laptop.ca_file))
    request = urllib.request.Request(url, body and json.dumps(body).encode(), headers)
    with urllib.request.build_opener(tls, urllib.request.ProxyHandler({})).open(request) as answer:
        return answer.read().decode()


def published(config):
    return {
        name: port["host_ip"] for name, each in config["services"].items() for port in each.get("ports", ())
    }


def test_four_ports_are_published_and_jaegers_never_leaves_loopback(machine_can_run_images):
    guarded = ("gateway", "inference-router", "grafana")
    assert published(rendered()) == dict.fromkeys([*guarded, "jaeger"], "127.0.0.1")
    opened = published(rendered(CROSSDOCK_LISTEN_ADDRESS="0.0.0.0"))
    assert opened == dict.fromkeys(guarded, "0.0.0.0") | {"jaeger": "127.0.0.1"}


def test_every_module_of_a_service_imports_with_its_extra_alone(project):
    for service in service_names():
        package = f"crossdock_{service.replace('-', '_')}"
        walk = f"for each in pkgutil.walk_packages({package}.__path__, '{package}.'): __import__(each.name)"
        done = project[service].exec("python", "-c", f"import pkgutil, {package}\n{walk}")
        assert done.returncode == 0, done.stderr


def test_the_gateway_serves_the_web_ui(laptop):
    [script] = re.findall(r'<script type="module"[^>]* src="([^"]+)"', fetch(laptop, laptop.url))
    assert "import" in fetch(laptop, laptop.url + script)


def test_a_task_stores_a_model_in_s3_and_an_endpoint_serves_it(project, laptop, task):
    listing = "echo fs.du /buckets/crossdock/store | weed shell -master=127.0.0.1:9333"
    assert (
        int(re.search(r"logical size:\s*(\d+)", project["s3"].exec("sh", "-c", listing).stdout)[1]) > WEIGHTS
    )

    engine = f"--command={' '.join(COMMAND)}"
    endpoint = laptop.record("endpoint", "create", "small@latest", "--queue=local", engine, "--wait")
    chat = {"model": "small", "messages": [{"role": "user", "content": "Hello"}]}
    answer = json.loads(fetch(laptop, f"{endpoint['url']}/chat/completions", chat))
    assert answer["choices"][0]["message"]["content"] == "Brindlemark it is"


def test_a_tasks_trace_reaches_jaegers_address(task, jaegers_place):
    wanted, trace_id = {"crossdock-scheduler", "crossdock-model-registry"}, task["traceparent"].split("-")[1]
    wait_until(lambda: wanted <= {span.service for span in jaegers_place.trace(trace_id)})


def test_prometheus_scrapes_every_service_and_has_the_alerts(project):
    def ask(path):
        done = project["prometheus"].exec("wget", "-qO-", f"http://127.0.0.1:9090/api/v1/{path}")
        return json.loads(done.stdout)["data"]

    def scraped():
        return {each["metric"]["instance"] for each in ask("query?query=up==1")["result"]}

    wait_until(lambda: scraped() == {f"{service}:9090" for service in service_names()})
    assert any(group["rules"] for group in ask("rules")["groups"])


def test_the_servers_refuse_a_client_with_no_password(project):
    database = "host=postgres user=postgres sslmode={}"
    refusals = {"require": "no password supplied", "disable": "no pg_hba.conf entry"}
    for mode, refusal in refusals.items():
        assert refusal in project["postgres"].exec("psql", "--no-password", database.format(mode)).stderr

    tls = "ssl.create_default_context(cafile='/etc/crossdock/ca.crt')"
    read = f"import ssl, urllib.request; urllib.request.urlopen('https://s3:8333/crossdock', context={tls})"
    assert "403" in project["model-registry"].exec("python", "-c", read).stderr

    with project.networks.connect("nats", 4222) as connection:
        greeting = json.loads(connection.recv(2**16).removeprefix(b"INFO"))
    assert (greeting["auth_required"], greeting["tls_required"]) == (True, True)


def test_tasks_cannot_reach_the_servers(project):
    project.networks.connect("gateway", 8080, origin="host-launcher").close()
    for server in (("postgres", 5432), ("nats", 4222), ("s3", 8333), ("scheduler", 8080), ("jaeger", 4318)):
        with pytest.raises(OSError, match="unreachable"):
            project.networks.connect(*server, origin="host-launcher")


def test_all_stops_cleanly_and_comes_back_with_its_data_and_credentials(project, laptop, task, tmp_path):
    services = service_names()
    assert project.stop(*services) == dict.fromkeys(services, 0)
    project.stop()
    project.up()
    laptop.cli("model", "pull", "small@latest", tmp_path)
    assert (tmp_path / "weights").stat().st_size == WEIGHTS
    laptop.cli("run", "--wait", "--", "python", "-c", "pass")


def test_a_backup_is_restored_into_new_volumes(project, laptop, task, tmp_path):
    backup = project["backup"].run("backup", "-", "--credentials", "/credentials")
    assert backup.returncode == 0, backup.stderr
    project.remove_volumes()
    project.up("prepare", "postgres", "s3")
    restore = project["backup"].run("restore", "-", "--credentials", "/credentials", input=backup.stdout)
    assert restore.returncode == 0, restore.stderr
    project.stop()
    project.up()
    laptop.fetch_credentials()
    assert laptop.record("task", "show", task["id"])["status"] == "completed"
    laptop.cli("model", "pull", "small@latest", tmp_path)
    assert (tmp_path / "weights").stat().st_size == WEIGHTS
