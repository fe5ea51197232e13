"""Builders that keep the cases short."""

import secrets

from crossdock_launching.backend import Launch, Site
from crossdock_proto.base import new_id
from crossdock_proto.launching import Assignment


def new_site():
    return Site(secrets.token_hex(4), "hpc", changed=lambda: None)


def launch(program="pass", *, env=None, queue=None, task=None, target=None, **fields):
    """`queue` is the queue's shape, and `task` what the task changes in it."""
    assignment = {
        "attempt_id": new_id(),
        "task_id": "7" * 32,
        "team": "research",
        "user": "ml",
        "wanted": "run",
        "token": "token-" + new_id(),
        "target": {"cluster": "hpc"} | (target or {}),
        "resources": {"cpu": 1} | (queue or {}) | (task or {}),
        "queue_resources": queue or {},
        "time_limit": None,
        "patience": 900,
        "image": None,
        "claimed": False,
        "job": None,
        "job_state": None,
        "job_reason": None,
    }
    return Launch(
        Assignment.model_validate(assignment | fields), ["/usr/bin/python3", "-c", program], env or {}
    )
