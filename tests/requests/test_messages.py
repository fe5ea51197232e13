"""Enqueueing by one NATS message."""

import asyncio
import codecs
import json
from pathlib import Path
from urllib.parse import urlsplit

import asyncpg

from crossdock._api import new_id
from crossdock_gateway.request_desk import MOST_AT_ONCE
from tests.harness.waiting import eventually, wait_until

ENQUEUE = "crossdock.v1.request.task.enqueue"
EXAMPLE = Path(__file__).parents[2] / "examples/integrations/enqueue.py"


def logs(stack):
    return "".join(path.read_text(errors="replace") for path in (stack.home / "logs").iterdir())


def raw_message(subject, reply, headers, body):
    sizes = b"%d %d" % (len(headers), len(headers + body))
    return b"HPUB %b %b %b\r\n%b%b\r\n" % (subject, reply, sizes, headers, body)


def header_block(headers):
    return b"NATS/1.0\r\n%b\r\n" % "".join(f"{name}: {value}\r\n" for name, value in headers.items()).encode()


async def send_raw(stack, messages):
    """Past any client's checks."""
    url = urlsplit(stack.public_nats_url)
    reader, writer = await asyncio.open_connection(url.hostname, url.port)
    hello = {"user": url.username, "pass": url.password, "headers": True, "verbose": False, "pedantic": False}
    writer.write(b"CONNECT %b\r\n%bPING\r\n" % (json.dumps(hello).encode(), b"".join(messages)))
    assert b"-ERR" not in await reader.readuntil(b"PONG\r\n")
    writer.close()


async def test_the_same_message_three_times_makes_one_task_that_runs_once(stack, sender):
    first, second = await asyncio.gather(sender.send(), sender.send())
    assert first.keys() == {"id", "status", "queue", "traceparent"}
    stack.wait(first["id"], "completed", api=sender.api)
    third = await sender.send()
    assert third == first | {"status": "completed"}
    assert sender.made() == [second["id"]]
    task = stack.task(first["id"], sender.api)
    assert (task["user"], task["queue"], len(task["attempts"])) == ("sending-member", "local", 1)


async def test_malformed_messages_block_nothing_behind_them(stack, sender):
    subject, task = ENQUEUE.encode(), json.dumps(sender.task).encode()
    good = header_block(sender.headers())
    answered = [
        ("invalid", subject, good, b"{"),
        ("invalid", subject, good, b""),
        ("invalid", subject, good, b'{"name": "\xff\xfe"}'),
        ("invalid", subject, good, b"[" * 100_000),
        ("too_large", subject, good, b" " * 1_000_000 + task),
        ("unauthenticated", subject, b"NATS", task),
        ("unauthenticated", subject, b"NATS/1.0", task),
        ("unauthenticated", subject, b"NATS/1.0 \xff\xff\xff" + good[8:], task),
        ("unauthenticated", subject, b"\0\xff no header at all " + sender.token.encode(), task),
        ("unauthenticated", subject, good.replace(b"cdk_", b"cdk_\xff\n\0"), task),
        ("unauthenticated", subject, good.replace(b"cdk_", b"\xff\n\0"), task),
        ("not_found", b"crossdock.v1.request.task.explode", good, task),
        ("not_found", b"crossdock.v1.request.task.clone.a/abort?", good, b"{}"),
        ("not_found", b"crossdock.v1.request.\xff", good, task),
        ("not_found", b"crossdock.v1.request.a\fb\vc", good, task),
    ]
    unanswered = [b"", b"_INBOX.\xff", b"_INBOX.a\fb", b"_INBOX.>", b"_INBOX." + b"x" * 3000]
    inbox, replies = sender.bus.new_inbox(), {}

    async def keep(reply):
        replies[reply.subject.rpartition(".")[2]] = json.loads(reply.data)

    await sender.bus.subscribe(f"{inbox}.*", cb=keep)
    await sender.bus.flush()
    before = logs(stack)
    await send_raw(
        stack,
        [
            *(
                raw_message(to, f"{inbox}.{number}".encode(), headers, body)
                for number, (_, to, headers, body) in enumerate(answered)
            ),
            *(raw_message(subject, reply, good, task) for reply in unanswered),
            raw_message(
                subject, f"{inbox}.last".encode(), header_block(sender.headers("last-" + sender.name)), task
            ),
        ],
    )
    await eventually(lambda: len(replies) == len(answered) + 1, timeout=20)
    assert [replies[str(number)]["error"]["code"] for number in range(len(answered))] == [
        code for code, *_ in answered
    ]
    assert sender.made() == [replies["last"]["id"]]
    after = logs(stack)
    assert after.count("dropped a request") - before.count("dropped a request") == len(unanswered)
    assert after.count("refused a request") - before.count("refused a request") == len(answered)
    assert sender.token[4:] not in after


