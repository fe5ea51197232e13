"""Makes one task for each of a team's idempotency keys, however often the request comes.

The task's id is random, and not computed from the key: ids are shared by all teams, and any caller may choose one,
so an id that could be foreseen could be taken first by another team.
"""

import hashlib
import json
from typing import Any, NamedTuple

from crossdock_chassis.database import Database, Queries
from crossdock_chassis.problems import Conflict, Invalid, NotFound
from crossdock_proto.tasks import Task
from crossdock_scheduler import submitting
from crossdock_scheduler.store import tasks

_FIRST = "SELECT request_digest, task_id FROM request_digests WHERE team = $1 AND key_digest = $2"
# Waits for a concurrent request with the same key to commit or fail.
_CLAIM = "INSERT INTO request_digests VALUES ($1, $2, $3, $4) ON CONFLICT DO NOTHING RETURNING true"
_NEW_KEY = "Use a new key for a new task."


class KeyedRequest(NamedTuple):
    team: str
    key_digest: bytes
    request_digest: bytes


def keyed(team: str, key: str, source: str | None, body: dict[str, Any]) -> KeyedRequest:
    """`source` is the task to clone. `body` is the JSON as sent, so that no release's defaults enter the digest."""
    if "id" in body:
        raise Invalid("the request has both an Idempotency-Key and an id", "Leave out the id.")
    try:
        request = json.dumps([source, body], sort_keys=True, separators=(",", ":"))
    except RecursionError:
        raise Invalid("the request nests too deeply") from None
    return KeyedRequest(team, _digest(key), _digest(request))


async def made_before(db: Queries, request: KeyedRequest) -> Task | None:
    first = await db.fetchrow(_FIRST, request.team, request.key_digest)
    if first is None:
        return None
    task_id = first["task_id"]
    if first["request_digest"] != request.request_digest:
        raise Conflict(f"this Idempotency-Key made task {task_id} from a different request", _NEW_KEY)
    try:
        return await tasks.get(db, task_id)
    except NotFound:
        raise Conflict(
            f"this Idempotency-Key made task {task_id}, which has been deleted", _NEW_KEY
        ) from None


async def create(db: Database, request: KeyedRequest, submission: submitting.Submission) -> Task:
    async with db.transaction() as tx:
        claimed = await tx.fetchval(_CLAIM, *request, submission.task.id)
        if not claimed and (first := await made_before(tx, request)):
            return first
        await submitting.create(tx, [submission])
        return await tasks.get(tx, submission.task.id)


def _digest(text: str) -> bytes:
    return hashlib.sha256(text.encode()).digest()
