"""Trials of endpoints, and of what a router has in hand."""

import http.client
import json
import select
from contextlib import ExitStack, closing
from pathlib import Path
from urllib.parse import urlsplit

from crossdock_chassis import open_files
from tests.api.calls import Answer, Call, bearer
from tests.api.records import QUEUE, Records
from tests.harness.serving import COMMAND
from tests.harness.waiting import wait_until
from tests.limits.page import Refused, Trial
from tests.limits.sized import judged, names, padded, send

_COPIES = """
INSERT INTO endpoints (id, team, name, names, task_ids, version, record)
SELECT md5(copy), team, copy, ARRAY[copy], task_ids, version,
    record || jsonb_build_object('id', md5(copy), 'name', copy)
FROM endpoints, generate_series(1, $2 - (SELECT count(*) FROM endpoints WHERE team = 'blue')) AS number,
    concat('copy', number) AS copy
WHERE id = $1"""
_BODY = 2**24


def endpoints(records, size):
    """Of team blue. All but the first and the last are copies, made by SQL."""
    if not hasattr(records, "blue"):
        records.blue = Records(records.site)
        records.blue.api = records.site.stack.api_for("blue")
    blue = records.blue
    records.site.sql("serving-manager", _COPIES, blue.endpoint_id, size - 1)
    send(blue, "POST /endpoints", {"name": f"last{size}"})
    assert len(list(blue.api.pages("/endpoints"))) == size


def adapters(records, size):
    """The last comes in an edit, so that no one request has too many."""
    config = records._stored("adapter_config.json", b'{"peft_type": "LORA", "r": 4}')
    adapter = records.api.post("/models", {"name": "lora", "files": [config], "parent": records.model_id})
    *first, last = (f"{name}-of-{size}" for name in names(size))
    new = {"engine": {"command": [*COMMAND, "{adapters}"]}, "adapters": dict.fromkeys(first, adapter["id"])}
    parts = {"endpoint_id": send(records, "POST /endpoints", new)["id"]}
    edited = send(records, "PATCH /endpoints/{endpoint_id}", {"adapters": {last: adapter["id"]}}, parts=parts)
    assert len(edited["adapters"]) == size


def to_the_router(records, exits):
    address = urlsplit(records.site.stack.router_url)
    return exits.enter_context(closing(http.client.HTTPConnection(address.netloc, timeout=120)))


def await_read(records):
    """Until the router has taken all that was sent to it: the kernel's queues are empty, and it has had a turn."""
    port = f":{urlsplit(records.site.stack.router_url).port:04X}"

    def queued():
        for line in Path("/proc/net/tcp").read_text().splitlines()[1:]:
            _, local, remote, _, queues, *_ = line.split()
            unsent, unread = (int(each, 16) for each in queues.split(":"))
            yield unread * local.endswith(port) + unsent * remote.endswith(port)

    wait_until(lambda: not any(queued()))
    judged(Call("GET", "/healthz", root="").send(records.site.stack.router_url, {}))


def judge_all(connections, taken):
    """One at most may be refused. The others' answers have the words `taken`."""
    responses = (each.getresponse() for each in connections)
    answers = [Answer(each.status, each.read().decode()) for each in responses]
    if others := [answer for answer in answers if taken not in answer.text]:
        [(status, text)] = others
        assert status == 503, text
        raise Refused(text)


def bodies(records, size):
    """Three teams each take half of what is left, in uploads that end only once all have arrived."""
    shares = {"red": size // 2, "blue": size // 4, "default": -(-size // 8)}
    with ExitStack() as exits:
        uploads = []
        for team, share in shares.items():
            whole, rest = divmod(share, _BODY)
            for length in [_BODY] * (whole - 1) + [_BODY + rest]:
                uploads.append(upload := to_the_router(records, exits))
                headers = bearer(records.site.stack.api_for(team)) | {"Transfer-Encoding": "chunked"}
                chunk = b"%x\r\n%s\r\n" % (length, padded({"model": "none"}, length))
                upload.request("POST", "/v1/completions", chunk, headers)
            await_read(records)
        for upload in uploads:
            if not select.select([upload.sock], [], [], 0)[0]:
                upload.send(b"0\r\n\r\n")
        judge_all(uploads, "model_not_found")


def held(records, size):
    """Nothing starts the endpoint's replica, and its deletion answers those that wait."""
    open_files.raise_limit()
    records.site.puppet.send()
    endpoint = send(records, "POST /endpoints", {"name": f"held{size}", "queue": QUEUE, "replica_count": 1})
    known = Call("GET", f"/v1/models/{endpoint['name']}", root="")
    judged(known.send(records.site.stack.router_url, bearer(records.api)))
    with ExitStack() as exits:
        calls = [to_the_router(records, exits) for _ in range(size)]
        for call in calls:
            call.request(
                "POST", "/v1/completions", json.dumps({"model": endpoint["name"]}), bearer(records.api)
            )
        await_read(records)
        records.api.delete(f"/endpoints/{endpoint['id']}")
        judge_all(calls, "is no longer served")


def event(records, size):
    """The event has the usage. The caller did not ask for that, so a router that reads it leaves it out."""
    body = {"model": records.answering_endpoint["name"], "prompt": "long", "stream": True, "max_tokens": size}
    call = Call("POST", "/v1/completions", body=body, root="")
    answer = call.send(records.site.stack.router_url, bearer(records.api))
    assert answer.status == 200, answer
    if answer.text:
        assert len(answer.text) == size
        raise Refused(answer.text.rstrip())


TRIALS = {
    "Endpoints of a team": Trial(endpoints),
    "Adapters of an endpoint": Trial(adapters),
    "All bodies in a router": Trial(bodies),
    "Requests that wait for an endpoint": Trial(held),
    "An event of an engine's stream": Trial(event, '^data: .*"usage"'),
}
