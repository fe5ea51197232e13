"""Tells the registry which stored files pipelines and sweeps may still give to a task."""

from fastapi import APIRouter

from crossdock_chassis.dependencies import Db, Peer
from crossdock_proto.base import Digest, Page, Slug
from crossdock_proto.routes import INTERNAL

internal = APIRouter(prefix=INTERNAL, tags=["internal"])

# A pipeline's definition can be run again at any time. A run's copies of base tasks serve only that run.
# Whatever looks like a digest counts, since a patch may put one in any field.
_DIGESTS = """
WITH runs AS (
    SELECT id, record, definition FROM pipelines WHERE team = $1
    UNION ALL SELECT id, record, definition FROM sweeps WHERE team = $1
), texts AS (
    SELECT definition::text AS stated FROM runs
    UNION ALL SELECT spec::text FROM bases JOIN runs ON runs.id = run_id WHERE record ->> 'ended_at' IS NULL
)
SELECT DISTINCT found[1] FROM texts, regexp_matches(stated, '"([0-9a-f]{64})"', 'g') AS found
"""


@internal.get("/teams/{team}/file-references")
async def list_files_of_runs(team: Slug, _: Peer, db: Db) -> Page[Digest]:
    return Page(items=[row[0] for row in await db.fetch(_DIGESTS, team)])
