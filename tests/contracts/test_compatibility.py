"""Today's contracts keep the baseline's promises, and the check that says so can tell."""

import json

import pytest

from contract_tools import asyncapi, baseline
from contract_tools.operation_breaks import breaks
from crossdock_proto.catalogue import message_types
from proto import generate

TEXTS = {name: (generate.FOLDER / name).read_text() for name in baseline.NAMES}
HTTP, BUS = baseline.NAMES
GONE = object()
STRING, NULL = {"type": "string"}, {"type": "null"}
CREATE, LIST = ("paths", "/api/v1/tasks", "post"), ("paths", "/api/v1/tasks", "get")
CLUSTERS = ("components", "schemas", "ClusterWork", "properties", "cluster")


def schema(name, *rest):
    return ("components", "schemas", name, *rest)


def field(name, field_name, *rest):
    return schema(name, "properties", field_name, *rest)


def plus(*items):
    return lambda old: [*old, *items]


def minus(item):
    return lambda old: [each for each in old if each != item]


def parameter(name, /, **changes):
    return lambda old: [each | changes if each["name"] == name else each for each in old]


def renamed(old_name, new_name):
    return lambda old: json.loads(json.dumps(old).replace(old_name, new_name))


def changed(name, place, value):
    """The real document, with `value`, or what `value` makes of the old one, at `place`."""
    holder = root = {"document": json.loads(TEXTS[name])}
    *steps, last = ("document", *place)
    for step in steps:
        holder = holder[step]
    if value is GONE:
        del holder[last]
    else:
        holder[last] = value(holder[last]) if callable(value) else value
    assert root["document"] != json.loads(TEXTS[name])
    return root["document"]


def variant(kind):
    return {"type": "object", "properties": {"kind": STRING | {"const": kind}}}


