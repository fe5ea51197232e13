"""Counts of tasks, and the names that they use. The work grows with the kinds of task, not with their number."""

from collections.abc import Sequence

from crossdock._columns import Column
from crossdock_chassis.database import Queries
from crossdock_proto.base import Page
from crossdock_proto.columns import ColumnInUse
from crossdock_proto.tasks import TaskStatus

NAMES_IN_A_PAGE = 5000

_OF_PROJECT = """
present_tallies WHERE team = $1
AND ($2::text IS NULL OR project_id = (SELECT id FROM projects WHERE team = $1 AND name = $2))
"""
# Names that no task at rest has had are read from a changed task that has them.
_NAMES_OF_KIND = """
SELECT '{kind}' AS kind, name, sum(alike.tasks)::bigint AS tasks
FROM (
    SELECT {kind}_names AS hash, sum(tasks) AS tasks, min(task) FILTER (WHERE tasks > 0) AS example
    FROM counted GROUP BY {kind}_names HAVING sum(tasks) > 0
) AS alike, unnest(coalesce(
    (SELECT names FROM name_sets WHERE team = $1 AND hash = alike.hash),
    ARRAY(SELECT jsonb_object_keys({kind}_values) FROM tasks WHERE team = $1 AND position = example)
)) AS name
GROUP BY name
"""
_NAMES = f"""
WITH counted AS (SELECT * FROM {_OF_PROJECT})
SELECT * FROM ({_NAMES_OF_KIND.format(kind="metric")} UNION ALL {_NAMES_OF_KIND.format(kind="param")}) AS named
WHERE kind || name > $3 COLLATE "C" ORDER BY kind || name COLLATE "C" LIMIT $4
"""
_COUNT = f"""
SELECT coalesce(sum(tasks), 0)::bigint FROM {_OF_PROJECT} AND (cardinality($3::text[]) = 0 OR status = ANY($3))
"""


async def count(db: Queries, team: str, project: str | None, statuses: Sequence[TaskStatus]) -> int:
    return int(await db.fetchval(_COUNT, team, project, statuses))


async def columns_in_use(db: Queries, team: str, project: str | None, cursor: str) -> Page[ColumnInUse]:
    rows = await db.fetch(_NAMES, team, project, cursor, NAMES_IN_A_PAGE + 1)
    items = [ColumnInUse(column=str(Column(row["kind"], row["name"])), **row) for row in rows]
    if len(items) <= NAMES_IN_A_PAGE:
        return Page(items=items)
    return Page(items=items[:-1], next_cursor=items[-2].kind + items[-2].name)
