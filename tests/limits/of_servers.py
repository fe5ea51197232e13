"""Trials over the network. Each is given team red's records and a size."""

import asyncio
import gzip
import hashlib
import json
import socket
import zlib
from urllib.parse import urlsplit

import nats

from crossdock._api import new_id
from crossdock._tracking import records as spooled
from crossdock_proto.requests import REQUEST_TYPES
from tests.api.calls import Call, bearer, rightful
from tests.api.records import QUEUE, batch_of
from tests.api.routes import ROUTES
from tests.fuzz.sdk_targets import sealed
from tests.gateway.browsers import Browser
from tests.limits.page import Refused, Trial

_REFUSALS = (400, 409, 413, 422, 431)


def judged(answer, taken=()):
    """`taken` has words of a refusal that only comes once the limit has been passed."""
    if answer.status < 300 or any(words in answer.text for words in taken):
        return json.loads(answer.text) if answer.text.startswith("{") else None
    assert answer.status in _REFUSALS, answer
    raise Refused(answer.text)


def send(records, name, body=None, *, query=None, taken=(), **changes):
    """The route's request that works, with these fields or bytes in its body."""
    call = Call.of(name, ROUTES[name], records).but(**changes)
    if body is not None:
        call = call.but(body=call.body | body if isinstance(body, dict) else body)
    call = call.but(query=call.query | (query or {}))
    return judged(call.send(records.site.stack.url, rightful(ROUTES[name].who, records), timeout=170), taken)


def fields(name, make, says=None, taken=()):
    return Trial(lambda records, size: send(records, name, make(size), taken=taken), says)


def asked(name, make):
    return Trial(lambda records, size: send(records, name, query=make(size)))


def draft(make, says=None):
    return fields("POST /tasks", lambda size: {"enqueue": None} | make(size), says)


def names(count):
    return [f"n{number}" for number in range(count)]


def nested(levels, inner=1):
    for _ in range(levels):
        inner = {"a": inner}
    return inner


def padded(body, size):
    return json.dumps(body).encode().ljust(size)


def up_to(fill):
    """`fill` makes one more of something, which is still there for the next size."""

    def attempt(records, size):
        made = vars(records).setdefault("made", [])
        while len(made) < size:
            made.append(fill(records, len(made)))

    return Trial(attempt)


def head(records, size):
    address = urlsplit(records.site.stack.url)
    with socket.create_connection((address.hostname, address.port), timeout=60) as connection:
        start = b"GET /api/v1/info HTTP/1.1\r\nConnection: close\r\nPadding: "
        connection.sendall(start.ljust(size - 4, b"a") + b"\r\n\r\n")
        answer = connection.makefile("rb").read().decode()
    if not answer.startswith("HTTP/1.1 200"):
        assert answer.startswith("HTTP/1.1 431"), answer
        raise Refused(answer)


def json_values(records, size):
    """The body, its one field, that field's one field, and the items of its list."""
    send(
        records,
        "PATCH /tasks/{task_id}",
        json.dumps({"parameters": {"a": [0] * (size - 3)}}).encode(),
        taken=["1048576 char"],
    )


def json_levels(records, size):
    send(
        records, "PATCH /tasks/{task_id}", {"patch": {"runtime": nested(size - 2)}}, taken=["the patch nests"]
    )


def over_nats(records, size):
    async def ask():
        async with await nats.connect(records.site.stack.public_nats_url) as bus:
            headers = bearer(records.api) | {"Idempotency-Key": new_id()}
            body = padded(ROUTES["POST /tasks"].body, size)
            return json.loads((await bus.request(REQUEST_TYPES[0].subject, body, 60, headers=headers)).data)

    if error := asyncio.run(ask()).get("error"):
        raise Refused(error["message"])


def send_batch(records, body):
    send(records, "POST /attempts/{attempt_id}/batches", body, query={"source": new_id()})


def filler(size):
    """One record, of a kind that is passed over."""
    return sealed(b"\xff" + bytes(size - 11))


def batch_bytes(records, size):
    whole, rest = divmod(size - 11, 2**17)
    send_batch(records, zlib.compress(filler(2**17) * whole + filler(rest + 11)))


def series(records, size):
    send_batch(records, batch_of(*(spooled.Scalars("t", name, [1], [1], [1]) for name in names(size))))
    for line in records.site.stack.console(records.task_id, records.api):
        raise Refused(line)


