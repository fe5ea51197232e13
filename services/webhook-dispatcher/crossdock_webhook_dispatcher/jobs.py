"""The leader's standing work."""

import asyncio

from crossdock_chassis.database import Database
from crossdock_chassis.loops import cancel
from crossdock_webhook_dispatcher.courier import Courier, Equipment
from crossdock_webhook_dispatcher.store import deliveries, feeds, webhooks

_PRUNE_PERIOD = 3600


async def keep_couriers(equipment: Equipment) -> None:
    """One for each webhook. An idle one has no timer and makes no query."""
    couriers: dict[str, asyncio.Task[None]] = {}
    with equipment.replicas.watch(webhooks.ROSTER_KEY) as changed:
        try:
            while True:
                present = await webhooks.ids(equipment.database)
                await cancel([couriers.pop(each) for each in couriers.keys() - present])
                for each in present - couriers.keys():
                    couriers[each] = asyncio.create_task(Courier(each, equipment).run())
                await changed.wait()
        finally:
            await cancel(couriers.values())


async def prune(database: Database) -> None:
    while True:
        await feeds.prune(database)
        for webhook_id in await webhooks.ids(database):
            async with database.transaction() as tx:
                if await webhooks.lock(tx, webhook_id):
                    await deliveries.prune(tx, webhook_id)
        await asyncio.sleep(_PRUNE_PERIOD)
