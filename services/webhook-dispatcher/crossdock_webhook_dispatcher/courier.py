"""Delivers to one webhook. It holds no database connection while it waits for the receiver."""

import asyncio
import json
import logging
import random
from dataclasses import dataclass
from datetime import timedelta

import aiohttp

from crossdock_chassis.database import Database
from crossdock_chassis.loops import Alarm, cancel, supervise
from crossdock_chassis.problems import Refusal
from crossdock_chassis.replicas import Replicas
from crossdock_proto.base import now
from crossdock_proto.traces import Span
from crossdock_proto.webhooks import PING_TYPE, DeliveryTry
from crossdock_webhook_dispatcher import formats, posting, retrying
from crossdock_webhook_dispatcher.dialling import Dialler
from crossdock_webhook_dispatcher.retrying import Outcome
from crossdock_webhook_dispatcher.settings import DispatcherSettings
from crossdock_webhook_dispatcher.store import deliveries, webhooks
from crossdock_webhook_dispatcher.store.deliveries import Head
from crossdock_webhook_dispatcher.store.webhooks import StoredWebhook
from crossdock_webhook_dispatcher.vault import Vault

log = logging.getLogger(__name__)

MOST_AT_ONCE = 8


@dataclass(frozen=True)
class Equipment:
    """What every courier works with."""

    database: Database
    replicas: Replicas
    vault: Vault
    dialler: Dialler
    settings: DispatcherSettings


class Courier:
    """A try is recorded only once it has ended, so after a crash it is made again at once."""

    def __init__(self, webhook_id: str, equipment: Equipment) -> None:
        self._id = webhook_id
        self._with = equipment
        self._sending: dict[str, asyncio.Task[None]] = {}
        """By delivery, until its outcome is recorded."""
        self._ended: list[tuple[Head, Outcome]] = []

    async def run(self) -> None:
        with self._with.replicas.watch(self._id) as alarm:
            async with self._with.dialler.session() as session:
                try:
                    await supervise(lambda: self._deliver(session, alarm))
                finally:
                    await cancel(self._sending.values())

    async def _deliver(self, session: aiohttp.ClientSession, alarm: Alarm) -> None:
        while True:
            if ended := self._ended[:]:
                await self._record(ended)
                del self._ended[: len(ended)]
                for head, _ in ended:
                    del self._sending[head.id]
            await alarm.wait(await self._send_due(session, alarm))

    async def _send_due(self, session: aiohttp.ClientSession, alarm: Alarm) -> float | None:
        """Returns the seconds until more is due, or None if that takes news."""
        database, room, at = self._with.database, MOST_AT_ONCE - len(self._sending), now()
        heads = await deliveries.heads(database, self._id, self._sending, at, room) if room else []
        webhook = await webhooks.get(database, self._id) if heads else None
        if webhook is None or webhook.disabled_reason is not None:
            return None
        if webhook.paused_until and webhook.paused_until > at:
            return (webhook.paused_until - at).total_seconds()
        for head in heads:
            if head.body is None:
                return (head.next_try_at - at).total_seconds()
            self._sending[head.id] = asyncio.create_task(self._send(session, webhook, head, head.body))
            self._sending[head.id].add_done_callback(lambda _: alarm.ring())
        return None

    async def _send(
        self, session: aiohttp.ClientSession, webhook: StoredWebhook, head: Head, event: str
    ) -> None:
        vault, timeout = self._with.vault, self._with.settings.webhook_timeout
        try:
            url, secrets = vault.url(webhook), vault.signing_secrets(webhook, now())
            body = formats.body_for(webhook.format, event)
            outcome = await posting.post(session, url, secrets, head.id, body, timeout)
        except Refusal as refusal:
            outcome = _unsent(f"{refusal.problem.message}. {refusal.problem.remedy}")
        except Exception as error:  # Its text may hold the URL, so only its kind is told.
            log.error("a try failed with %s", type(error).__name__, extra={"webhook_id": self._id})
            outcome = _unsent(f"internal error ({type(error).__name__})")
        self._ended.append((head, outcome))
        if self._with.database.telemetry.exporting and (parent := json.loads(event).get("traceparent")):
            self._with.database.telemetry.export(_span(parent, webhook, head, outcome))

    async def _record(self, ended: list[tuple[Head, Outcome]]) -> None:
        period = timedelta(seconds=self._with.settings.webhook_retry_period)
        async with self._with.database.transaction() as tx:
            if (before := await webhooks.lock(tx, self._id)) is None:
                return
            webhook = before
            for head, outcome in ended:
                give_up_at = head.queued_at if head.type == PING_TYPE else head.queued_at + period
                verdict = retrying.after_try(outcome, head.failures, give_up_at, now(), random.random())
                deliveries.settle(tx, self._id, head, outcome.tried, *verdict)
                webhook = _after(webhook, outcome)
            if webhook != before:
                await webhooks.save(tx, webhook)
            if before.failing_since and any(outcome.taken for _, outcome in ended):
                await deliveries.hasten(tx, self._id)


def _span(parent: str, webhook: StoredWebhook, head: Head, outcome: Outcome) -> Span:
    """It names no URL, which can hold a secret."""
    span = Span.begin(
        "deliver",
        parent=parent,
        service="webhook-dispatcher",
        team=webhook.team,
        at=outcome.tried.started_at,
        webhook_id=webhook.id,
        event=head.type,
        status=str(outcome.tried.status_code or ""),
    )
    return span.ended(now(), None if outcome.taken else "the receiver did not take it")


def _unsent(cause: str) -> Outcome:
    return Outcome(DeliveryTry(started_at=now(), seconds=0, error=cause))


def _after(webhook: StoredWebhook, outcome: Outcome) -> StoredWebhook:
    changes = {
        "failing_since": None if outcome.taken else webhook.failing_since or outcome.tried.started_at,
        "paused_until": max(filter(None, (webhook.paused_until, outcome.paused_until)), default=None),
        "disabled_reason": "the receiver answered 410 Gone" if outcome.gone else webhook.disabled_reason,
    }
    return webhook.model_copy(update=changes)
