"""The calls `projects.*`."""

import re

from crossdock_chassis.problems import NotFound
from crossdock_clearml_bridge import addresses
from crossdock_clearml_bridge.api import Api
from crossdock_clearml_bridge.calls import Body, Call, Calls
from crossdock_clearml_bridge.envelope import Json, UnknownProject, Unsupported
from crossdock_clearml_bridge.queries import Asked, Query
from crossdock_proto.base import Page
from crossdock_proto.rows import ProjectRow
from crossdock_proto.tasks import Project

calls = Calls()

_FIELDS = (
    *("id", "name", "basename", "description", "company", "created", "last_update"),
    *("tags", "system_tags", "default_output_destination"),
)


class Ref(Body):
    project: str


class Stated(Body):
    name: str | None = None
    description: str | None = None
    tags: list[str] | None = None
    system_tags: list[str] | None = None
    default_output_destination: str | None = None

    def ours(self) -> Json:
        if self.tags:
            raise Unsupported("Crossdock's projects have no tags", "Tag their tasks.")
        fields = self.model_dump(include={"description", "system_tags"}, exclude_none=True)
        if (destination := self.default_output_destination) is not None:
            fields["output_uri"] = output_uri(destination)
        return fields


class Update(Stated, Ref):
    pass


class Listing(Asked):
    basename: str | None = None
    shallow_search: bool | None = None


def is_id(text: str) -> bool:
    """Only an id may go into a path of the API, which would also take a prefix."""
    return re.fullmatch("[0-9a-f]{32}", text) is not None


def output_uri(destination: str) -> str | None:
    return None if not destination or addresses.is_ours(destination) else destination


async def by_id(api: Api, project_id: str) -> Project:
    try:
        if is_id(project_id):
            return await api.get(f"/projects/{project_id}", Project)
    except NotFound:
        pass
    raise UnknownProject(f'your team has no project with the id "{project_id[:64]}"')


async def every(api: Api, name: str = "") -> list[ProjectRow]:
    """With `name`, only the project of that name."""
    query = {"limit": "500"} | ({"name": name} if name else {})
    return [] if len(name) > 256 else [each async for each in api.items("/projects", Page[ProjectRow], query)]


@calls.on("projects.get_by_id")
async def get_by_id(call: Call, body: Ref) -> Json:
    return {"project": _theirs(await by_id(call.api, body.project))}


@calls.on("projects.get_all", "projects.get_all_ex")
async def get_all(call: Call, body: Listing) -> Json:
    if body.basename:
        body.all_of = Listing.model_validate(
            {"_all_": {"fields": "basename", "pattern": body.basename}}
        ).all_of
    query = Query(body, _FIELDS)
    found = [_theirs(each) for each in await every(call.api, query.name.whole if query.name else "")]
    if body.shallow_search and not (body.id or body.name):
        found = [each for each in found if "/" not in each["name"]]
    return query.answer("projects", await query.matching(found))


@calls.on("projects.create")
async def create(call: Call, body: Stated) -> Json:
    """A name that is taken gives that project, so that scripts which start together all go on."""
    return {"id": (await call.api.post("/projects", {"name": body.name, **body.ours()}, Project)).id}


@calls.on("projects.update")
async def update(call: Call, body: Update) -> Json:
    project = await by_id(call.api, body.project)
    if body.name not in (None, project.name):
        raise Unsupported("Crossdock does not rename projects", "Move the tasks with task.move_to_project.")
    await call.api.patch(f"/projects/{project.id}", body.ours(), Project)
    return {"updated": 1, "fields": {}}


def _theirs(project: Project) -> Json:
    return {
        "id": project.id,
        "name": project.name,
        "basename": project.name.rpartition("/")[2],
        "description": project.description,
        "company": project.team,
        "created": project.created_at,
        "last_update": (isinstance(project, ProjectRow) and project.active_at) or project.created_at,
        "tags": [],
        "system_tags": project.system_tags,
        "default_output_destination": project.output_uri,
    }
