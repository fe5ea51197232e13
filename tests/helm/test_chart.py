"""What the chart renders, and refuses, with no cluster."""

import re

import pytest
import yaml

from crossdock import __version__
from crossdock_chassis.credentials import Credentials
from crossdock_chassis.process import load_service, service_names
from crossdock_chassis.settings import variable
from crossdock_proto.setup import Setup
from deploy.lab import helm, images

pytestmark = pytest.mark.slow

NEEDED = ("image.registry=registry.example.org",)
EVERY_SERVICE = [f"services.{name}.enabled=true" for name in service_names()]
OWN_SERVERS = (
    *("postgres.bundled=false", "postgres.host=db.example.org"),
    *("nats.bundled=false", "nats.servers={a.example.org:4222,b.example.org:4222}", "nats.streamReplicas=3"),
    *("files.s3.store=s3://models/crossdock", "files.s3.endpoint=https://s3.example.org"),
)
EXTRAS = (
    *("oidc.issuer=https://id.example.org", "oidc.clientId=crossdock", "ingress.trustedProxies={10.0.0.0/8}"),
    *("tracing.otlpEndpoint=http://jaeger:4318", r"tracing.traceUrl=https://jaeger/trace/\{trace_id\}"),
    *("ingress.enabled=true", "ingress.gateway.host=crossdock.example.org"),
    *("ingress.workbenches.host=*.benches.example.org", "ingress.workbenches.tlsSecret=benches"),
)


def render(*settings, options=()):
    """By kind and name."""
    given = [f"--set={each}" for each in (*NEEDED, *settings)]
    text = helm.run("helm", "template", "crossdock", helm.CHART, "--namespace=ml", *given, *options)
    return {(each["kind"], each["metadata"]["name"]): each for each in yaml.safe_load_all(text) if each}


def test_it_passes_lint_and_is_of_this_release():
    helm.run("helm", "lint", "--strict", helm.CHART, *(f"--set={each}" for each in NEEDED))
    chart = yaml.safe_load((helm.CHART / "Chart.yaml").read_text())
    assert chart["version"] == chart["appVersion"] == __version__


@pytest.mark.parametrize("settings", [(), (*OWN_SERVERS, *EXTRAS)], ids=["bundled", "external"])
def test_every_service_knows_its_variables_and_finds_their_files_in_its_own_folder(settings, tmp_path):
    Credentials(tmp_path, service_names()).make()
    (tmp_path / "gateway/oidc.secret").write_text("from the provider")
    objects = render(*EVERY_SERVICE, *settings)
    for name in service_names():
        [container] = objects["Deployment", name]["spec"]["template"]["spec"]["containers"]
        env = {
            each["name"]: each["value"].replace("/etc/crossdock", str(tmp_path / name))
            for each in container["env"]
        }
        kind = load_service(name).settings
        kind.from_env(env)
        known = {variable(field) + suffix for field in kind.model_fields for suffix in ("", "_FILE")}
        assert env.keys() - known <= {"CROSSDOCK_DATA_DIR", "OTEL_EXPORTER_OTLP_ENDPOINT"}, name


def test_an_empty_variable_unsets_the_chart_s():
    name = "CROSSDOCK_OIDC_CLIENT_SECRET_FILE"
    assert name in str(render(*EXTRAS))
    assert name not in str(render(*EXTRAS, f"services.gateway.env.{name}="))


def test_with_your_own_servers_it_keeps_nothing_on_a_volume():
    assert not {kind for kind, _ in render(*OWN_SERVERS)} & {"StatefulSet", "PersistentVolumeClaim"}


@pytest.mark.parametrize("name", service_names())
def test_a_service_that_is_off_leaves_no_object_and_restarts_none_but_the_gateway(name):
    both = (*EVERY_SERVICE, *EXTRAS, "ingress.router.host=models.example.org")
    on, off = render(*both), render(*both, f"services.{name}.enabled=false")
    assert ("Deployment", name) in on
    assert not re.search(rf"(component: |- ){name}\n", yaml.safe_dump(list(off.values())))
    changed = {key[1] for key in off if key[0] in ("Deployment", "StatefulSet") and off[key] != on[key]}
    assert changed <= {"gateway"}