def whole_file(records, size):
    content = bytes(size)
    send(records, "PUT /files/{digest}", content, parts={"digest": hashlib.sha256(content).hexdigest()})


def bundle(records, size):
    contents = [name.encode() for name in names(size)]
    entries = (
        b"%s %d\n%s" % (hashlib.sha256(each).hexdigest().encode(), len(each), each) for each in contents
    )
    send(records, "POST /files/bundles", b"".join(entries))


def manifest(name, paths):
    return Trial(
        lambda records, size: send(
            records, name, {"files": [records.files[0] | {"path": path} for path in paths(size)]}
        )
    )


def alias(records, number):
    send(records, "PUT /aliases/{alias}", parts={"alias": f"{records.name}@a{number}"})


def at_the_router(records, body, **headers):
    """Any model's name is looked up only once the body has been read."""
    call = Call("POST", "/v1/completions", body=body, headers=headers, root="")
    judged(call.send(records.site.stack.router_url, bearer(records.api)), taken=["model_not_found"])


def pipeline(records, steps, **more):
    """All wait for the first, which nothing runs."""
    first = records.pipeline["steps"][0]
    rest = [first | {"name": name, "parents": parents} for name, parents in steps]
    made = send(records, "POST /pipelines", {"steps": [first, *rest], **more})
    records.api.post(f"/pipelines/{made['id']}/abort")


def links(records, size):
    roots = names(250)
    whole, rest = divmod(size - len(roots), len(roots))
    joins = [(f"j{number}", roots if number < whole else roots[:rest]) for number in range(whole + 1)]
    pipeline(records, [*((name, ["one"]) for name in roots), *joins])


def sweep(make):
    def attempt(records, size):
        space = {f"Args/{records.name}": {"values": make(size).pop("values", [1])}}
        more = {name: value for name, value in make(size).items() if name != "values"}
        made = send(records, "POST /sweeps", {"space": space, "method": "grid", **more})
        records.api.post(f"/sweeps/{made['id']}/abort")

    return Trial(attempt)


def webhook_url(records, size):
    send(records, "PATCH /webhooks/{webhook_id}", {"url": records.webhook["url"].ljust(size, "a")})
    records.api.delete(f"/webhooks/{records.webhook_id}")
    del records.webhook_id


def as_blue(name, body):
    """Red's other trials make some too."""

    def fill(records, number):
        call = Call(*name.split(), body=body(records, number))
        judged(call.send(records.site.stack.url, bearer(records.site.stack.api_for("blue"))))

    return up_to(fill)


def blue_endpoint(records, number):
    if not number:
        blue = type(records)(records.site)
        blue.api = records.site.stack.api_for("blue")
        records.blue_model_id = blue.model_id
    return ROUTES["POST /endpoints"].body | {"model_id": records.blue_model_id, "name": f"e{number}"}


def session(records, _):
    with records.answering():
        send(records, "POST /tasks/{task_id}/sessions")


def sign_ins(records, size):
    first, *_ = [Browser(records.site.stack, token=records.token) for _ in range(size)]
    if (answer := first.ask("GET", "/whoami")).status != 200:
        raise Refused(answer.data.decode())


def setup(make, says=None, taken=()):
    def attempt(records, size):
        text = make(size)
        if isinstance(text, dict):
            known = json.loads(records.setup_text)
            text = json.dumps({part: known[part] | text.get(part, {}) for part in known})
        send(records, "PUT /setup", {"text": text}, taken=taken)

    return Trial(attempt, says)


def among(part, value, known):
    return setup(lambda size: {part: dict.fromkeys(names(size - known), value)})


def aliased_values(size):
    """The root, a list of 999 and an outer list, with as many aliases of the first as fit."""
    whole, rest = divmod(size - 1002, 1000)
    return f"a: &a [{'0,' * 999}]\nb: [{'*a,' * whole}{'0,' * rest}]"


def aliased_text(size):
    whole, rest = divmod(size - 2 - 2**16, 2**16)
    return f"a: &a {'x' * 2**16}\nb: [{'*a,' * whole}'{'x' * rest}']"


def slurm_queue(sbatch):
    cluster = {"kind": "slurm", "capacity": {"cpu": 1}, "workdir": "/scratch", "external": True}
    return {
        "clusters": {"hpc": cluster},
        "queues": {"hpc": {"targets": [{"cluster": "hpc", "sbatch": sbatch}]}},
    }


