"""What receivers get, and what the log then says."""

import itertools
import json
import ssl
import time
from types import SimpleNamespace

import asyncpg
import pytest
import trustme
from standardwebhooks import Webhook, WebhookVerificationError

from crossdock import errors
from crossdock_chassis.sealing import Sealer
from crossdock_webhook_dispatcher.courier import MOST_AT_ONCE
from crossdock_webhook_dispatcher.store import deliveries
from tests.harness.receivers import draft, feed
from tests.harness.waiting import wait_until


def verified(secret, received):
    return Webhook(secret).verify(received.body, received.headers)


def test_a_real_tasks_events_arrive_signed_and_as_the_feed_has_them(
    hooks_stack, red, make_hook, start_receiver, project
):
    receiver, ends = start_receiver(), start_receiver()
    hook = make_hook(red, f"{receiver.url}?sig=a%2Fb%3D")
    make_hook(red, ends.url, types=["task.completed"])
    draft(red, f"not-{project}")
    task = hooks_stack.submit(["true"], api=red, project=f"{project}/é")
    [end] = ends.wait(1)
    assert (end.event["type"], end.event["subject"]) == ("crossdock.task.completed.v1", task)
    feed(red, 1, project=project, type="attempt.released")
    events = feed(red, 1, project=project)
    taken = receiver.wait(len(events))[: len(events)]
    assert [verified(hook.secret, each) for each in taken] == events
    assert [each.headers["webhook-id"] for each in taken] == [event["id"] for event in events]
    assert (taken[0].path, taken[0].headers["Content-Type"]) == ("/hook?sig=a%2Fb%3D", "application/json")
    with pytest.raises(WebhookVerificationError):
        verified(hook.secret, end)


def test_no_event_reaches_another_teams_webhook(hooks_stack, red, make_hook, start_receiver, project):
    blue, of_red, of_blue = hooks_stack.api_for("blue"), start_receiver(), start_receiver()
    make_hook(red, of_red.url)
    blues_hook = make_hook(blue, of_blue.url, projects=[])
    draft(red, project, edits=2)
    of_red.wait(3)
    own = draft(blue, project)
    assert [each.event["subject"] for each in of_blue.wait(1)] == [own]
    assert [each["subject"] for each in blues_hook.log()] == [own]


def test_a_receiver_that_hangs_delays_no_other(red, make_hook, start_receiver, project):
    stuck, quick = start_receiver(lambda _: stuck.closing.wait() and 204), start_receiver()
    # Between them they have more tries open than there are database connections.
    hung = [make_hook(red, stuck.url) for _ in range(3)]
    make_hook(red, quick.url)
    for _ in range(MOST_AT_ONCE + 2):
        draft(red, project)
    wait_until(lambda: len(stuck.requests) >= 3 * MOST_AT_ONCE)
    draft(red, project, edits=2)
    quick.wait(MOST_AT_ONCE + 5)
    assert len(stuck.requests) == 3 * MOST_AT_ONCE
    assert {each["try_count"] for hook in hung for each in hook.log()} == {0}, "not one had timed out by then"


def test_a_refused_event_holds_back_its_own_task_only(red, make_hook, start_receiver, project):
    receiver = start_receiver(lambda each: 500 if each.event["data"]["name"] == "bad" else 204)
    hook = make_hook(red, receiver.url)
    draft(red, project, "bad", edits=1)
    draft(red, project, "good", edits=1)
    wait_until(lambda: len(receiver.taken) == 2 and hook.log()[0]["try_count"] >= 2)
    first, second, *_ = hook.log()
    assert first["tries"][0]["error"] == "the receiver answered 500"
    assert (second["status"], second["try_count"], second["next_try_at"]) == ("pending", 0, None)
    assert [each.headers["webhook-id"] for each in receiver.requests].count(first["id"]) >= 2
    assert [each.event["data"]["name"] for each in receiver.taken] == ["good", "good-0"]


async def test_a_success_brings_a_failing_receivers_backlog_forward(
    hooks_stack, red, make_hook, start_receiver, project
):
    receiver = start_receiver(lambda _: 503)
    hook = make_hook(red, receiver.url)
    draft(red, project, edits=1)
    wait_until(lambda: hook.get()["failing_since"] and hook.get()["pending"] == 2)
    database = await asyncpg.connect(hooks_stack.database_url)
    await database.execute(
        """UPDATE webhook_dispatcher.deliveries SET failures = 20, next_try_at = now() + interval '10 minutes'
           WHERE webhook_id = $1 AND next_try_at IS NOT NULL""",
        hook.id,
    )
    await database.close()
    receiver.answer = lambda _: 200
    assert hook.ping()["status_code"] == 200
    receiver.wait(3)
    assert hook.get()["failing_since"] is None


