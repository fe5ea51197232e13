"""A launch for a backend, with only what a case is about stated."""

from crossdock_launching.backend import Launch
from crossdock_proto.base import new_id
from crossdock_proto.launching import Assignment

TOKEN = "attempt-token-that-must-stay-secret"


def launch(
    program="pass", *arguments, python="python3", env=None, target=None, queue=None, task=None, **fields
):
    """`queue` is the queue's shape, and `task` what the task changes in it."""
    assignment = {
        "attempt_id": new_id(),
        "task_id": "b" * 32,
        "team": "research",
        "user": "ml",
        "wanted": "run",
        "token": TOKEN,
        "target": {"cluster": "main"} | (target or {}),
        "resources": {"cpu": 0.01} | (queue or {}) | (task or {}),
        "queue_resources": {"cpu": 0.01} | (queue or {}),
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


SLEEP = """
import signal, sys, time
signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))
print("up", flush=True)
time.sleep(300)
"""
