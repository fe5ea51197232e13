"""The Kubernetes lab, for any test."""

import secrets

import pytest

from deploy.lab import kubernetes
from tests.harness.waiting import wait_until

_EMPTY_REGISTRY = """
import http.server, signal, sys
signal.signal(15, lambda *_: sys.exit())
server = http.server.HTTPServer(("127.0.0.1", 0), http.server.SimpleHTTPRequestHandler)
print(server.server_port, flush=True)
server.serve_forever()
"""


@pytest.fixture(scope="session")
def k8s_lab():
    if reason := kubernetes.unavailable():
        pytest.skip(reason)
    with kubernetes.running() as lab:
        yield lab


@pytest.fixture
def empty_registry(k8s_lab):
    """The host name of a registry, on the node's own loopback, that has no image."""
    name = f"registry-{secrets.token_hex(4)}"
    container = {"name": "registry", "image": k8s_lab.image, "command": ["python3", "-c", _EMPTY_REGISTRY]}
    spec = {"hostNetwork": True, "containers": [container]}
    k8s_lab.apply({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec})
    try:
        k8s_lab.kubectl("wait", "--for=condition=Ready", f"pod/{name}", "--timeout=60s")
        yield f"localhost:{wait_until(lambda: k8s_lab.kubectl('logs', name)).split()[0]}"
    finally:
        k8s_lab.kubectl("delete", "pod", name, "--wait=false")