def test_retry_after_pauses_the_whole_webhook(red, make_hook, start_receiver, project):
    answers = iter([(429, {"Retry-After": "2"}, b"")])
    receiver = start_receiver(lambda _: next(answers, 204))
    hook = make_hook(red, receiver.url)
    draft(red, project)
    wait_until(lambda: hook.get()["paused_until"])
    draft(red, project)
    assert min(each.at for each in receiver.wait(2)) - receiver.requests[0].at >= 2


def test_410_disables_a_webhook_and_enabling_it_sends_what_waited(red, make_hook, start_receiver, project):
    receiver = start_receiver(lambda _: 410)
    hook = make_hook(red, receiver.url)
    waited = draft(red, project)
    wait_until(lambda: not hook.get()["enabled"])
    with pytest.raises(errors.Conflict, match="disabled: the receiver answered 410"):
        hook.ping()
    draft(red, project, "missed")
    feed(red, 2, project=project)
    receiver.answer = lambda _: 204
    hook.edit(enabled=True)
    assert receiver.wait(1)[0].event["subject"] == waited
    assert len(hook.log()) == 1


def test_a_redelivery_has_the_same_id_and_joins_the_same_log_entry(red, make_hook, start_receiver, project):
    receiver = start_receiver()
    hook = make_hook(red, receiver.url)
    draft(red, project)
    [delivery] = wait_until(lambda: hook.log(status="delivered"))
    hook.post(f"/deliveries/{delivery['id'][:8]}/redeliver")
    first, second = receiver.wait(2)
    assert (first.body, first.headers["webhook-id"]) == (second.body, second.headers["webhook-id"])
    assert len(hook.get(f"/deliveries/{delivery['id']}", wait=30)["tries"]) == 2


def test_the_old_secret_signs_for_the_overlap_and_no_longer(red, make_hook, start_receiver):
    receiver = start_receiver()
    hook = make_hook(red, receiver.url)

    def signing(*secrets):
        hook.ping()
        assert len(receiver.taken[-1].headers["webhook-signature"].split()) == len(secrets)
        return all(verified(secret, receiver.taken[-1]) for secret in secrets)

    second = hook.post("/rotate", id="a" * 32)["secret"]
    assert hook.post("/rotate", id="a" * 32)["secret"] == second != hook.secret
    assert signing(hook.secret, second)
    third = hook.post("/rotate", overlap=0.2)["secret"]
    wait_until(lambda: hook.get()["old_secret_expires_at"] is None)
    assert signing(third)


def test_slack_gets_a_line_in_which_users_text_stays_text(red, make_hook, start_receiver, project):
    receiver = start_receiver()
    make_hook(red, receiver.url, format="slack")
    task = draft(red, project, "<!channel>\n*a* & b")
    message = receiver.wait(1)[0].event
    assert message["text"] == f'Task "&lt;!channel&gt; *a* &amp; b" ({task[:8]}) was created in {project}'
    assert message["mrkdwn"] is False


def test_a_redirect_is_not_followed(red, make_hook, start_receiver):
    elsewhere = start_receiver()
    hook = make_hook(red, start_receiver(lambda _: (307, {"Location": elsewhere.url}, b"")).url)
    assert "redirects are not followed" in hook.ping()["error"]
    assert elsewhere.requests == []


def test_only_the_start_of_an_endless_answer_is_read(red, make_hook, start_receiver):
    hook = make_hook(red, start_receiver(lambda _: (500, {}, itertools.repeat(b"\0\xffoops" * 100))).url)
    answer = hook.ping()["answer"]
    assert (len(answer), answer[:5]) == (500, "\ufffdoops")


@pytest.mark.parametrize("trusted", [True, False])
def test_https_needs_a_certificate_that_is_trusted(red, make_hook, start_receiver, authority, trusted):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    (authority if trusted else trustme.CA()).issue_cert("localhost").configure_cert(context)
    receiver = start_receiver(tls=context)
    tried = make_hook(red, receiver.url.replace("127.0.0.1", "localhost")).ping()
    assert tried["error"] is None if trusted else "certificate is not trusted" in tried["error"]
    assert len(receiver.requests) == trusted


