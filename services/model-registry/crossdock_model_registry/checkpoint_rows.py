"""SQL for checkpoints."""

from collections.abc import Sequence

from crossdock_chassis.database import Queries, Transaction
from crossdock_model_registry.holds import LOOSE_KEY
from crossdock_proto.checkpoints import Checkpoint, CheckpointState
from crossdock_proto.models import ModelFile


async def lock(db: Queries, task_id: str) -> None:
    """All of a task's checkpoints, until the transaction ends."""
    await db.execute("SELECT pg_advisory_xact_lock(hashtext('checkpoints'), hashtext($1))", task_id)


async def of_task(db: Queries, team: str, task_id: str) -> list[CheckpointState]:
    """Newest first. The attempt counts before the time, so a commit that raced its attempt's end is never first."""
    query = "SELECT summary FROM checkpoints WHERE team = $1 AND task_id = $2 ORDER BY attempt DESC, position DESC"
    return [CheckpointState.read(row["summary"]) for row in await db.fetch(query, team, task_id)]


async def find(db: Queries, checkpoint_id: str) -> Checkpoint | None:
    record = await db.fetchval(
        """SELECT summary || jsonb_build_object('files', (
               SELECT coalesce(
                   jsonb_agg(jsonb_build_object('path', path, 'digest', digest, 'size', size) ORDER BY path), '[]')
               FROM checkpoint_files WHERE checkpoint_id = $1))
           FROM checkpoints WHERE id = $1""",
        checkpoint_id,
    )
    return None if record is None else Checkpoint.read(record)


async def add(db: Queries, checkpoint: CheckpointState, place: str, files: Sequence[ModelFile]) -> None:
    await db.execute("INSERT INTO checkpoints (summary) VALUES ($1)", checkpoint)
    rows = [(checkpoint.id, checkpoint.team, place, file.path, file.digest, file.size) for file in files]
    await db.executemany("INSERT INTO checkpoint_files VALUES ($1, $2, $3, $4, $5, $6)", rows)


async def drop(tx: Transaction, checkpoints: Sequence[CheckpointState]) -> None:
    ids = [checkpoint.id for checkpoint in checkpoints]
    await tx.execute(
        """INSERT INTO loose_files (team, digest, place)
           SELECT DISTINCT team, digest, place FROM checkpoint_files WHERE checkpoint_id = ANY($1)""",
        ids,
    )
    await tx.execute("DELETE FROM checkpoints WHERE id = ANY($1)", ids)
    tx.notify(LOOSE_KEY)
