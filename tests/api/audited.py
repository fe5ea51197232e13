"""The walk's check that a changing route leaves an entry in the audit log, with none of what was sent."""

import json
from contextlib import contextmanager

from crossdock_gateway.audit.actions import Change
from crossdock_proto.routes import API
from tests.harness.waiting import wait_until

UNRECORDED = {
    # Runners' and launchers' reports
    *(
        f"POST /attempts/{{attempt_id}}/{report}"
        for report in ("batches", "progress", "claim", "join", "end")
    ),
    "POST /sessions/{session_id}/answer",
    "POST /tasks/{task_id}/checkpoints/parts",
    "PUT /endpoints/{endpoint_id}/replicas/{task_id}",
    "POST /endpoints/{endpoint_id}/replicas/{task_id}/tls",
    "POST /clusters/{name}/reports",
    # Bytes
    "PUT /sessions/{session_id}/batches/{number}",
    "PUT /files/{digest}",
    "PUT /files/uploads/{upload_id}/parts/{number}",
    "POST /files/bundles",
    "POST /files/uploads",
    "POST /files/uploads/{upload_id}/completion",
    # They change nothing that lasts
    "POST /files/lookups",
    "POST /files/bundles/reads",
    "POST /stores/checks",
    "POST /endpoints/{endpoint_id}/chat",
    "POST /pipelines/{pipeline_id}/waiters",
    "POST /sweeps/{sweep_id}/waiters",
    "POST /sign-in/tickets",
    "POST /sso/starts",
    # Its approval is recorded
    "POST /logins",
}
"""docs/audit.md lists them too."""
_NO_PROVIDER = "POST /sso/returns"


@contextmanager
def audited(api, name, call):
    """Around the rightful call."""
    if name.startswith("GET") or name == _NO_PROVIDER:
        yield
        return
    action = Change.asked(call.method, API + call.template.format(**dict.fromkeys(call.parts, "1"))).action

    def latest():
        return api.get("/audit", query={"action": action, "limit": 1})["items"]

    before = [entry["number"] for entry in latest()]
    yield
    if name in UNRECORDED:
        assert [entry["number"] for entry in latest()] == before
        return
    assert [entry["number"] for entry in latest()] != before, f"{name} left no entry"
    wait_until(lambda: latest()[0]["status"])
    [entry] = latest()
    assert entry["user"] or entry["cluster"], entry
    assert "cdk_" not in json.dumps(entry)
    assert "new" not in entry["details"].values(), "the walk's bodies are full of that word"
