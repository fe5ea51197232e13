"""SQL for the teams' feeds."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta

from crossdock_chassis.database import Queries, Transaction
from crossdock_chassis.problems import Gone, Invalid
from crossdock_proto.messages import Message
from crossdock_webhook_dispatcher.selecting import Selection, project_of

KEPT = timedelta(days=7)
_MOST_SCANNED = 20_000
_MOST_BYTES = 4 * 2**20

# In order of team, so that two consumers cannot each hold a row that the other waits for.
_RESERVE = """
INSERT INTO feeds (team, latest)
SELECT * FROM unnest($1::text[], $2::bigint[]) AS added (team, count) ORDER BY team
ON CONFLICT (team) DO UPDATE SET latest = feeds.latest + excluded.latest
RETURNING team, latest
"""
_APPEND = """
INSERT INTO events (team, position, type, project, body)
SELECT * FROM unnest($1::text[], $2::bigint[], $3::text[], $4::text[], $5::text[])
"""
_SELECTED = "team = $1 AND type = ANY($2) AND ($3::text[] = '{}' OR project || '/' ^@ ANY($3))"
# One statement, so that the bounds and the events are of the same moment.
_READ = f"""
SELECT latest, dropped, position,
    CASE WHEN sum(octet_length(body)) OVER (ORDER BY position) - octet_length(body) < {_MOST_BYTES}
    THEN body END AS body
FROM feeds LEFT JOIN (
    SELECT position, body FROM events
    WHERE {_SELECTED} AND position > $4 AND position <= $4 + {_MOST_SCANNED} ORDER BY position LIMIT $5
) AS found ON true
WHERE team = $1 ORDER BY position
"""
_BEFORE_LAST = f"""
SELECT coalesce(
    (SELECT position FROM events WHERE {_SELECTED} ORDER BY position DESC OFFSET $4 LIMIT 1),
    (SELECT dropped FROM feeds WHERE team = $1), 0)
"""
_EXPIRED = "SELECT team, max(position) FROM events WHERE stored_at < now() - $1::interval GROUP BY team"
_DROP = "DELETE FROM events WHERE team = $1 AND position <= $2"


@dataclass(frozen=True)
class Stretch:
    events: list[tuple[int, str]]
    """Each one's position and JSON."""
    end: int
    """The last position that was looked at."""
    more: bool


def key(team: str) -> str:
    """Rung when the team's feed grows."""
    return f"feed:{team}"


async def append(tx: Transaction, events: Sequence[Message]) -> list[str]:
    """Returns each event's JSON, with its cursor."""
    teams = [str(event.team) for event in events]
    counts = Counter(teams)
    reserved = await tx.fetch(_RESERVE, list(counts), list(counts.values()))
    last = {team: latest - counts[team] for team, latest in reserved}
    positions, bodies = [], []
    for team, event in zip(teams, events, strict=True):
        last[team] += 1
        positions.append(last[team])
        bodies.append(f'{{"cursor":"{last[team]}",{event.model_dump_json(exclude_none=True)[1:]}')
    types, projects = [event.type for event in events], [project_of(event) for event in events]
    await tx.execute(_APPEND, teams, positions, types, projects, bodies)
    for team in counts:
        tx.notify(key(team))
    return bodies


async def bounds(db: Queries, team: str) -> tuple[int, int]:
    """The position before the oldest event that is kept, and that of the newest."""
    row = await db.fetchrow("SELECT dropped, latest FROM feeds WHERE team = $1", team)
    return (row["dropped"], row["latest"]) if row else (0, 0)


async def before_last(db: Queries, team: str, selection: Selection, count: int) -> int:
    """The position after which the last `count` selected events follow."""
    return int(await db.fetchval(_BEFORE_LAST, team, list(selection.types), selection.projects, count))


async def read(db: Queries, team: str, selection: Selection, after: int, limit: int) -> Stretch:
    rows = await db.fetch(_READ, team, list(selection.types), selection.projects, after, limit)
    dropped, latest = (rows[0]["dropped"], rows[0]["latest"]) if rows else (0, 0)
    if after < dropped:
        raise Gone(
            f"the cursor {after} is too old: events are kept for {KEPT.days} days, "
            f"and the {dropped - after} after it are gone",
            "Go on from the cursor `oldest`, and read the present state of what you track.",
        )
    if after > latest:
        raise Invalid(
            f'the cursor {after} is ahead of the events of team "{team}", which end at {latest}',
            "It may be of another team or installation. Start from `now` or `oldest`.",
        )
    events = [(row["position"], row["body"]) for row in rows if row["body"] is not None]
    cut_short = len(events) == limit or 0 < len(events) < len(rows)
    end = events[-1][0] if cut_short else min(latest, after + _MOST_SCANNED)
    return Stretch(events, end, end < latest)


async def prune(db: Queries) -> None:
    for team, last in await db.fetch(_EXPIRED, KEPT):
        # The bound moves first, so that a reader is refused before it could meet a gap.
        await db.execute("UPDATE feeds SET dropped = greatest(dropped, $2) WHERE team = $1", team, last)
        await db.execute(_DROP, team, last)
