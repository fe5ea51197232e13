"""For each route of the API: who may call it, and a request that gets through.

`$NAME` stands for the attribute of `Records`, and so does a path's `{NAME}` unless `path` says otherwise.
"""

import json
import re
from dataclasses import dataclass, field
from enum import Enum, auto
from pathlib import Path
from typing import Any

from crossdock._tracking.records import BATCH_TYPE
from crossdock_proto.routes import API, API_SERVICES
from tests.api.records import MARK, QUEUE
from tests.harness.serving import COMMAND

OPENAPI = json.loads((Path(__file__).parents[2] / "proto" / "openapi.json").read_text())
OPERATIONS = {
    f"{method.upper()} {path.removeprefix(API)}": operation
    for path, item in OPENAPI["paths"].items()
    for method, operation in item.items()
}


class Who(Enum):
    """The least of callers that a route takes."""

    OPEN = auto()
    """It needs no token."""
    VIEWER = auto()
    MEMBER = auto()
    ADMIN = auto()
    OPERATOR = auto()
    OWNER = auto()
    """The member whose task or token it is."""
    TASK = auto()
    """Any attempt of the team's, and no person."""
    RUNNER = auto()
    """The attempt that the request is about."""
    LAUNCHER = auto()
    BROWSER = auto()
    """Anyone signed in, by cookie and proof."""


OPEN, VIEWER, MEMBER, ADMIN, OPERATOR, OWNER, TASK, RUNNER, LAUNCHER, BROWSER = Who


@dataclass(frozen=True)
class Route:
    who: Who
    body: Any = None
    query: dict[str, Any] = field(default_factory=dict)
    path: dict[str, Any] = field(default_factory=dict)
    content_type: str = "application/json"
    shows: str | None = None
    """A record that the answer names, to red alone."""
    each_team: bool = False
    """Another team's same request may succeed too, on records of its own. So for any that names no record."""
    status: int | None = None
    """What the rightful caller gets, if not a 2xx."""
    answered: bool = False
    """It returns once a runner has answered."""

    def names_a_record(self, name):
        return not self.each_team and ("{" in name or "$" in repr((self.body, self.query)))


def filled(template, records):
    match template:
        case str() if template.startswith("$"):
            return getattr(records, template[1:])
        case dict():
            return {key: filled(value, records) for key, value in template.items()}
        case list():
            return [filled(value, records) for value in template]
    return template(records) if callable(template) else template


def path_parts(name, route, records):
    return filled(
        {part: route.path.get(part, f"${part}") for part in re.findall(r"\{(\w+)\}", name)}, records
    )


OCTETS = "application/octet-stream"
NO_WAIT = {"wait": 0}
DRAFT, REPORTED = {"task_id": "$draft_id"}, {"task_id": "$reported_id"}
ENDPOINT = {"model_id": "$model_id", "queue": QUEUE, "engine": {"command": COMMAND}, "replica_count": 0}

