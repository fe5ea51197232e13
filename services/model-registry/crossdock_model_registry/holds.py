"""What keeps a stored file, and the removal of those that nothing keeps. Only checkpoints' files can come to that.

A client holds a file before it asks whether the store has it, and asking locks the file's row. The collector
locks that row before it looks for holds. So it sees the hold, or else the client is told to send the file.
"""

import logging
from collections.abc import Sequence

from asyncpg import Record

from crossdock_chassis.database import Database, Queries, Transaction
from crossdock_chassis.dependencies import Caller
from crossdock_chassis.problems import Invalid, Refusal
from crossdock_chassis.replicas import Replicas
from crossdock_model_registry.stores.directory import Stores

log = logging.getLogger(__name__)

LASTING = "lasting"
LOOSE_KEY = "loose-files"

_BATCH = 500
_PERIOD = 60

_IN_USE = """
    SELECT EXISTS (SELECT FROM holds WHERE team = $1 AND digest = $2 AND place = $3)
        OR EXISTS (SELECT FROM checkpoint_files WHERE team = $1 AND digest = $2 AND place = $3)"""


def holder(caller: Caller, for_checkpoint: bool) -> str:
    if not for_checkpoint:
        return LASTING
    if caller.attempt_id is None:
        raise Invalid("only a running task stores files for a checkpoint", "Leave `for_checkpoint` out.")
    return caller.attempt_id


async def add(db: Queries, team: str, place: str, digests: Sequence[str], by: str) -> None:
    await db.execute(
        """INSERT INTO holds (team, digest, place, holder) SELECT $1, unnest($3::text[]), $2, $4
           ON CONFLICT DO NOTHING""",
        *(team, place, sorted(set(digests)), by),
    )


async def release(tx: Transaction, attempt_id: str) -> None:
    if await _release(tx, "holder = $1", attempt_id):
        tx.notify(LOOSE_KEY)


async def _release(db: Queries, condition: str, value: object) -> bool:
    """Whether there was any such hold."""
    loosened = await db.fetch(
        f"""WITH gone AS (DELETE FROM holds WHERE holder <> '{LASTING}' AND {condition} RETURNING *)
            INSERT INTO loose_files (team, digest, place) SELECT team, digest, place FROM gone RETURNING position""",
        value,
    )
    return bool(loosened)


class Collector:
    def __init__(self, db: Database, replicas: Replicas, stores: Stores, expiry: float) -> None:
        """An attempt's holds end with its save or with itself, and failing both after `expiry` seconds."""
        self._db = db
        self._replicas = replicas
        self._stores = stores
        self._expiry = expiry

    async def run(self) -> None:
        with self._replicas.watch(LOOSE_KEY) as loosened:
            while True:
                await _release(self._db, "held_at < now() - make_interval(secs => $1)", self._expiry)
                await self._look_at_each()
                await loosened.wait(_PERIOD)

    async def _look_at_each(self) -> None:
        query = f"SELECT * FROM loose_files WHERE position > $1 ORDER BY position LIMIT {_BATCH}"
        after, refusing = 0, set()
        while batch := await self._db.fetch(query, after):
            for loose in batch:
                try:
                    if loose["place"] not in refusing:
                        await self._remove_if_unused(loose)
                except Refusal as refusal:
                    log.warning("unused files stay for now: %s", refusal, extra={"place": loose["place"]})
                    refusing.add(loose["place"])
            after = batch[-1]["position"]

    async def _remove_if_unused(self, loose: Record) -> None:
        file, row = (
            (loose["team"], loose["digest"], loose["place"]),
            "team = $1 AND digest = $2 AND place = $3",
        )
        async with self._db.transaction() as tx:
            key = await tx.fetchval(f"SELECT key FROM files WHERE {row} FOR UPDATE", *file)
            if key and not await tx.fetchval(_IN_USE, *file):
                await self._stores.at(loose["place"]).delete(key)
                await tx.execute(f"DELETE FROM files WHERE {row}", *file)
            await tx.execute("DELETE FROM loose_files WHERE position = $1", loose["position"])
