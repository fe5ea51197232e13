"""The chart on the Kubernetes lab, installed as docs/helm.md says."""

import json
import secrets
from contextlib import contextmanager

from crossdock._api import Api
from crossdock._credentials import Credentials
from deploy.lab import helm, images
from tests.harness.stack import Stack

SERVICES = (
    *("gateway", "scheduler", "metrics-ingest", "model-registry", "serving-manager"),
    *("inference-router", "pipeline-controller", "webhook-dispatcher", "k8s-renderer"),
)
HOSTS = {"gateway": "crossdock.localhost", "router": "models.localhost"}
COMPONENT = "app.kubernetes.io/component"


class Release(Stack):
    """A stack whose services are pods."""

    def __init__(self, lab, folder, namespace):
        super().__init__(folder)
        self.lab, self.namespace, self.tasks_namespace = lab, namespace, f"{namespace}-tasks"
        self.credentials = folder / "credentials"
        self.ca_file = str(self.credentials / "gateway/ca.crt")
        self.node = lab.kubectl("get", "nodes", "-o", "jsonpath={.items[0].status.addresses[0].address}")

    def make_secrets(self, folder=None):
        names = (f"--public-name={name}" for name in (self.node, *HOSTS.values()))
        script = helm.CHART.with_name("secrets.sh")
        return helm.run(script, folder or self.credentials, self.namespace, *names, lab=self.lab)

    def install(self, servers):
        taken = self.lab.kubectl("get", "services", "-A", "-o", "jsonpath={..nodePort}").split()
        ports = [port for port in range(26499, 26450, -1) if str(port) not in taken]
        self.url, self.router_url = (f"https://{self.node}:{port}" for port in ports[:2])
        self.token = (self.credentials / "gateway/operator.token").read_text().strip()
        self.api = Api(Credentials(self.url, self.token, self.ca_file), patience=30)
        variables = {"URL": self.url, "TOKEN": self.token, "CA_FILE": self.ca_file}
        self.env = self._bare_env | {f"CROSSDOCK_{name}": value for name, value in variables.items()}
        small, storage = {"requests": {"cpu": "5m"}}, {"className": self.namespace}
        values = {
            "image": {"registry": "localhost", "pullPolicy": "Never"},
            "urls": {"gateway": self.url, "router": self.router_url},
            "services": {
                name: {"service": {"type": "NodePort", "nodePort": port}}
                for name, port in zip(("gateway", "inference-router"), ports, strict=False)
            },
            "pods": {"resources": small},
            **{
                name: {"image": image, "resources": small, "storage": storage}
                for name, image in servers.items()
            },
            "files": {"storage": storage},
            "backup": {"claim": "backups"},
            "ingress": {"enabled": True, "className": self.namespace}
            | {door: {"host": host} for door, host in HOSTS.items()},
            "networkPolicies": {"clients": [{"ipBlock": {"cidr": f"{self.lab.host_address}/32"}}]},
            "setup": {
                "file": {
                    "clusters": {"k8s": {"kind": "kubernetes", "image": self.lab.image}},
                    "queues": {"local": {"resources": {"cpu": 0.01}, "targets": [{"cluster": "k8s"}]}},
                    "teams": {"default": {"queues": ["local"]}},
                }
            },
        }
        claim = {
            "storageClassName": self.namespace,
            "accessModes": ["ReadWriteOnce"],
            "resources": {"requests": {"storage": "1Gi"}},
        }
        name = {"name": "backups", "namespace": self.namespace}
        self.lab.apply({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": name, "spec": claim})
        (self._folder / "values.json").write_text(json.dumps(values))
        self.helm_install()

    def helm_install(self, *options):
        self.helm("install", "crossdock", helm.CHART, "--values", self._folder / "values.json", *options)

    def upgrade(self, *settings):
        """Returns once the pods that it replaced are gone, which Helm does not wait for."""
        self.helm(
            "upgrade", "crossdock", helm.CHART, "--reuse-values", *(f"--set={each}" for each in settings)
        )
        if leaving := [
            pod["metadata"]["name"] for pod in self.get("pods") if "deletionTimestamp" in pod["metadata"]
        ]:
            self.kubectl("wait", "--for=delete", "--timeout=180s", "pod", *leaving)

    def helm(self, *args):
        return helm.run("helm", *args, "--namespace", self.namespace, "--wait", "--timeout=10m", lab=self.lab)

    def kubectl(self, *args, **options):
        return self.lab.kubectl("--namespace", self.namespace, *args, **options)

    def get(self, kinds, *args):
        return json.loads(self.kubectl("get", kinds, *args, "-o", "json"))["items"]

    def pods(self):
        """Each pod's part, by the pod's id."""
        return {pod["metadata"]["uid"]: pod["metadata"]["labels"][COMPONENT] for pod in self.get("pods")}


@contextmanager
def installed(lab, folder):
    images.load_into(lab, *SERVICES)
    release, servers = Release(lab, folder, f"chart-{secrets.token_hex(3)}"), helm.load_servers(lab)
    with helm.volumes(lab, release.namespace, 7):
        try:
            release.make_secrets()
            release.install(servers)
            yield release
        finally:
            lab.kubectl(
                "delete", "namespaces", release.namespace, release.tasks_namespace, "--ignore-not-found"
            )
