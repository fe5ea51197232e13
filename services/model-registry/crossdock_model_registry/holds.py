"""The prompt removal of files that only checkpoints had. A `LASTING` hold leaves a file to garbage collection.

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

_DROP_OLD_PARTS = "DELETE FROM checkpoint_parts WHERE added_at < now() - make_interval(secs => $1)"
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
           ON CONFLICT (team, digest, place, holder) DO UPDATE SET held_at = now()
           WHERE holds.held_at < now() - interval '1 hour'""",
        *(team, place, sorted(set(digests)), by),
    )


async def add_wherever_stored(db: Queries, team: str, digests: Sequence[str]) -> None:
    await db.execute(
        f"""INSERT INTO holds (team, digest, place, holder)
            SELECT team, digest, place, '{LASTING}' FROM files WHERE team = $1 AND digest = ANY($2)
            ORDER BY digest, place ON CONFLICT DO NOTHING""",
        *(team, digests),
    )


async def forget_fileless(db: Queries, team: str) -> None:
    """Lasting holds whose file has been collected, or never came. `add` renews one whose file is on its way."""
    same = "team = holds.team AND digest = holds.digest AND place = holds.place"
    await db.execute(
        f"""DELETE FROM holds WHERE ctid IN (
                SELECT ctid FROM holds
                WHERE team = $1 AND holder = '{LASTING}' AND held_at < now() - interval '1 day'
                    AND NOT EXISTS (SELECT FROM files WHERE {same})
                    AND NOT EXISTS (SELECT FROM uploads WHERE {same})
                FOR UPDATE SKIP LOCKED)""",
        team,
    )


async def release(tx: Transaction, attempt_id: str) -> None:
    if await _release(tx, "holder = $1", attempt_id):
        tx.notify(LOOSE_KEY)


async def release_files(tx: Transaction, attempt_id: str, digests: Sequence[str]) -> None:
    """The attempt's other holds stay: its other nodes may be storing their next parts."""
    if await _release(tx, "holder = $1 AND digest = ANY($2)", attempt_id, digests):
        tx.notify(LOOSE_KEY)


async def _release(db: Queries, condition: str, *values: object) -> bool:
    """Whether there was any such hold."""
    loosened = await db.fetch(
        f"""WITH gone AS (DELETE FROM holds WHERE holder <> '{LASTING}' AND {condition} RETURNING *)
            INSERT INTO loose_files (team, digest, place) SELECT team, digest, place FROM gone RETURNING position""",
        *values,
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
                await self._db.execute(_DROP_OLD_PARTS, self._expiry)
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
                await tx.keep_locks()
                await self._stores.at(loose["place"]).delete(key)
                await tx.execute(f"DELETE FROM files WHERE {row}", *file)
            await tx.execute("DELETE FROM loose_files WHERE position = $1", loose["position"])
