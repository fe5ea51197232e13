"""HTTP in: a team's webhooks."""

from datetime import timedelta
from typing import Annotated

from fastapi import APIRouter, Depends, Path

from crossdock_chassis import paging
from crossdock_chassis.database import Queries, Transaction
from crossdock_chassis.dependencies import Caller, Db, Member, Viewer, provided
from crossdock_chassis.problems import Conflict, Forbidden
from crossdock_proto.base import Page, now
from crossdock_proto.routes import API
from crossdock_proto.webhooks import IssuedWebhook, NewWebhook, SecretRotation, Webhook, WebhookEdit
from crossdock_webhook_dispatcher import destinations, signing
from crossdock_webhook_dispatcher.dialling import Dialler
from crossdock_webhook_dispatcher.selecting import checked_types
from crossdock_webhook_dispatcher.store import deliveries, webhooks
from crossdock_webhook_dispatcher.store.webhooks import StoredWebhook
from crossdock_webhook_dispatcher.vault import Vault

MOST_WEBHOOKS = 20
"""In one team."""
_REPEAT_PERIOD = timedelta(minutes=10)

router = APIRouter(prefix=f"{API}/webhooks", tags=["webhooks"])


async def _manager(caller: Member) -> Caller:
    """A webhook outlives an attempt, whose token must not."""
    if caller.kind != "user":
        raise Forbidden("a task's token cannot manage webhooks", "Use a member's own token.")
    return caller


async def _team_webhook(
    webhook_id: Annotated[str, Path(description="Or a unique prefix.")], caller: Viewer, db: Db
) -> str:
    return await paging.resolve_id(db, "webhooks", "webhook", caller.team, webhook_id)


Manager = Annotated[Caller, Depends(_manager)]
TeamWebhook = Annotated[str, Depends(_team_webhook)]
"""The whole id of the webhook that the path names, which is of the caller's team."""
TheVault = Annotated[Vault, provided(Vault)]
TheDialler = Annotated[Dialler, provided(Dialler)]


@router.post("", status_code=201)
async def create_webhook(
    new: NewWebhook, caller: Manager, db: Db, vault: TheVault, dialler: TheDialler
) -> IssuedWebhook:
    """It gets the team's events from now on. Only this answer shows its secret."""
    types = checked_types(new.types)
    await dialler.check(new.url)
    webhook = StoredWebhook(
        id=new.id,
        team=caller.team,
        user=caller.name,
        url=destinations.redacted(new.url),
        sealed_url=vault.seal_url(caller.team, new.id, new.url),
        label=new.label,
        types=types,
        projects=new.projects,
        format=new.format,
        sealed_secret=vault.seal_secret(caller.team, new.id, signing.new_secret()),
        secret_request=new.id,
        secret_user=caller.name,
        secret_made_at=now(),
    )
    async with db.transaction() as tx:
        count = await webhooks.lock_count(tx, caller.team)
        if not await webhooks.add(tx, webhook):
            webhook = await lock(tx, new.id)
            if not _repeats(webhook, new.id, caller) or vault.url(webhook) != new.url:
                raise Conflict(f"the id {new.id} is taken", "Choose a random one, or leave it out.")
        elif count >= MOST_WEBHOOKS:
            raise Conflict(f"a team can have {MOST_WEBHOOKS} webhooks", "Delete one that is not in use.")
        return await _issued(tx, webhook, vault)


@router.get("")
async def list_webhooks(
    caller: Viewer, db: Db, limit: paging.Limit = 100, cursor: paging.Cursor = None
) -> Page[Webhook]:
    return paging.page(await webhooks.page_of(db, caller.team, cursor, limit), limit, webhooks.read_view)


@router.get("/{webhook_id}")
async def get_webhook(found: TeamWebhook, db: Db) -> Webhook:
    return await webhooks.view(db, found)


@router.patch("/{webhook_id}")
async def update_webhook(
    caller: Manager, found: TeamWebhook, edit: WebhookEdit, db: Db, vault: TheVault, dialler: TheDialler
) -> Webhook:
    """New filters apply to events from now on. A new URL or format also applies to deliveries that wait."""
    changes = edit.model_dump(include={"label", "projects", "format"}, exclude_none=True)
    if edit.types is not None:
        changes["types"] = checked_types(edit.types)
    if edit.url is not None:
        await dialler.check(edit.url)
        changes["url"] = destinations.redacted(edit.url)
        changes["sealed_url"] = vault.seal_url(caller.team, found, edit.url)
    if edit.enabled is not None:
        changes["disabled_reason"] = None if edit.enabled else f"{caller.name} disabled it"
    async with db.transaction() as tx:
        before = await lock(tx, found)
        if edit.url is not None or (edit.enabled and before.disabled_reason):
            changes |= {"failing_since": None, "paused_until": None}
            await deliveries.start_afresh(tx, found)
        await webhooks.save(tx, before.model_copy(update=changes))
        return await webhooks.view(tx, found)


@router.delete("/{webhook_id}", status_code=204)
async def delete_webhook(caller: Manager, found: TeamWebhook, db: Db) -> None:
    """With its log, and the deliveries that wait."""
    async with db.transaction() as tx:
        await webhooks.delete(tx, caller.team, found)


@router.post("/{webhook_id}/rotate")
async def rotate_webhook_secret(
    caller: Manager, found: TeamWebhook, rotation: SecretRotation, db: Db, vault: TheVault
) -> IssuedWebhook:
    """The secret that was in use signs too for `overlap`. Any older one stops at once."""
    async with db.transaction() as tx:
        webhook = await lock(tx, found)
        if rotation.id != webhook.secret_request:
            changes = {
                "sealed_secret": vault.seal_secret(caller.team, found, signing.new_secret()),
                "secret_request": rotation.id,
                "secret_user": caller.name,
                "secret_made_at": now(),
                "sealed_old_secret": webhook.sealed_secret if rotation.overlap else None,
                "old_secret_expires_at": now() + timedelta(seconds=rotation.overlap),
            }
            webhook = webhook.model_copy(update=changes)
            await webhooks.save(tx, webhook)
        elif not _repeats(webhook, rotation.id, caller):
            raise Conflict(
                f"the secret of rotation {rotation.id} cannot be shown again", "Rotate with a new id."
            )
        return await _issued(tx, webhook, vault)


async def lock(tx: Transaction, webhook_id: str) -> StoredWebhook:
    if (webhook := await webhooks.lock(tx, webhook_id)) is None:
        raise webhooks.deleted(webhook_id)
    return webhook


def _repeats(webhook: StoredWebhook, request_id: str, caller: Caller) -> bool:
    """Whether this is the request that made the secret, sent again because its answer was lost."""
    made_by = (webhook.secret_request, webhook.team, webhook.secret_user)
    return (
        made_by == (request_id, caller.team, caller.name) and now() - webhook.secret_made_at < _REPEAT_PERIOD
    )


async def _issued(db: Queries, webhook: StoredWebhook, vault: Vault) -> IssuedWebhook:
    return IssuedWebhook(**dict(await webhooks.view(db, webhook.id)), secret=vault.secret(webhook))
