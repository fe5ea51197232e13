"""`crossdock webhook`."""

from itertools import islice
from typing import Annotated, Optional

import typer

from crossdock._api import Record, default_api, new_id
from crossdock._cli import output
from crossdock._cli.access import read_hidden
from crossdock._cli.events import Projects, Types
from crossdock._cli.output import JsonFlag
from crossdock._event_text import type_name
from crossdock.errors import CrossdockError, Invalid

app = typer.Typer(help="Post your team's events to a URL, or to Slack.")

WebhookId = Annotated[str, typer.Argument(metavar="WEBHOOK", help="Its id, or the start of that.")]
_URL = "Where to post. `-` reads it from a prompt or a pipe, which suits a secret URL such as Slack's."
_FORMAT = "cloudevents or slack."
_LABEL = "A note on what it is for."


@app.command()
def create(
    url: Annotated[str, typer.Argument(help=_URL)],
    types: Types = None,
    projects: Projects = None,
    body_format: Annotated[str, typer.Option("--format", help=_FORMAT)] = "cloudevents",
    label: Annotated[str, typer.Option(help=_LABEL)] = "",
    as_json: JsonFlag = False,
) -> None:
    """Make a webhook, and print the secret that signs its requests."""
    body = {"id": new_id(), "url": _url(url), "types": types or [], "projects": projects or []}
    webhook = default_api().post("/webhooks", {**body, "format": body_format.lower(), "label": label})
    if as_json:
        return output.print_json(webhook)
    short = webhook["id"][:8]
    output.note(f"Webhook {short} posts to {webhook['url']}. Try it with `crossdock webhook ping {short}`.")
    output.note("Its signing secret is shown only this once:")
    return print(webhook["secret"])


@app.command("list")
def list_webhooks(as_json: JsonFlag = False) -> None:
    """List the team's webhooks."""
    found = list(default_api().pages("/webhooks"))
    if as_json:
        return output.print_json(found)
    rows = (
        (each["id"][:8], each["url"], each["label"], _all(each["types"]), _state(each), each["pending"])
        for each in found
    )
    return output.print_table(
        ("id", "url", "label", "types", "state", "pending"), rows, "There are no webhooks."
    )


@app.command()
def show(webhook_id: WebhookId, as_json: JsonFlag = False) -> None:
    """Show a webhook and how it fares."""
    _show(default_api().get("/webhooks/{webhook_id}", webhook_id=webhook_id), as_json)


