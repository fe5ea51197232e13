"""Short ways to state a cluster and a launch."""

from crossdock_launching.backend import Launch
from crossdock_proto.base import new_id
from crossdock_proto.kubernetes import KubernetesCluster
from crossdock_proto.launching import Assignment

TOKEN = "attempt-token-that-must-stay-secret"
SLEEP = """
import signal, sys, time
signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))
print("up", flush=True)
time.sleep(120)
"""


def cluster(**settings):
    return KubernetesCluster.model_validate({"kind": "kubernetes"} | settings)


def launch(program="pass", *arguments, python="python3", env=None, target=None, resources=None, **fields):
    assignment = {
        "attempt_id": new_id(),
        "task_id": "b" * 32,
        "team": "research",
        "user": "builder",
        "wanted": "run",
        "token": TOKEN,
        "target": {"cluster": "k8s"} | (target or {}),
        "resources": {"cpu": 0.01} | (resources or {}),
        "time_limit": None,
        "patience": 900,
        "image": None,
        "claimed": False,
        "job": None,
        "job_state": None,
        "job_reason": None,
    }
    return Launch(
        Assignment.model_validate(assignment | fields), [python, "-c", program, *arguments], env or {}
    )