async def test_the_guard_holds_for_a_url_that_was_let_in_earlier(hooks_stack, red, make_hook, start_receiver):
    allowed, barred = start_receiver(), start_receiver(host="127.0.0.2")
    with pytest.raises(
        errors.Invalid, match=r"127\.0\.0\.2 is not a public address.*CROSSDOCK_WEBHOOK_NETWORKS"
    ):
        make_hook(red, barred.url)
    hook = make_hook(red, allowed.url)
    with pytest.raises(errors.Invalid, match="not a public address"):
        hook.edit(url=barred.url)
    sealer = Sealer((hooks_stack.home / "keys" / "webhooks.key").read_bytes())
    database = await asyncpg.connect(hooks_stack.database_url)
    change = "UPDATE webhook_dispatcher.webhooks SET sealed_url = $2 WHERE id = $1"
    await database.execute(change, hook.id, sealer.seal("red", f"{hook.id}/url", barred.url))
    assert "127.0.0.2 is not a public address" in hook.ping()["error"]
    assert barred.requests == []
    await database.execute(change, hook.id, Sealer(b"lost").seal("red", f"{hook.id}/url", allowed.url))
    await database.close()
    assert "encrypted with another key" in hook.ping()["error"]


async def test_the_url_and_the_secret_are_in_no_answer_row_or_log(
    hooks_stack, red, make_hook, start_receiver
):
    receiver = start_receiver(lambda each: (404, {}, f"Cannot POST {each.path}".encode()))
    hook = make_hook(red, f"{receiver.url}/T0/very-private")
    assert hook.ping()["answer"] == "Cannot POST ***"
    assert hook.get()["url"] == f"http://127.0.0.1:{receiver.port}/***"
    database = await asyncpg.connect(hooks_stack.database_url)
    rows = [await database.fetch(f"TABLE webhook_dispatcher.{table}") for table in ("webhooks", "deliveries")]
    await database.close()
    logs = [path.read_text() for path in (hooks_stack.home / "logs").iterdir()]
    seen = json.dumps([hook.get(), hook.log(), logs]) + repr([list(map(dict, each)) for each in rows])
    assert hook.id in seen
    assert "very-private" not in seen
    assert hook.secret.removeprefix("whsec_") not in seen


@pytest.mark.slow
def test_a_delivery_is_given_up_on_and_can_be_sent_again(start_stack, make_hook, start_receiver, project):
    env = {"NETWORKS": "127.0.0.1/32", "RETRY_PERIOD": "3s", "TIMEOUT": "0.5s"}
    stack = start_stack(env={f"CROSSDOCK_WEBHOOK_{name}": value for name, value in env.items()})
    receiver = start_receiver(lambda _: receiver.closing.wait() and 500)
    hook = make_hook(stack.api, receiver.url)
    began = time.time()
    draft(stack.api, project, edits=1)
    first, second = wait_until(lambda: len(failed := hook.log(status="failed")) == 2 and failed)
    assert time.time() - began >= 3
    assert first["try_count"] >= 2
    assert [each["error"] for each in second["tries"]] == ["no answer within 0.5 s"]
    receiver.answer = lambda _: 204
    assert "2 deliveries are queued" in stack.cli("webhook", "redeliver", hook.id, "--failed").stderr
    assert [each.event["id"] for each in receiver.wait(2)] == [first["id"], second["id"]]


async def test_joining_a_deep_backlog_reads_no_more_than_joining_a_short_one(
    hooks_stack, red, make_hook, start_receiver
):
    hook = make_hook(red, start_receiver().url)
    database = await asyncpg.connect(
        hooks_stack.database_url, server_settings={"search_path": "webhook_dispatcher"}
    )
    tx = SimpleNamespace(execute=database.execute, executemany=database.executemany, notify=lambda key: None)
    read = "SELECT seq_tup_read + idx_tup_fetch FROM pg_stat_xact_user_tables WHERE relname = 'deliveries'"
    await database.execute("BEGIN")  # Never committed, so nothing is sent.
    for batch in range(20):
        before = await database.fetchval(read)
        new = [
            deliveries.NewDelivery(hook.id, f"{batch}-{n}", f"{batch}-{n % 20}", "", "", "")
            for n in range(100)
        ]
        await deliveries.add(tx, new)
    rows_read = await database.fetchval(read) - before
    await database.close()
    assert 0 < rows_read <= 200