NEW_QUERY = {"name": "colour", "in": "query", "schema": STRING}
BREAKING = [
    (HTTP, CREATE, GONE, "POST /api/v1/tasks: removed"),
    (HTTP, (*CREATE, "responses"), renamed('"201"', '"200"'), "POST /api/v1/tasks: no longer answers 201"),
    (HTTP, (*CREATE, "responses"), renamed("application/json", "text/csv"), "answer 201: removed"),
    (HTTP, (*CREATE, "requestBody"), renamed("application/json", "text/csv"), "tasks: body: removed"),
    (HTTP, (*LIST, "requestBody"), {"required": True}, "no longer works with no body"),
    (HTTP, ("paths", "/api/v1/runner", "get", "security"), [{"HTTPBearer": []}], "works with no token"),
    (HTTP, field("Task", "team"), GONE, "GET /api/v1/tasks: answer 200.items[].team: removed"),
    (HTTP, field("Attempt", "number"), GONE, "answer 201.attempts[].number: removed"),
    (HTTP, field("Task", "warnings"), GONE, "warnings: removed"),
    (HTTP, field("Problem", "code"), GONE, "answer 4XX.error.code: removed"),
    (HTTP, field("SeriesSummary", "last"), GONE, "metrics.series{}{}.last: removed"),
    (HTTP, field("Task", "version"), STRING, "version: may now be string, and was integer"),
    (HTTP, field("Task", "version", "type"), "number", "version: may now be number"),
    (HTTP, field("Task", "version"), {}, "version: may now be anything"),
    (HTTP, field("Task", "team"), {"anyOf": [STRING, NULL]}, "team: may now be null"),
    (HTTP, field("Task", "team", "type"), ["string", "null"], "team: may now be null"),
    (HTTP, field("Task", "warnings", "items"), {"type": "object"}, "warnings[]: may now be object"),
    (HTTP, field("Task", "created_at", "format"), GONE, "created_at: is no longer a date-time"),
    (HTTP, schema("Task", "required"), minus("team"), "team: may now be absent"),
    (HTTP, schema("TaskStatus", "enum"), renamed("completed", "done"), 'status: is never "completed"'),
    (HTTP, (*CLUSTERS, "oneOf"), lambda old: old[:-1], 'cluster.kind: is never "kubernetes"'),
    (HTTP, (*CLUSTERS, "oneOf"), plus({"type": "object"}), "cluster.kind: removed"),
    (HTTP, field("SlurmCluster", "ssh"), GONE, "cluster.ssh: removed"),
    (HTTP, (*LIST, "parameters"), parameter("queue", name="lane"), "query queue: removed"),
    (HTTP, (*LIST, "parameters"), parameter("queue", required=True), "query queue: now required"),
    (HTTP, (*LIST, "parameters"), plus(NEW_QUERY | {"required": True}), "query colour: now required"),
    (HTTP, (*LIST, "parameters"), renamed('"default": 50', '"default": 20'), "default was 50 and is 20"),
    (HTTP, field("NewTask", "retries"), GONE, "POST /api/v1/tasks: body.retries: removed"),
    (HTTP, schema("NewTask", "required"), plus("command"), "body.command: now required"),
    (HTTP, field("NewTask", "type", "default"), "custom", 'type: the default was "training" and is "custom"'),
    (HTTP, field("NewTask", "time_limit", "anyOf"), minus(STRING), "time_limit: no longer takes string"),
    (HTTP, field("NewTask", "time_limit", "anyOf"), minus(NULL), "time_limit: no longer takes null"),
    (HTTP, field("NewTask", "time_limit"), renamed("number", "integer"), "no longer takes number"),
    (HTTP, schema("TaskType", "enum"), minus("qc"), 'body.type: no longer takes "qc"'),
    (HTTP, field("NewTask", "project", "enum"), ["Default"], 'project: now takes only ["Default"]'),
    (HTTP, field("NewTask", "name", "pattern"), "^a", "name: has the new pattern ^a"),
    (HTTP, field("NewTask", "id", "pattern"), "^a", "id: has the new pattern ^a"),
    (HTTP, field("NewTask", "nodes", "maximum"), 8, "nodes: has the tighter maximum 8"),
    (HTTP, field("NewTask", "retries"), renamed("minimum", "exclusiveMinimum"), "tighter exclusiveMinimum"),
    (HTTP, field("NewTask", "name", "maxLength"), 9, "name: has the tighter maxLength 9"),
    (HTTP, field("NewTask", "tags", "minItems"), 1, "tags: has the tighter minItems 1"),
    (HTTP, field("NewTask", "tags", "items", "maxLength"), 9, "tags[]: has the tighter maxLength"),
    (HTTP, field("NewTask", "env"), renamed("A-Za-z_", "A-Z"), "env{key}: has the new pattern"),
    (HTTP, field("TaskEdit", "patch", "additionalProperties"), False, "patch: no longer takes other fields"),
    (HTTP, field("TaskEdit", "patch", "additionalProperties"), STRING, "patch{}: no longer takes anything"),
    (BUS, ("operations", "task.failed"), GONE, "event.task.failed.{scope}: removed"),
    (BUS, ("channels", "task.failed", "address"), "failures", "event.task.failed.{scope}: removed"),
    (
        BUS,
        ("channels", "task.failed"),
        renamed("failed.v1", "failed.v2"),
        'type: is never "crossdock.task.failed.v1"',
    ),
    (BUS, ("operations", "task.failed", asyncapi.FOR_TEAMS), False, "no longer reaches teams"),
    (BUS, ("channels", "task.failed"), renamed("TaskState", "SetupState"), "message.data.status: removed"),
    (BUS, field("Message", "sequence"), GONE, "message.sequence: removed"),
    (BUS, field("TaskState", "version"), STRING, "message.data.version: may now be string"),
    (BUS, schema("TaskState", "required"), minus("queue"), "message.data.queue: may now be absent"),
    (BUS, ("operations", "request.task.clone"), GONE, "request.task.clone.{task_id}: removed"),
    (
        BUS,
        schema("RequestHeaders-Input", "required"),
        plus("traceparent"),
        "headers.traceparent: now required",
    ),
    (BUS, field("EnqueueRequest-Input", "nodes", "maximum"), 8, "enqueue: body.nodes: has the tighter"),
    (BUS, field("TaskReceipt", "queue"), GONE, "receipt.queue: removed"),
]
HARMLESS = [
    (HTTP, ("paths", "/api/v1/new"), {"get": {"responses": {"204": {}}}}),
    (HTTP, (), renamed("ErrorBody", "Refusal")),
    (HTTP, ("paths",), renamed("task_id", "id")),
    (HTTP, ("paths",), renamed("Idempotency-Key", "idempotency-key")),
    (HTTP, (*CREATE, "summary"), "Other words"),
    (HTTP, (*CREATE, "requestBody", "required"), False),
    (HTTP, (*LIST, "parameters"), plus(NEW_QUERY)),
    (HTTP, (*LIST, "parameters"), lambda old: old[::-1]),
    (HTTP, field("Task", "colour"), STRING),
    (HTTP, schema("Task", "required"), plus("warnings")),
    (HTTP, field("Task", "queue"), STRING),
    (HTTP, field("Task", "queue"), {"type": ["null", "string"]}),
    (HTTP, field("Task", "status"), lambda old: {"allOf": [old]}),
    (HTTP, field("Task", "nodes", "default"), 2),
    (HTTP, field("Task", "name", "maxLength"), 9),
    (HTTP, schema("TaskStatus", "enum"), plus("paused")),
    (HTTP, (*CLUSTERS, "oneOf"), plus(variant("cloud"))),
    (HTTP, (*CLUSTERS, "oneOf"), lambda old: old[::-1]),
    (HTTP, field("NewTask", "colour"), STRING),
    (HTTP, schema("NewTask", "required"), minus("name")),
    (HTTP, field("NewTask", "nodes", "type"), "number"),
    (HTTP, field("NewTask", "nodes", "maximum"), 10**6),
    (HTTP, field("NewTask", "name"), {"anyOf": [STRING, NULL]}),
    (HTTP, field("NewTask", "id", "pattern"), GONE),
    (HTTP, field("NewTask", "parent", "default"), None),
    (BUS, (), renamed("TaskState", "TaskInBrief")),
    (BUS, (), renamed("{scope}", "{whose}")),
    (BUS, ("operations", "setup.applied", asyncapi.FOR_TEAMS), True),
    (BUS, field("Message", "tracestate"), STRING),
    (BUS, field("TaskState", "colour"), STRING),
    (BUS, field("RequestHeaders-Input", "tracestate"), STRING),
]