def test_a_version_or_replicas_change_only_that_service():
    before, after = render(), render("services.scheduler.version=0.2.0", "services.scheduler.replicas=3")
    changed = {key for key in after if after[key] != before.get(key)}
    assert changed == {("Deployment", "scheduler"), ("PodDisruptionBudget", "scheduler")}


def test_the_renderer_s_role_is_the_one_that_its_own_tests_run_under():
    objects = render("tasks.kubeflow=true", "tasks.kueue=true")
    for key, path in {
        ("Role", "crossdock-launcher"): "services/k8s-renderer/rbac.yaml",
        ("ClusterRole", "crossdock-runtimes-ml"): "deploy/kubeflow/rbac.yaml",
    }.items():
        assert objects[key]["rules"] == yaml.safe_load((images.ROOT / path).read_text())["rules"]


def test_the_set_up_gets_what_the_chart_knows_of_this_cluster_and_of_no_other():
    def clusters(*settings):
        text = render(*settings)["ConfigMap", "setup"]["data"]["setup.yaml"]
        return Setup.model_validate(yaml.safe_load(text)).clusters

    first = clusters()["kubernetes"]
    assert (first.namespace, first.gateway_url) == ("ml-tasks", "https://gateway.ml.svc")
    other = clusters("setup.file.clusters.far.kind=kubernetes", "setup.file.clusters.far.kubeconfig=/far")
    assert [(each.namespace, each.gateway_url, each.router) for each in other.values()] == [
        ("default", None, None)
    ]


def test_prometheus_gets_the_project_s_rules_and_a_way_in():
    rules = images.ROOT / "deploy/prometheus/alerts.yml"
    scraper = "networkPolicies.scrapers[0].namespaceSelector.matchLabels.name=watch"
    objects = render("monitoring.podMonitor=true", scraper, options=[f"--set-file=monitoring.rules={rules}"])
    assert objects["PrometheusRule", "crossdock"]["spec"] == yaml.safe_load(rules.read_text())
    [scraped] = objects["PodMonitor", "crossdock"]["spec"]["podMetricsEndpoints"]
    assert scraped == {"port": "metrics", "relabelings": [{"action": "labeldrop", "regex": "endpoint"}]}
    [rule] = objects["NetworkPolicy", "k8s-renderer"]["spec"]["ingress"]
    assert rule == {
        "ports": [{"port": 9090}],
        "from": [{"namespaceSelector": {"matchLabels": {"name": "watch"}}}],
    }


@pytest.mark.parametrize(
    ("setting", "words"),
    [
        ("services.gateway.replica=3", "'replica' not allowed"),
        ("services.sheduler.enabled=false", "'sheduler' not allowed"),
        ("ingres.enabled=true", "'ingres' not allowed"),
        ("services.scheduler.version=2", "want string"),
        ("services.host-launcher.replicas=2", "maximum"),
        ("urls.gateway=http://crossdock.example.org", "does not match"),
        ("image.registry=", "set image.registry"),
        ("tasks.namespaces={ml}", "can read every service's Secret"),
        ("postgres.host=db.example.org", "postgres.bundled=false"),
        ("nats.bundled=false", "nats.servers"),
        ("files.s3.store=s3://models", "files.s3.endpoint"),
        ("oidc.issuer=https://id.example.org", "oidc.clientId"),
        ("ingress.enabled=true", "ingress.gateway.host"),
        ("monitoring.podMonitor=true", "networkPolicies.scrapers"),
        ("backup.restore=old.zip", "backup.claim"),
        ("monitoring.rules=alerts.yml", "--set-file monitoring.rules"),
        (
            "setup.file.clusters.k.kind=kubernetes,setup.file.clusters.k.namespace=x",
            "add it to tasks.namespaces",
        ),
    ],
)
def test_a_mistake_is_refused_by_name(setting, words):
    with pytest.raises(RuntimeError, match=re.escape(words)):
        render(setting)
