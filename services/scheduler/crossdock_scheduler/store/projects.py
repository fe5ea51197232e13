"""Projects."""

from crossdock_chassis import paging
from crossdock_chassis.database import Queries
from crossdock_chassis.problems import Conflict, NotFound
from crossdock_proto.base import Page
from crossdock_proto.rows import ProjectRow
from crossdock_proto.tasks import NewProject, Project, ProjectEdit

_PAGE = """
WITH listed AS (
    SELECT * FROM projects WHERE team = $1 AND ($2::bigint IS NULL OR position < $2) AND ($4::text IS NULL OR name = $4)
    ORDER BY position DESC LIMIT $3
), by_status AS (
    SELECT project_id AS id, status, sum(tasks) AS tasks, max(active_at) AS active_at FROM present_tallies
    WHERE team = $1 AND project_id = ANY(ARRAY(SELECT id FROM listed))
    GROUP BY project_id, status HAVING sum(tasks) > 0
)
SELECT listed.*, coalesce(tasks, '{}') AS tasks, active_at FROM listed LEFT JOIN (
    SELECT id, jsonb_object_agg(status, tasks) AS tasks, max(active_at) AS active_at FROM by_status GROUP BY id
) AS counted USING (id) ORDER BY position DESC
"""


async def ensure(db: Queries, team: str, project: NewProject) -> Project:
    """The team's project of that name, made if there is none."""
    find = "SELECT * FROM projects WHERE team = $1 AND name = $2"
    row = await db.fetchrow(find, team, project.name)
    if row is None:
        await db.execute(
            """INSERT INTO projects (id, team, name, description, system_tags, output_uri)
            VALUES ($1, $2, $3, $4, $5, $6) ON CONFLICT DO NOTHING""",
            project.id,
            team,
            project.name,
            project.description,
            project.system_tags,
            project.output_uri,
        )
        row = await db.fetchrow(find, team, project.name)
    if row is None:
        raise Conflict(f"the id {project.id} is taken")
    return Project.read(dict(row))


async def get(db: Queries, team: str, project_id: str, *, lock: bool = False) -> Project:
    find = f"SELECT * FROM projects WHERE team = $1 AND id = $2 {'FOR NO KEY UPDATE' * lock}"
    if (row := await db.fetchrow(find, team, project_id)) is None:
        raise NotFound(f'team "{team}" has no project "{project_id}"')
    return Project.read(dict(row))


async def edit(tx: Queries, team: str, project_id: str, change: ProjectEdit) -> Project:
    project = await get(tx, team, project_id, lock=True)
    project = project.model_copy(update=change.model_dump(exclude_unset=True))
    await tx.execute(
        "UPDATE projects SET (description, system_tags, output_uri) = ($2, $3, $4) WHERE id = $1",
        project.id,
        project.description,
        project.system_tags,
        project.output_uri,
    )
    return project


async def page(db: Queries, team: str, name: str | None, limit: int, cursor: int | None) -> Page[ProjectRow]:
    rows = await db.fetch(_PAGE, team, cursor, limit + 1, name)
    return paging.page(rows, limit, lambda row: ProjectRow.read(dict(row)))