@pytest.fixture(scope="module")
def released():
    """What `make baseline` would promise today."""
    return {name: json.loads(baseline.written(json.loads(text))) for name, text in TEXTS.items()}


@pytest.mark.parametrize("name", baseline.NAMES)
def test_todays_contract_breaks_no_consumer_of_the_baseline(name):
    if found := breaks(baseline.promised(name), json.loads(TEXTS[name])):
        advice = "Add the new beside the old instead; see proto/README.md."
        pytest.fail(
            "\n".join([f"{name} breaks what proto/baseline promises:", *found, advice]), pytrace=False
        )


@pytest.mark.parametrize(("name", "place", "value", "line"), BREAKING, ids=[case[-1] for case in BREAKING])
def test_a_break_is_caught(released, name, place, value, line):
    assert line in "\n".join(breaks(released[name], changed(name, place, value)))


@pytest.mark.parametrize(("name", "place", "value"), HARMLESS)
def test_a_harmless_change_passes(released, name, place, value):
    assert breaks(released[name], changed(name, place, value)) == []


def test_a_schema_that_holds_itself_is_compared():
    old, new = (
        changed(BUS, field("TaskState", "child"), {"$ref": "#/components/schemas/TaskState"}) for _ in "12"
    )
    assert breaks(old, new) == []
    del new["components"]["schemas"]["TaskState"]["properties"]["user"]
    assert any(line.endswith("message.data.user: removed") for line in breaks(old, new))


def test_the_baseline_drops_prose_but_not_fields_that_are_named_like_it(released):
    schemas = released[HTTP]["components"]["schemas"]
    assert not schemas["Project"].keys() & {"title", "description"}
    assert schemas["Project"]["properties"]["description"] == {
        "type": "string",
        "maxLength": 2**20,
        "default": "",
    }
    assert "tags" in schemas["Task"]["properties"]


def test_the_catalogue_has_each_message_under_its_audience():
    page = (generate.FOLDER.parent / "docs/event-catalogue.md").read_text()
    for_teams, rest = page.split("## Events for operators")
    for kind in message_types():
        assert f"| `{kind.name}` | {kind.summary} |" in (for_teams if kind.for_teams else rest)