@app.command()
def update(
    webhook_id: WebhookId,
    url: Annotated[Optional[str], typer.Option(help=_URL)] = None,
    types: Types = None,
    projects: Projects = None,
    all_types: Annotated[bool, typer.Option("--all-types", help="Drop the filter on types.")] = False,
    all_projects: Annotated[
        bool, typer.Option("--all-projects", help="Drop the filter on projects.")
    ] = False,
    body_format: Annotated[Optional[str], typer.Option("--format", help=_FORMAT)] = None,
    label: Annotated[Optional[str], typer.Option(help=_LABEL)] = None,
    enabled: Annotated[
        Optional[bool],
        typer.Option("--enable/--disable", help="While it is disabled, no event is queued for it."),
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Change a webhook. --type and --project replace its filters."""
    if (types and all_types) or (projects and all_projects):
        raise Invalid("a filter cannot be both set and dropped", "Leave out --all-types or --all-projects.")
    given = {
        "url": url and _url(url),
        "types": [] if all_types else types or None,
        "projects": [] if all_projects else projects or None,
        "format": body_format and body_format.lower(),
        "label": label,
        "enabled": enabled,
    }
    edit = {name: value for name, value in given.items() if value is not None}
    if not edit:
        raise Invalid("nothing to change was given", "`crossdock webhook update --help` lists the options.")
    _show(default_api().patch("/webhooks/{webhook_id}", edit, webhook_id=webhook_id), as_json)


@app.command()
def delete(webhook_id: WebhookId) -> None:
    """Delete a webhook, with its log and the deliveries that wait."""
    default_api().delete("/webhooks/{webhook_id}", webhook_id=webhook_id)
    output.note(f"Webhook {webhook_id[:8]} is deleted.")


@app.command()
def rotate(
    webhook_id: WebhookId,
    overlap: Annotated[str, typer.Option(help="How long the old secret signs too: 0 to 7d.")] = "24h",
    as_json: JsonFlag = False,
) -> None:
    """Make a new signing secret, and print it."""
    body = {"id": new_id(), "overlap": 0 if overlap == "0" else overlap}
    webhook = default_api().post("/webhooks/{webhook_id}/rotate", body, webhook_id=webhook_id)
    if as_json:
        return output.print_json(webhook)
    until = _time(webhook["old_secret_expires_at"])
    old = f"signs too until {until}" if until else "signs no more"
    output.note(f"The old secret {old}. The new one is shown only this once:")
    return print(webhook["secret"])


@app.command()
def ping(webhook_id: WebhookId, as_json: JsonFlag = False) -> None:
    """Send a test event. Exits 0 only if the receiver takes it."""
    api = default_api()
    queued = api.post("/webhooks/{webhook_id}/ping", {"id": new_id()}, webhook_id=webhook_id)
    delivery = api.get(
        "/webhooks/{webhook_id}/deliveries/{delivery_id}",
        query={"wait": 45},
        webhook_id=webhook_id,
        delivery_id=queued["id"],
    )
    if as_json:
        output.print_json(delivery)
    if delivery["status"] == "pending":
        raise CrossdockError(
            "the ping has not had its turn yet",
            f"`crossdock webhook deliveries {webhook_id} {queued['id'][:8]}` will show how it went.",
        )
    if delivery["status"] == "failed":
        raise CrossdockError(f"the ping failed: {_result(delivery['tries'][-1])}")
    output.note(f"Delivered: {_result(delivery['tries'][-1])}.")


@app.command()
def deliveries(
    webhook_id: WebhookId,
    delivery_id: Annotated[
        Optional[str], typer.Argument(metavar="[DELIVERY]", help="Show this one, with its tries.")
    ] = None,
    status: Annotated[Optional[str], typer.Option(help="pending, delivered or failed.")] = None,
    limit: Annotated[int, typer.Option(min=1, help="At most this many.")] = 50,
    as_json: JsonFlag = False,
) -> None:
    """Show a webhook's deliveries of the last 7 days, newest first."""
    api = default_api()
    if delivery_id is not None:
        one = api.get(
            "/webhooks/{webhook_id}/deliveries/{delivery_id}", webhook_id=webhook_id, delivery_id=delivery_id
        )
        return output.print_json(one) if as_json else _show_delivery(one)
    listed = api.pages("/webhooks/{webhook_id}/deliveries", {"status": status}, webhook_id=webhook_id)
    found = list(islice(listed, limit))
    if as_json:
        return output.print_json(found)
    columns = ("id", "type", "subject", "status", "tries", "queued", "last try")
    return output.print_table(columns, map(_delivery_row, found), "There are no deliveries.")


@app.command()
def redeliver(
    webhook_id: WebhookId,
    delivery_ids: Annotated[Optional[list[str]], typer.Argument(metavar="[DELIVERY]...")] = None,
    failed: Annotated[bool, typer.Option("--failed", help="Every event that was given up on.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """Send events again."""
    if bool(delivery_ids) == failed:
        raise Invalid("give either the ids of deliveries or --failed")
    api = default_api()
    if not delivery_ids:
        listed = api.pages("/webhooks/{webhook_id}/deliveries", {"status": "failed"}, webhook_id=webhook_id)
        delivery_ids = [each["id"] for each in listed if type_name(each["type"]) != "webhook.pinged"][::-1]
    queued = [
        api.post(
            "/webhooks/{webhook_id}/deliveries/{delivery_id}/redeliver",
            webhook_id=webhook_id,
            delivery_id=each,
        )
        for each in delivery_ids
    ]
    if as_json:
        return output.print_json(queued)
    return output.note(f"{len(queued)} {'delivery is' if len(queued) == 1 else 'deliveries are'} queued.")


def _url(given: str) -> str:
    return read_hidden("URL").strip() if given == "-" else given


def _all(filters: list[str]) -> str:
    return ", ".join(filters) or "all"


def _time(stamp: Optional[str]) -> str:
    return f"{output.moment(stamp).astimezone():%Y-%m-%d %H:%M:%S}" if stamp else ""


def _state(webhook: Record) -> str:
    return "disabled" if not webhook["enabled"] else "failing" if webhook["failing_since"] else "enabled"


def _show(webhook: Record, as_json: bool) -> None:
    if as_json:
        return output.print_json(webhook)
    return output.print_fields(
        {
            "id": webhook["id"],
            "url": webhook["url"],
            "label": webhook["label"],
            "types": _all(webhook["types"]),
            "projects": _all(webhook["projects"]),
            "format": webhook["format"],
            "state": ": ".join(filter(None, (_state(webhook), webhook["disabled_reason"]))),
            "failing since": _time(webhook["failing_since"]),
            "paused until": _time(webhook["paused_until"]),
            "pending": webhook["pending"],
            "old secret until": _time(webhook["old_secret_expires_at"]),
            "made": f"{output.ago(webhook['created_at'])} by {webhook['user']}",
        }
    )


def _result(tried: Record) -> str:
    if tried["error"] is None:
        return f"the receiver answered {tried['status_code']} in {tried['seconds'] * 1000:.0f} ms"
    return ": ".join(filter(None, (tried["error"], " ".join(tried["answer"].split()))))


def _delivery_row(delivery: Record) -> tuple[object, ...]:
    last = [tried["error"] or tried["status_code"] for tried in delivery["tries"]][-1:]
    behind = delivery["status"] == "pending" and delivery["next_try_at"] is None
    return (
        delivery["id"][:8],
        type_name(delivery["type"]),
        delivery["subject"][:8],
        output.status(delivery["status"]),
        delivery["try_count"],
        output.ago(delivery["queued_at"]),
        "waits for an earlier event" if behind else last[0] if last else "",
    )


def _show_delivery(delivery: Record) -> None:
    output.print_fields(
        {
            "id": delivery["id"],
            "type": type_name(delivery["type"]),
            "subject": delivery["subject"],
            "status": output.status(delivery["status"]),
            "queued": _time(delivery["queued_at"]),
            "next try": _time(delivery["next_try_at"]),
        }
    )
    numbered = enumerate(delivery["tries"], delivery["try_count"] - len(delivery["tries"]) + 1)
    rows = ((number, _time(tried["started_at"]), _result(tried)) for number, tried in numbered)
    output.print_table(("try", "time", "result"), rows)
