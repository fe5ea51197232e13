"""SQL."""

from crossdock_chassis.database import Queries, Transaction
from crossdock_pipeline_controller.runs import Runs
from crossdock_pipeline_controller.sweeps.records import StoredSweep, StoredTrial
from crossdock_pipeline_controller.sweeps.stopping import Climb
from crossdock_proto.sweeps import NewSweep, Sweep, Trial

SWEEPS = Runs("sweep", StoredSweep)

_MOST_PEERS = 200
_SAVE_TRIAL = """
INSERT INTO trials (sweep_id, number, version, live, watching, record) VALUES ($1, $2, $3, $4, $5, $6)
ON CONFLICT (sweep_id, number) DO UPDATE SET version = $3, live = $4, watching = $5, record = $6
"""


async def add(tx: Transaction, run: StoredSweep, stated: NewSweep) -> None:
    query = "INSERT INTO sweeps (id, team, record, definition) VALUES ($1, $2, $3, $4)"
    await tx.execute(query, run.id, run.team, run, stated.model_dump_json())


async def definition(db: Queries, run_id: str) -> NewSweep:
    return NewSweep.read(await db.fetchval("SELECT definition FROM sweeps WHERE id = $1", run_id))


async def whole(db: Queries, run: StoredSweep, after: int = 0) -> Sweep:
    """With the trials that changed after that version."""
    query = "SELECT record FROM trials WHERE sweep_id = $1 AND version > $2 ORDER BY number"
    changed = [Trial.read(row["record"]) for row in await db.fetch(query, run.id, after)]
    return Sweep.read({**dict(run), "definition": await definition(db, run.id), "trials": changed})


async def trial(db: Queries, run_id: str, number: int) -> StoredTrial:
    query = "SELECT record FROM trials WHERE sweep_id = $1 AND number = $2"
    return StoredTrial.read(await db.fetchval(query, run_id, number))


async def trials(db: Queries, run_id: str, *, only_live: bool) -> list[StoredTrial]:
    query = f"SELECT record FROM trials WHERE sweep_id = $1{' AND live' * only_live} ORDER BY number"
    return [StoredTrial.read(row["record"]) for row in await db.fetch(query, run_id)]


async def climbs(db: Queries, run_id: str) -> dict[int, Climb]:
    """Of the latest trials, by their number."""
    query = "SELECT number, curve FROM trials WHERE sweep_id = $1 AND curve IS NOT NULL ORDER BY number DESC LIMIT $2"
    return {number: Climb.read(curve) for number, curve in await db.fetch(query, run_id, _MOST_PEERS)}


def save_trial(tx: Transaction, run: StoredSweep, trial: StoredTrial) -> None:
    live = not trial.status.ended
    watching = trial.task_id if live else None
    tx.defer(run.id, _SAVE_TRIAL, run.id, trial.number, run.version, live, watching, trial.model_dump_json())


def save_climb(tx: Transaction, run_id: str, number: int, climb: Climb) -> None:
    query = "UPDATE trials SET curve = $3 WHERE sweep_id = $1 AND number = $2"
    tx.defer(run_id, query, run_id, number, climb.model_dump_json())
