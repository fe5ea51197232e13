"""HTTP in: a webhook's delivery log, redelivery and the test ping."""

import time
from typing import Annotated

from fastapi import APIRouter, Path, Query

from crossdock_chassis import paging
from crossdock_chassis.database import Transaction
from crossdock_chassis.dependencies import Db, provided
from crossdock_chassis.problems import Conflict
from crossdock_chassis.service import Chassis
from crossdock_proto.base import Page, now
from crossdock_proto.messages import Message
from crossdock_proto.routes import API
from crossdock_proto.webhooks import PING_TYPE, Delivery, DeliveryBody, DeliveryStatus, NewPing
from crossdock_webhook_dispatcher.formats import body_for
from crossdock_webhook_dispatcher.routes.webhooks import Manager, TeamWebhook, lock
from crossdock_webhook_dispatcher.store import deliveries

router = APIRouter(prefix=f"{API}/webhooks/{{webhook_id}}", tags=["webhooks"])

DeliveryId = Annotated[str, Path(description="The event's id, or a unique prefix.")]


@router.get("/deliveries")
async def list_deliveries(
    found: TeamWebhook,
    db: Db,
    status: DeliveryStatus | None = None,
    limit: paging.Limit = 100,
    cursor: paging.Cursor = None,
) -> Page[Delivery]:
    """Those queued in the last 7 days, newest first."""
    rows = await deliveries.page_of(db, found, status, cursor, limit)
    return paging.page(rows, limit, lambda row: Delivery.read(dict(row)))


@router.get("/deliveries/{delivery_id}")
async def get_delivery(
    found: TeamWebhook,
    delivery_id: DeliveryId,
    db: Db,
    chassis: Annotated[Chassis, provided(Chassis)],
    wait: Annotated[float, Query(ge=0, le=60, description="Seconds to wait while it is pending.")] = 0,
) -> Delivery:
    deadline, whole_id = time.monotonic() + wait, (await deliveries.find(db, found, delivery_id)).id
    with chassis.replicas.watch(deliveries.key(found, whole_id)) as tried:
        while True:
            delivery, left = await deliveries.find(db, found, whole_id), deadline - time.monotonic()
            if delivery.status is not DeliveryStatus.PENDING or left <= 0 or chassis.stopping.is_set():
                return delivery
            await tried.wait(left)


@router.get("/deliveries/{delivery_id}/body")
async def get_delivery_body(found: TeamWebhook, delivery_id: DeliveryId, db: Db) -> DeliveryBody:
    """What the receiver is sent, in the format that the webhook has now."""
    body_format, event = await deliveries.event_of(db, found, delivery_id)
    return DeliveryBody(text=body_for(body_format, event).decode())


@router.post("/deliveries/{delivery_id}/redeliver")
async def redeliver(_: Manager, found: TeamWebhook, delivery_id: DeliveryId, db: Db) -> Delivery:
    """Queue the event again, under the same `webhook-id`. Changes nothing if it is pending."""
    async with db.transaction() as tx:
        await _lock_enabled(tx, found)
        whole_id = (await deliveries.find(tx, found, delivery_id)).id
        await deliveries.requeue(tx, found, whole_id)
        return await deliveries.find(tx, found, whole_id)


@router.post("/ping", status_code=201)
async def ping_webhook(caller: Manager, found: TeamWebhook, ping: NewPing, db: Db) -> Delivery:
    """Queue a test event, whatever the filters say. It is tried once."""
    event = Message(
        id=ping.id,
        source="/crossdock/webhook-dispatcher",
        type=PING_TYPE,
        subject=found,
        time=now(),
        team=caller.team,
        data={"webhook_id": found, "team": caller.team, "user": caller.name},
    )
    body = event.model_dump_json(exclude={"sequence"}, exclude_none=True)
    async with db.transaction() as tx:
        await _lock_enabled(tx, found)
        await deliveries.add_ping(tx, found, ping.id, body)
        return await deliveries.find(tx, found, ping.id)


async def _lock_enabled(tx: Transaction, webhook_id: str) -> None:
    if reason := (await lock(tx, webhook_id)).disabled_reason:
        raise Conflict(
            f"webhook {webhook_id[:8]} is disabled: {reason}",
            f"Run `crossdock webhook update {webhook_id[:8]} --enable` first.",
        )
