"""Who may do what to a webhook, what is refused, and the CLI."""

import json

import pytest
from standardwebhooks import Webhook

from crossdock import errors
from crossdock._api import new_id
from crossdock_webhook_dispatcher.routes.webhooks import MOST_WEBHOOKS
from tests.harness.receivers import draft


def test_loopback_is_refused_until_an_operator_allows_it(stack, start_receiver):
    port = start_receiver().port
    for host in ("127.0.0.1", "localhost", "[::ffff:127.0.0.1]"):
        with pytest.raises(errors.Invalid, match="is not a public address"):
            stack.api.post("/webhooks", {"url": f"http://{host}:{port}/"})


def test_members_manage_viewers_read_and_other_teams_see_nothing(hooks_stack, red, make_hook, start_receiver):
    hook = make_hook(red, start_receiver().url)
    path = f"/webhooks/{hook.id}"
    delivery = f"{path}/deliveries/{hook.post('/ping')['id']}"
    reads = [path, f"{path}/deliveries", delivery, f"{delivery}/body"]
    writes = [
        lambda api: api.patch(path, {"enabled": False}),
        lambda api: api.delete(path),
        *(
            lambda api, to=to: api.post(to)
            for to in (f"{path}/ping", f"{path}/rotate", f"{delivery}/redeliver")
        ),
    ]
    viewer, blue = hooks_stack.api_for("red", "vic", "viewer"), hooks_stack.api_for("blue")
    _, attempt_id, attempt = hooks_stack.local_run(red)
    for read in reads:
        assert "secret" not in viewer.get(read)
        with pytest.raises(errors.NotFound):
            blue.get(read)
    for write in writes:
        for api, refusal in (
            (viewer, errors.Forbidden),
            (attempt, errors.Forbidden),
            (blue, errors.NotFound),
        ):
            with pytest.raises(refusal):
                write(api)
    for api in (viewer, attempt):
        with pytest.raises(errors.Forbidden):
            make_hook(api, start_receiver().url)
    assert list(blue.pages("/webhooks")) == []
    attempt.post("/attempts/{attempt_id}/end", {"outcome": "completed"}, attempt_id=attempt_id)


def test_a_repeated_request_shows_the_secret_to_its_sender_only(hooks_stack, red, make_hook, start_receiver):
    url, chosen = start_receiver().url, new_id()
    assert make_hook(red, url, id=chosen).made == make_hook(red, url, id=chosen).made
    for api, other in (
        (hooks_stack.api_for("red", "bob"), url),
        (hooks_stack.api_for("blue"), url),
        (red, url + "2"),
    ):
        with pytest.raises(errors.Conflict, match="is taken"):
            make_hook(api, other, id=chosen)


def test_bad_input_and_one_webhook_too_many_are_refused(red, make_hook, start_receiver):
    url = start_receiver().url
    hook, *_ = [make_hook(red, url) for _ in range(MOST_WEBHOOKS)]
    with pytest.raises(errors.Conflict, match="can have 20 webhooks"):
        make_hook(red, url)
    with pytest.raises(errors.Invalid, match=r'did you mean "model\.\*"'):
        hook.edit(types=["models.*"])
    with pytest.raises(errors.Invalid, match="'cloudevents' or 'slack'"):
        hook.edit(format="teams")
    with pytest.raises(errors.Invalid, match="from 0 to 7 days"):
        hook.post("/rotate", overlap="8d")


def test_the_cli_takes_a_webhook_through_its_life(hooks_stack, start_receiver, project):
    def cli(*words, **options):
        return hooks_stack.cli("webhook", *words, **options)

    receiver = start_receiver()
    made = cli("create", "-", "--type", "task.*", "--project", project, input=f"{receiver.url}\n")
    [hook] = json.loads(cli("list", "--json").stdout)
    short = hook["id"][:8]
    task = draft(hooks_stack.api, project)
    [first] = receiver.wait(1)
    assert Webhook(made.stdout.strip()).verify(first.body, first.headers)["subject"] == task
    secret = cli("rotate", short, "--overlap", "0").stdout.strip()
    cli("redeliver", short, first.event["id"][:8])
    again = receiver.wait(2)[1]
    assert Webhook(secret).verify(again.body, again.headers) == first.event
    receiver.answer = lambda _: (403, {}, b"no entry")
    ping = cli("ping", short, check=False)
    assert (ping.returncode, ping.stderr) == (
        1,
        "error: the ping failed: the receiver answered 403: no entry\n",
    )
    assert "the receiver answered 403" in cli("deliveries", short, "--status", "failed").stdout
    assert "disabled: admin disabled it" in cli("update", short, "--disable", "--all-types").stdout
    cli("delete", short)
    assert list(hooks_stack.api.pages("/webhooks")) == []
