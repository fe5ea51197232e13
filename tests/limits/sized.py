"""Requests of a given size, for the trials of servers. Each is given team red's records."""

import asyncio
import hashlib
import json
import socket
import zlib
from urllib.parse import urlsplit

import nats
import urllib3

from crossdock._api import new_id
from crossdock._tracking import records as spooled
from crossdock_proto.requests import REQUEST_TYPES
from tests.api.calls import Call, bearer, rightful
from tests.api.records import batch_of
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


def up_to(fill, says=None):
    """`fill` makes one more of something, which is still there for the next size."""

    def attempt(records, size):
        made = vars(records).setdefault("made", [])
        while len(made) < size:
            made.append(fill(records, len(made)))

    return Trial(attempt, says)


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


def hosted_path(records, size):
    body, kind = urllib3.encode_multipart_formdata({"p" * size: b"bytes"})
    call = Call("POST", "/files", body=body, content_type=kind, root="/clearml")
    judged(call.send(records.site.stack.url, rightful(ROUTES["POST /tasks"].who, records)))
