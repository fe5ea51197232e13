"""Pure: which replicas to start and stop, from an endpoint and the time."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from crossdock_serving_manager.records import StoredEndpoint, StoredReplica
from crossdock_serving_manager.status import progress

ROOM_PATIENCE = timedelta(seconds=15)
"""How long a new model's replica waits for room before one of the old model's gives up its own."""


@dataclass(frozen=True)
class Plan:
    start: int
    stop: dict[str, str]
    """The reason, by task id."""
    review_at: datetime | None
    """When the plan changes if nothing else does."""


def plan(endpoint: StoredEndpoint, now: datetime) -> Plan:
    wanted, reviews = endpoint.replica_count, []

    # 1. Of the present model's replicas, keep those that have come furthest.
    current = sorted(endpoint.current, key=progress, reverse=True)
    stop = {replica.task_id: "the endpoint needs fewer replicas" for replica in current[wanted:]}
    current = current[:wanted]

    # 2. Start those that are missing, unless the last failure is too recent.
    start = wanted - len(current)
    if start and endpoint.setback and now < endpoint.setback.retry_at:
        start = 0
        reviews.append(endpoint.setback.retry_at)

    # 3. An earlier model's replicas stand in for those that do not serve yet.
    outdated = [each for each in endpoint.replicas if not endpoint.is_current(each) and not each.stopping]
    outdated.sort(key=progress, reverse=True)
    serving = sum(replica.first_reached_at is not None for replica in outdated)
    needed = wanted - sum(replica.reached for replica in current)

    # 4. But they may hold the very room that their successors wait for, so one at a time gives way.
    if outdated and (stuck_since := _stuck_since(current)):
        if now >= stuck_since + ROOM_PATIENCE:
            needed -= 1
        else:
            reviews.append(stuck_since + ROOM_PATIENCE)
    stop |= {each.task_id: "the endpoint has a new model" for each in outdated[min(serving, needed) :]}

    return Plan(start, stop, min(reviews, default=None))


def _stuck_since(replicas: list[StoredReplica]) -> datetime | None:
    """Since when all that do not serve yet have waited for room."""
    waits = [replica.queued_at for replica in replicas if not replica.reached]
    return max(filter(None, waits)) if waits and all(waits) else None