HOST = {"kind": "host", "capacity": {"cpu": 1}, "external": True}
TARGET = {"cluster": QUEUE}
UNKNOWN = ["no such setting"]
EDIT = "PATCH /tasks/{task_id}"
CONSOLE = "GET /tasks/{task_id}/console"

TRIALS = {
    "A request's line and headers": Trial(head),
    "A request's body": fields("POST /projects", lambda size: padded({"name": "large"}, size)),
    "Values in a JSON body": Trial(json_values),
    "Nesting of a JSON body": Trial(json_levels),
    "Items in a page": asked("GET /tasks", lambda size: {"limit": size}),
    "A long poll": asked("GET /events", lambda size: {"wait": size, "last": 1}),
    "A request over NATS": Trial(over_nats),
    "An `Idempotency-Key`": Trial(
        lambda records, size: send(records, "POST /tasks", headers={"Idempotency-Key": "k" * size})
    ),
    "A duration": draft(lambda size: {"time_limit": size}),
    "A name or tag": draft(lambda size: {"name": "é" * size, "tags": ["é" * size]}),
    "A line of text": fields("POST /tokens", lambda size: {"label": "é" * size}),
    "A comment, variable or parameter's value": draft(
        lambda size: {"comment": "a" * size, "env": {"A": "a" * size}}
    ),
    "Tags": draft(lambda size: {"tags": names(size)}),
    "Words in a command": draft(lambda size: {"command": names(size)}),
    "Variables": draft(lambda size: {"env": dict.fromkeys(names(size), "a")}),
    "Secrets of a task": draft(lambda size: {"secrets": names(size)}),
    "A secret": fields("PUT /secrets/{name}", lambda size: {"value": "é" * size}),
    "Sections of parameters": draft(lambda size: {"parameters": {name: {} for name in names(size)}}),
    "Parameters in a section": draft(
        lambda size: {"parameters": {"a": {name: {"value": "1"} for name in names(size)}}}
    ),
    "Configuration objects": draft(
        lambda size: {"configuration": {name: {"value": "1"} for name in names(size)}}
    ),
    "Artifacts of a task": fields(
        EDIT, lambda size: {"patch": {"artifacts": {name: {"uri": "a"} for name in names(size)}}}
    ),
    "Metadata of an artifact": fields(
        EDIT, lambda size: {"patch": {"artifacts": {"a": {"metadata": dict.fromkeys(names(size), "a")}}}}
    ),
    "Datasets that a task declares": draft(
        lambda size: {"datasets": [{"name": name} for name in names(size)]}
    ),
    "Volumes of a task": draft(lambda size: {"volumes": [{"name": name} for name in names(size)]}),
    "Nodes of a task": draft(lambda size: {"nodes": size}),
    "Processes on a node": draft(lambda size: {"launcher": "torchrun", "processes": size}),
    "Retries": draft(lambda size: {"retries": size}),
    "Nesting of a patch": fields(EDIT, lambda size: {"patch": {"runtime": nested(size)}}),
    "Conditions in a list": asked(
        "GET /tasks", lambda size: {"where": [f"param:a/{name}=1" for name in names(size)]}
    ),
    "Sorts in a list": asked(
        "GET /tasks", lambda size: {"sort": [f"param:a/{name}" for name in names(size)]}
    ),
    "Columns in `/tasks/rows`": asked(
        "GET /tasks/rows", lambda size: {"column": [f"param:a/{name}" for name in names(size)]}
    ),
    "A batch": Trial(batch_bytes),
    "Records in a batch": Trial(lambda records, size: send_batch(records, zlib.compress(filler(11) * size))),
    "A record": Trial(lambda records, size: send_batch(records, zlib.compress(filler(size + 11)))),
    "Series and single values of a task": Trial(series),
    "Points of a series in one answer": asked(
        "GET /tasks/{task_id}/scalars", lambda size: {"max_samples": size}
    ),
    "The text of a search": asked(CONSOLE, lambda size: {"search": "a" * size}),
    "A file": fields("POST /files/uploads", lambda size: {"size": size}),
    "A file in one request": Trial(whole_file),
    "Files in a bundle": Trial(bundle),
    "Files in a model or checkpoint": manifest("POST /models", names),
    "Files in a dataset": manifest("POST /datasets", names),
    "The request that makes a dataset": Trial(
        lambda records, size: send(
            records, "POST /datasets", padded({"name": "a", "files": records.files}, size)
        )
    ),
    "A file's path": manifest("POST /models", lambda size: [("a" * 99 + "/") * 10 + "a" * (size - 1000)]),
    "A dataset's name": fields("POST /datasets", lambda size: {"name": "é" * 64 + "a" * (size - 128)}),
    "Aliases of a name": up_to(lambda records, number: alias(records, number) if number else records.alias),
    "Checkpoints that a task keeps": fields("POST /tasks/{task_id}/checkpoints", lambda size: {"keep": size}),
    "Endpoints of a team": as_blue("POST /endpoints", blue_endpoint),
    "Replicas of an endpoint": fields("POST /endpoints", lambda size: {"replica_count": size}),
    "Arguments of an engine": fields("POST /endpoints", lambda size: {"args": names(size)}),
    "Keys of a team": as_blue("POST /keys", lambda _, number: {"name": f"k{number}", "all_endpoints": True}),
    "Messages in a chat through the gateway": fields(
        "POST /endpoints/{endpoint_id}/chat",
        lambda size: {"messages": [{"role": "user", "content": "a"}] * size},
        taken=['"unavailable"'],
    ),
    "A body at the router": Trial(
        lambda records, size: at_the_router(
            records, gzip.compress(padded({"model": "none"}, size), 1), **{"Content-Encoding": "gzip"}
        )
    ),
    "Fields at the top of such a body": Trial(
        lambda records, size: at_the_router(records, {"model": "none"} | dict.fromkeys(names(size - 1)))
    ),
    "Steps": Trial(lambda records, size: pipeline(records, [(name, ["one"]) for name in names(size - 1)])),
    "Parents and references, over all steps": Trial(links),
    "Parameters of a pipeline": Trial(
        lambda records, size: pipeline(records, [], parameters=dict.fromkeys(names(size), 1))
    ),
    "A pipeline's parameter or argument": Trial(
        lambda records, size: pipeline(records, [], parameters={"a": "a" * (size - 2)})
    ),
    "Nesting of such a value": Trial(
        lambda records, size: pipeline(records, [], parameters={"a": nested(size)})
    ),
    "Trials of a sweep": sweep(lambda size: {"max_trials": size}),
    "Trials at once": sweep(lambda size: {"parallel": size}),
    "Values of a dimension": sweep(lambda size: {"values": list(range(size)), "method": "random"}),
    "Webhooks of a team": as_blue("POST /webhooks", lambda records, _: records.webhook),
    "A webhook's URL": Trial(webhook_url),
    "Projects in a webhook or feed": asked("GET /events", lambda size: {"project": names(size)}),
    "Sessions on one node of a task": up_to(session),
    "A session's batch": fields("PUT /sessions/{session_id}/batches/{number}", bytes),
    "Sign-ins of a token": Trial(sign_ins, "sign-in has ended"),
    "The set-up file": Trial(
        lambda records, size: send(records, "PUT /setup", {"text": records.setup_text.ljust(size)})
    ),
    "Nesting of the file": setup(lambda size: json.dumps(nested(size)), taken=UNKNOWN),
    "Values in the file": setup(aliased_values, taken=UNKNOWN),
    "Text in the file": setup(aliased_text, taken=UNKNOWN),
    "Clusters": among("clusters", HOST, 1),
    "Queues": among("queues", {"targets": [TARGET]}, 1),
    "Teams": among("teams", {}, 3),
    "Targets of a queue": setup(
        lambda size: {
            "clusters": dict.fromkeys(names(size), HOST),
            "queues": {"wide": {"targets": [{"cluster": name} for name in names(size)]}},
        }
    ),
    "A team's or cluster's name": setup(lambda size: {"teams": {"a" * size: {}}}),
    "Jobs in a launcher's report": fields(
        "POST /clusters/{name}/reports",
        lambda size: {"jobs": [{"attempt_id": new_id(), "state": "running"} for _ in range(size)]},
    ),
    "Directives of sbatch": setup(lambda size: slurm_queue({f"option-{name}": "a" for name in names(size)})),
    "A directive's value": setup(lambda size: slurm_queue({"comment": "a" * size})),
}