async def test_a_rejection_gives_its_cause(sender):
    async def cause(*body, **options):
        error = (await sender.send(*body, **options))["error"]
        return f"{error['code']}: {error['message']}"

    task = sender.task
    assert 'did you mean "local"?' in await cause(task | {"enqueue": {"queue": "locl"}})
    assert await cause(task | {"enqueue": None}) == "invalid: the request names no queue"
    assert await cause(task | {"comand": []}) == "invalid: comand: there is no such field"
    assert "has no command" in await cause(task | {"command": []})
    assert "both an Idempotency-Key and an id" in await cause(task | {"id": new_id()})
    assert await cause([task]) == "invalid: the body is not a JSON object"
    assert "no Idempotency-Key" in await cause(headers={"Authorization": f"Bearer {sender.token}"})
    assert "1 to 255 ASCII" in await cause(key="k" * 256)
    assert "has no token" in await cause(headers={"Idempotency-Key": "k"})
    assert len(await cause(task | {"time_limit": "x" * 900_000})) < 3000
    assert sender.made() == []
    await sender.send()
    assert "conflict: this Idempotency-Key made task" in await cause(task | {"priority": 1})


async def test_a_token_has_the_rights_that_it_has_over_http(stack, sender):
    async def code(*body, **options):
        return (await sender.send(*body, **options))["error"]["code"]

    clone = f"crossdock.v1.request.task.clone.{sender.api.post('/tasks', {'name': 'source'})['id']}"
    made = await sender.send({"patch": {"name": sender.name}}, clone)
    assert made == {"id": sender.made()[0], "status": "draft", "queue": None, "traceparent": None}
    assert await code(token=sender.issue("red", "viewer")["token"]) == "forbidden"
    assert await code({}, clone, token=sender.issue("blue")["token"]) == "not_found"
    stack.api.post("/tokens/{token_id}/revoke", token_id=sender.issued["id"], query={"team": "red"})
    assert await code({"patch": {"name": sender.name}}, clone) == "unauthenticated"


async def test_a_clone_is_enqueued_under_the_senders_trace(sender):
    source = sender.api.post("/tasks", {"name": "source", "command": ["true"]})["id"]
    trace, span = new_id(), new_id()[:16]
    headers = {name.upper(): value for name, value in sender.headers().items()}
    reply = await sender.send(
        codecs.BOM_UTF8 + b'{"enqueue": {"queue": "local"}}',
        f"crossdock.v1.request.task.clone.{source[:12]}",
        headers | {"TraceParent": f"00-{trace}-{span}-01"},
    )
    root = sender.api.get("/tasks/{task_id}/journey", task_id=reply["id"])["spans"][0]
    assert (root["name"], root["trace_id"], root["parent_id"]) == ("task", trace, span)
    assert reply["traceparent"] == f"00-{trace}-{root['span_id']}-01"


async def test_the_token_is_in_no_stream_and_no_log(stack, sender):
    def stored():
        return b"".join(path.read_bytes() for path in (stack.home / "nats").rglob("*.blk"))

    await sender.send(headers=sender.headers() | {"traceparent": "not\x01one"})
    await eventually(lambda: sender.name.encode() in stored(), timeout=20)
    assert sender.token.encode() not in stored()
    assert sender.token not in logs(stack)


async def test_past_the_bound_a_request_is_refused_while_the_others_wait(stack, sender):
    holder = await asyncpg.connect(stack.database_url)
    try:
        await holder.execute("BEGIN; LOCK scheduler.request_digests")
        sent = [asyncio.create_task(sender.send()) for _ in range(MOST_AT_ONCE + 1)]
        assert f"has {MOST_AT_ONCE} requests in hand" in (await sent[-1])["error"]["message"]
        assert not any(each.done() for each in sent[:-1])
    finally:
        await holder.close()
    assert list({reply["id"] for reply in await asyncio.gather(*sent[:-1])}) == sender.made()


def test_the_example_runs_a_command(stack):
    env, key = {"CROSSDOCK_PUBLIC_NATS_URL": stack.public_nats_url}, f"--key={new_id()}"
    refused = stack.python(EXAMPLE, key, "--queue=locl", "true", env=env, check=False)
    assert (refused.returncode, 'did you mean "local"' in refused.stderr) == (1, True)
    task_id = json.loads(stack.python(EXAMPLE, key, "--", "echo", "hello", env=env).stdout)["id"]
    wait_until(lambda: "hello" in stack.console(task_id))