ROUTES = {
    "GET /info": Route(OPEN),
    "GET /runner": Route(OPEN),
    "GET /whoami": Route(VIEWER),
    "GET /members": Route(VIEWER, shows="$user"),
    "PUT /members/{user}": Route(ADMIN, {"role": "viewer"}, query={"team": "red"}),
    "DELETE /members/{user}": Route(ADMIN, query={"team": "red"}),
    "POST /tokens": Route(VIEWER, {"label": "new", "expires_in": "1h"}),
    "GET /tokens": Route(ADMIN, shows="$token_id"),
    "POST /tokens/{token_id}/revoke": Route(MEMBER, path={"token_id": "$own_token_id"}),
    "GET /secrets": Route(VIEWER, shows="$secret"),
    "PUT /secrets/{name}": Route(MEMBER, {"value": "new"}, path={"name": "NEW"}, each_team=True),
    "DELETE /secrets/{name}": Route(MEMBER, path={"name": "$secret"}),
    "POST /sign-in-links": Route(VIEWER),
    "POST /sign-in": Route(OPEN, {"token": "$token"}),
    "DELETE /sign-in": Route(BROWSER),
    "POST /sign-in/tickets": Route(BROWSER, {"path": f"{API}/tasks", "filename": "tasks.json"}),
    # This installation has no identity provider, and no terminal waits. tests/sso has both.
    "POST /sso/starts": Route(OPEN, status=404),
    "POST /sso/returns": Route(OPEN, {"flow": "a", "state": "b", "code": "c"}, status=404),
    "GET /sso/teams": Route(BROWSER),
    "POST /sso/switches": Route(BROWSER, {"team": "red"}, status=403),
    "POST /logins": Route(OPEN, {"secret": "0" * 64}),
    "POST /logins/approvals": Route(BROWSER, {"code": "short"}, status=422),
    "GET /audit": Route(ADMIN, query={"action": "secret", "outcome": "done"}, shows="$secret"),
    "GET /changes": Route(VIEWER),
    # Tasks
    "POST /tasks": Route(MEMBER, {"name": "new", "command": ["true"], "enqueue": {"queue": QUEUE}}),
    "GET /tasks": Route(VIEWER, query={"status": "draft"}, shows="$draft_id"),
    "GET /tasks/rows": Route(VIEWER, query={"status": "draft"}, shows="$draft_id"),
    "GET /tasks/columns": Route(VIEWER, shows=lambda records: records.draft_id and records.name),
    "GET /tasks/{task_id}": Route(VIEWER),
    "PATCH /tasks/{task_id}": Route(
        MEMBER, {"patch": {"comment": "new"}, "parameters": {"a/b": 1}}, path=DRAFT
    ),
    "DELETE /tasks/{task_id}": Route(MEMBER, path=DRAFT),
    "GET /tasks/{task_id}/state": Route(VIEWER),
    "POST /tasks/{task_id}/clone": Route(MEMBER, {"patch": {"name": "new"}}, path=DRAFT),
    "POST /tasks/{task_id}/enqueue": Route(MEMBER, {"queue": QUEUE}, path=DRAFT),
    "POST /tasks/{task_id}/abort": Route(MEMBER, {"reason": "enough"}),
    "POST /tasks/{task_id}/reset": Route(MEMBER, path={"task_id": "$ended_id"}),
    "GET /tasks/{task_id}/why": Route(VIEWER),
    "GET /tasks/{task_id}/journey": Route(VIEWER),
    "GET /journeys/{traceparent}": Route(VIEWER, shows=MARK, each_team=True),
    "GET /tasks/{task_id}/attempts/{number}/rendered": Route(VIEWER, path={"task_id": "$rendered_id"}),
    "POST /projects": Route(MEMBER, {"name": "new"}),
    "GET /projects": Route(VIEWER, shows=lambda records: records.draft_id and MARK),
    "GET /projects/{project_id}": Route(VIEWER, shows=MARK),
    "PATCH /projects/{project_id}": Route(MEMBER, {"description": "new"}),
    "POST /tasks/{task_id}/local-runs": Route(MEMBER, {"node": "laptop"}, path=DRAFT),
    # Attempts
    "POST /attempts/{attempt_id}/claim": Route(
        RUNNER, {"claimant": "$new_id", "node": "node"}, path={"attempt_id": "$placed_id"}
    ),
    "POST /attempts/{attempt_id}/join": Route(RUNNER, {"job": "1", "rank": 1}),
    "GET /attempts/{attempt_id}/wanted": Route(RUNNER, query=NO_WAIT),
    "POST /attempts/{attempt_id}/progress": Route(RUNNER, {"stages": [{"stage": "run", "age": 0}]}),
    "POST /attempts/{attempt_id}/end": Route(RUNNER, {"outcome": "completed"}),
    "GET /attempts/{attempt_id}/secrets": Route(RUNNER, shows=MARK),
    "GET /attempts/{attempt_id}/calls": Route(RUNNER, query=NO_WAIT),
    "POST /attempts/{attempt_id}/batches": Route(
        RUNNER, "$batch", query={"source": "$new_id", "number": 1}, content_type=BATCH_TYPE
    ),
    # What tasks report
    "POST /tasks/{task_id}/batches": Route(
        MEMBER, "$batch", query={"source": "$new_id", "number": 1}, path=REPORTED, content_type=BATCH_TYPE
    ),
    "GET /tasks/{task_id}/console": Route(VIEWER, path=REPORTED, shows=MARK),
    "GET /tasks/{task_id}/console.txt": Route(VIEWER, path=REPORTED, shows=MARK),
    "GET /tasks/{task_id}/scalars": Route(VIEWER, path=REPORTED, shows=MARK),
    "GET /tasks/{task_id}/scalars.csv": Route(VIEWER, path=REPORTED, shows=MARK),
    "GET /tasks/{task_id}/metrics": Route(VIEWER, path=REPORTED, shows=MARK),
    "GET /tasks/{task_id}/plots": Route(VIEWER, path=REPORTED, shows=MARK),
    "GET /tasks/{task_id}/plots/{plot_id}": Route(VIEWER, shows=MARK),
    "GET /tasks/{task_id}/plots/{plot_id}/content": Route(VIEWER, shows=MARK),
    # Sessions and workbenches
    "POST /tasks/{task_id}/sessions": Route(OWNER, {"kind": "shell"}, answered=True),
    "GET /sessions": Route(VIEWER, shows="$session_id"),
    "POST /sessions/{session_id}/answer": Route(RUNNER, {"host": "node"}),
    "POST /sessions/{session_id}/close": Route(OWNER, {"reason": "done"}),
    "PUT /sessions/{session_id}/batches/{number}": Route(OWNER, b"keys", query=NO_WAIT, content_type=OCTETS),
    "GET /sessions/{session_id}/batches/{number}": Route(OWNER, query=NO_WAIT),
    "POST /tasks/{task_id}/workbench-links": Route(OWNER),
    "GET /workbench-programs": Route(VIEWER),
    "POST /workbenches": Route(MEMBER, {"program": "jupyter", "queue": QUEUE}),
    # The set-up and its use
    "GET /status": Route(OPERATOR),
    "GET /setup": Route(OPERATOR),
    "GET /setup/file": Route(OPERATOR),
    "PUT /setup": Route(OPERATOR, {"text": "$setup_text", "dry_run": True}),
    "GET /queues": Route(VIEWER),
    "GET /clusters": Route(VIEWER),
    "GET /volumes": Route(VIEWER),
    "GET /launchers/work": Route(LAUNCHER, query={"kind": "host"}, shows="$attempt_id"),
    "GET /launchers/news": Route(LAUNCHER, query={"kind": "host"}),
    "POST /clusters/{name}/reports": Route(LAUNCHER, {"most_nodes": 4}, path={"name": "$cluster"}),
    "POST /clusters/{name}/tokens/revoke": Route(OPERATOR, {}, path={"name": "absent"}, each_team=True),
    "GET /usage": Route(VIEWER, query={"by": "project"}),
    "GET /usage/timeline": Route(VIEWER),
    # Models, datasets, checkpoints and files
    "POST /models": Route(MEMBER, {"name": "new", "files": "$files"}),
    "GET /models": Route(VIEWER, shows="$model_id"),
    "GET /models/{model_id}": Route(VIEWER),
    "GET /models/{model_id}/lineage": Route(VIEWER),
    "PATCH /models/{model_id}": Route(MEMBER, {"add_tags": ["new"]}),
    "DELETE /models/{model_id}": Route(MEMBER),
    "GET /aliases": Route(VIEWER, shows=lambda records: records.alias and records.model_id),
    "GET /aliases/{alias}/history": Route(VIEWER),
    "PUT /aliases/{alias}": Route(MEMBER, {"model_id": "$model_id"}),
    "DELETE /aliases/{alias}": Route(MEMBER),
    "POST /datasets": Route(MEMBER, {"name": "new", "files": "$files"}),
    "GET /datasets": Route(VIEWER, shows="$dataset"),
    "GET /datasets/{dataset}": Route(VIEWER),
    "DELETE /datasets/{dataset}": Route(MEMBER),
    "GET /datasets/{dataset}/files": Route(VIEWER),
    "GET /datasets/{dataset}/uses": Route(VIEWER, path={"dataset": "$used_dataset"}, shows="$task_id"),
    "POST /tasks/{task_id}/datasets": Route(MEMBER, {"dataset_id": "$dataset"}),
    "GET /tasks/{task_id}/datasets": Route(VIEWER, shows="$used_dataset"),
    "POST /tasks/{task_id}/checkpoints": Route(RUNNER, {"step": 1, "files": "$files"}),
    "POST /tasks/{task_id}/checkpoints/parts": Route(
        RUNNER, {"id": "$new_id", "step": 1, "files": "$files", "index": 0, "count": 1}
    ),
    "GET /tasks/{task_id}/checkpoints": Route(VIEWER, shows="$checkpoint_id"),
    "GET /tasks/{task_id}/checkpoints/{checkpoint_id}": Route(VIEWER),
    "DELETE /tasks/{task_id}/checkpoints/{checkpoint_id}": Route(MEMBER),
    "GET /garbage": Route(MEMBER),
    "DELETE /garbage": Route(ADMIN),
    "POST /stores/checks": Route(MEMBER),
    "POST /files/lookups": Route(MEMBER, {"files": [{"digest": "$digest", "size": 15}]}, each_team=True),
    "POST /files/uploads": Route(MEMBER, {"digest": "$new_digest", "size": 15}, each_team=True),
    "PUT /files/uploads/{upload_id}/parts/{number}": Route(MEMBER, "$content", content_type=OCTETS),
    "POST /files/uploads/{upload_id}/completion": Route(MEMBER, path={"upload_id": "$sent_upload_id"}),
    "PUT /files/{digest}": Route(MEMBER, "$content", content_type=OCTETS, each_team=True),
    "GET /files/{digest}": Route(VIEWER, shows=MARK),
    "POST /files/bundles": Route(MEMBER, "$bundle", content_type=OCTETS, each_team=True),
    "POST /files/bundles/reads": Route(VIEWER, {"digests": ["$digest"]}, shows=MARK, each_team=True),
    "GET /files/{digest}/location": Route(VIEWER),
    "POST /files/{digest}/checks": Route(VIEWER),
    # Serving
    "GET /engines": Route(VIEWER),
    "POST /endpoints": Route(MEMBER, ENDPOINT),
    "GET /endpoints": Route(VIEWER, shows="$endpoint_id"),
    "GET /endpoints/{endpoint_id}": Route(VIEWER),
    "PATCH /endpoints/{endpoint_id}": Route(MEMBER, {"args": ["--new"]}),
    "DELETE /endpoints/{endpoint_id}": Route(MEMBER),
    "GET /endpoints/{endpoint_id}/revisions": Route(VIEWER),
    "POST /endpoints/{endpoint_id}/rollback": Route(
        MEMBER, {"revision": 1}, path={"endpoint_id": "$updated_endpoint_id"}
    ),
    "PUT /endpoints/{endpoint_id}/replicas/{task_id}": Route(
        RUNNER, {"stage": "model"}, path={"endpoint_id": "$starting_endpoint_id", "task_id": "$replica_id"}
    ),
    "POST /endpoints/{endpoint_id}/replicas/{task_id}/tls": Route(
        RUNNER, path={"endpoint_id": "$starting_endpoint_id", "task_id": "$replica_id"}
    ),
    "POST /endpoints/{endpoint_id}/chat": Route(
        VIEWER,
        {"messages": [{"role": "user", "content": "Hi"}]},
        path={"endpoint_id": "$answering_id"},
        shows=MARK,
    ),
    "GET /traffic": Route(VIEWER, query={"by": "endpoint"}),
    "POST /keys": Route(MEMBER, {"name": "$name", "endpoints": ["$endpoint_id"]}),
    "GET /keys": Route(VIEWER, shows="$key_id"),
    "GET /keys/{key_id}": Route(VIEWER),
    "PATCH /keys/{key_id}": Route(MEMBER, {"requests_per_minute": 60}),
    "POST /keys/{key_id}/revoke": Route(MEMBER),
    # Pipelines and sweeps
    "POST /pipelines": Route(MEMBER, "$pipeline"),
    "GET /pipelines": Route(VIEWER, shows="$pipeline_id"),
    "GET /pipelines/{pipeline_id}": Route(VIEWER),
    "DELETE /pipelines/{pipeline_id}": Route(MEMBER, path={"pipeline_id": "$ended_pipeline_id"}),
    "GET /pipelines/{pipeline_id}/definition": Route(VIEWER),
    "POST /pipelines/{pipeline_id}/rerun": Route(MEMBER, {}, path={"pipeline_id": "$ended_pipeline_id"}),
    "POST /pipelines/{pipeline_id}/abort": Route(MEMBER, {}),
    "POST /pipelines/{pipeline_id}/waiters": Route(TASK),
    "POST /sweeps": Route(MEMBER, "$sweep"),
    "GET /sweeps": Route(VIEWER, shows="$sweep_id"),
    "GET /sweeps/{sweep_id}": Route(VIEWER),
    "DELETE /sweeps/{sweep_id}": Route(MEMBER, path={"sweep_id": "$ended_sweep_id"}),
    "POST /sweeps/{sweep_id}/abort": Route(MEMBER, {}),
    "POST /sweeps/{sweep_id}/waiters": Route(TASK),
    # Events and webhooks
    "GET /events": Route(VIEWER, query={"last": 500}),
    "GET /events/stream": Route(VIEWER),
    "POST /webhooks": Route(MEMBER, "$webhook", each_team=True),
    "GET /webhooks": Route(VIEWER, shows="$webhook_id"),
    "GET /webhooks/{webhook_id}": Route(VIEWER),
    "PATCH /webhooks/{webhook_id}": Route(MEMBER, {"label": "new"}),
    "DELETE /webhooks/{webhook_id}": Route(MEMBER),
    "POST /webhooks/{webhook_id}/rotate": Route(MEMBER, {}),
    "POST /webhooks/{webhook_id}/ping": Route(MEMBER, {}),
    "GET /webhooks/{webhook_id}/deliveries": Route(VIEWER, shows="$delivery_id"),
    "GET /webhooks/{webhook_id}/deliveries/{delivery_id}": Route(VIEWER),
    "GET /webhooks/{webhook_id}/deliveries/{delivery_id}/body": Route(VIEWER),
    "POST /webhooks/{webhook_id}/deliveries/{delivery_id}/redeliver": Route(MEMBER),
}

for _service in API_SERVICES:
    _letters = f"/services/{_service}/dead-letters"
    _letter = {"letter_id": lambda records, service=_service: records.dead_letter(service)}
    ROUTES |= {
        f"GET {_letters}": Route(OPERATOR),
        f"GET {_letters}/{{letter_id}}": Route(OPERATOR, path=_letter),
        f"DELETE {_letters}/{{letter_id}}": Route(OPERATOR, path=_letter),
        # The gateway applies no messages, so a letter that is put there fails again.
        f"POST {_letters}/{{letter_id}}/replay": Route(
            OPERATOR, path=_letter, status={"gateway": 409}.get(_service)
        ),
    }
