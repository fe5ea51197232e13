"""Tasks and projects, for users."""

from typing import Annotated

from fastapi import APIRouter, Depends, Header, Path, Query, Request

from crossdock_chassis import paging
from crossdock_chassis.database import Database
from crossdock_chassis.dependencies import (
    Caller,
    Db,
    Member,
    OwnReplicas,
    Peer,
    TraceParent,
    Viewer,
    provided,
)
from crossdock_chassis.problems import Conflict, Refusal
from crossdock_proto.attempts import Rendered
from crossdock_proto.base import Id, Line, Name, Page
from crossdock_proto.columns import ColumnInUse
from crossdock_proto.events import EnqueueTask, TaskState
from crossdock_proto.requests import KEY_RULE, IdempotencyKey
from crossdock_proto.routes import API, INTERNAL
from crossdock_proto.rows import ProjectRow, TaskRows
from crossdock_proto.tasks import (
    Abort,
    CloneTask,
    Enqueue,
    NewProject,
    NewTask,
    Project,
    ProjectEdit,
    Task,
    TaskEdit,
    TaskSpec,
    TaskStatus,
    Why,
)
from crossdock_proto.traces import Journey
from crossdock_scheduler import editing, ending, idempotency, intake, submitting
from crossdock_scheduler.explaining import Explainer
from crossdock_scheduler.routes.journeys import Tracing
from crossdock_scheduler.store import attempts, journeys, listing, projects, tallies, tasks
from crossdock_scheduler.store.selection import Filters

router = APIRouter(prefix=API, tags=["tasks"])
internal = APIRouter(prefix=INTERNAL)

Intake = Annotated[intake.Intake, provided(intake.Intake)]
Vetting = Annotated[submitting.Vetting, provided(submitting.Vetting)]
Wait = Annotated[float, Query(ge=0, le=60, description="The longest to wait for a change, in seconds.")]
TaskId = Annotated[str, Path(description="Or a unique prefix.")]
Key = Annotated[
    IdempotencyKey | None,
    Header(
        alias="Idempotency-Key",
        description=f"In place of an `id`: {KEY_RULE}. A repeat gets the task that the first request made.",
    ),
]

_NOT_CLONED_TAGS = ("development", "archived")


async def _resolve(task_id: TaskId, caller: Viewer, db: Db) -> str:
    return await tasks.resolve(db, caller.team, task_id)


TeamTask = Annotated[str, Depends(_resolve)]
"""The whole id of a task of the caller's team."""


async def _create(
    db: Database,
    vetting: submitting.Vetting,
    requests: intake.Intake,
    caller: Caller,
    new: NewTask | CloneTask,
    spec: TaskSpec,
    parent: str | None,
    keyed: idempotency.KeyedRequest | None,
) -> Task:
    try:
        if new.enqueue:
            await vetting.check(caller.team, spec, new.enqueue)
    except Refusal:
        if not await tasks.is_taken(db, new.id, caller.team):  # A repeat gets the first one's answer.
            raise
    task = tasks.New(new.id, caller.team, caller.name, spec)
    submission = submitting.Submission(task, new.enqueue, parent)
    return await (idempotency.create(db, keyed, submission) if keyed else requests.create(submission))


@router.post("/tasks", status_code=201)
async def create_task(
    body: NewTask,
    sent: Request,
    caller: Member,
    db: Db,
    vetting: Vetting,
    requests: Intake,
    parent: TraceParent,
    key: Key = None,
) -> Task:
    keyed = idempotency.keyed(caller.team, key, None, await sent.json()) if key else None
    if keyed and (first := await idempotency.made_before(db, keyed)):
        return first
    return await _create(db, vetting, requests, caller, body, body, parent, keyed)


@router.get("/tasks")
async def list_tasks(filters: Annotated[Filters, Query()], caller: Viewer, db: Db) -> Page[Task]:
    """In the order of `sort`, and then newest first."""
    return await listing.page(db, caller.team, filters)


@router.get("/tasks/rows")
async def list_task_rows(filters: Annotated[listing.RowFilters, Query()], caller: Viewer, db: Db) -> TaskRows:
    """The same list as `/tasks`, with only what a table shows of each task, and a count."""
    return await listing.table(db, caller.team, filters)


@router.get("/tasks/columns")
async def list_task_columns(
    caller: Viewer, db: Db, project: Name | None = None, cursor: Line | None = None
) -> Page[ColumnInUse]:
    """The metrics and then the parameters that the team's tasks have, by name."""
    return await tallies.columns_in_use(db, caller.team, project, cursor or "")


@router.get("/tasks/{task_id}")
async def get_task(found: TeamTask, db: Db) -> Task:
    return await tasks.get(db, found)


@router.get("/tasks/{task_id}/state")
async def get_task_state(
    found: TeamTask, db: Db, replicas: OwnReplicas, after: int | None = None, wait: Wait = 30
) -> TaskState:
    """The task in brief. With `after`, a long poll for a version greater than that."""
    with replicas.watch(tasks.watch_key(found)) as changed:
        task = await tasks.head(db, found)
        if after is not None and task.version <= after and await changed.wait(wait):
            task = await tasks.head(db, found)
    return task


@router.patch("/tasks/{task_id}")
async def edit_task(found: TeamTask, body: TaskEdit, caller: Member, db: Db, vetting: Vetting) -> Task:
    if editing.changes_what_runs(body):
        await vetting.check_author(await tasks.head(db, found), caller.name, "edit")
    async with db.transaction() as tx:
        await submitting.edit(tx, await tasks.lock(tx, found), body, caller.attempt_id)
        return await tasks.get(tx, found)


@router.delete("/tasks/{task_id}", status_code=204)
async def delete_task(found: TeamTask, _: Member, db: Db) -> None:
    """Its console and scalars go too. Its models stay."""
    async with db.transaction() as tx:
        await submitting.delete(tx, await tasks.lock(tx, found))


@router.post("/tasks/{task_id}/clone", status_code=201)
async def clone_task(
    task_id: TaskId,
    body: CloneTask,
    sent: Request,
    caller: Member,
    db: Db,
    vetting: Vetting,
    requests: Intake,
    parent: TraceParent,
    key: Key = None,
) -> Task:
    """A draft with the same code, packages, resources and parameters, and none of the results."""
    keyed = idempotency.keyed(caller.team, key, task_id, await sent.json()) if key else None
    if keyed and (first := await idempotency.made_before(db, keyed)):  # Even if the source has gone since.
        return first
    source = await tasks.get(db, await tasks.resolve(db, caller.team, task_id))
    source.parent = source.id
    source.system_tags = [tag for tag in source.system_tags if tag not in _NOT_CLONED_TAGS]
    return await _create(db, vetting, requests, caller, body, editing.edited(source, body), parent, keyed)


@router.post("/tasks/{task_id}/enqueue")
async def enqueue_task(
    found: TeamTask, body: Enqueue, caller: Member, db: Db, vetting: Vetting, parent: TraceParent
) -> Task:
    await vetting.check_author(await tasks.head(db, found), caller.name, "enqueue")
    stated = await tasks.spec(db, found)
    await vetting.check(caller.team, vetted := stated.model_copy(deep=True), body)
    async with db.transaction() as tx:
        task = await tasks.lock(tx, found)
        if task.status == TaskStatus.DRAFT and await tasks.spec(tx, found) != stated:
            raise Conflict(f"draft {found[:8]} was edited while it was being enqueued", "Enqueue it again.")
        await submitting.enqueue(tx, task, vetted, body, parent)
    return await tasks.get(db, found)


@router.post("/tasks/{task_id}/abort")
async def abort_task(found: TeamTask, body: Abort, caller: Member, db: Db) -> Task:
    """A running task stays `running` until its processes have ended. An ended one is left as it is."""
    async with db.transaction() as tx:
        await ending.abort(tx, await tasks.lock(tx, found), body.reason or f"aborted by {caller.name}")
    return await tasks.get(db, found)


@router.post("/tasks/{task_id}/reset")
async def reset_task(found: TeamTask, _: Member, db: Db) -> Task:
    """Make an ended task a draft again. It keeps its attempts."""
    async with db.transaction() as tx:
        await submitting.reset(tx, await tasks.lock(tx, found))
    return await tasks.get(db, found)


@router.get("/tasks/{task_id}/why")
async def explain_task(found: TeamTask, explainer: Annotated[Explainer, provided(Explainer)]) -> Why:
    """What it waits for, its place in line, and when it may start."""
    return await explainer.why(found)


@router.get("/tasks/{task_id}/journey")
async def get_task_journey(found: TeamTask, db: Db, tracing: Tracing) -> Journey:
    return tracing.linked(await journeys.of(db, await tasks.head(db, found)))


@router.get("/tasks/{task_id}/attempts/{number}/rendered")
async def get_rendered_job(found: TeamTask, number: Annotated[int, Path(ge=1, lt=2**31)], db: Db) -> Rendered:
    return Rendered(text=await attempts.rendered(db, found, number))


@router.post("/projects", status_code=201)
async def create_project(body: NewProject, caller: Member, db: Db) -> Project:
    """Returns the existing project if the team has one of that name."""
    return await projects.ensure(db, caller.team, body)


@router.get("/projects")
async def list_projects(
    caller: Viewer,
    db: Db,
    name: Annotated[Name | None, Query(description="The whole name.")] = None,
    limit: paging.Limit = 100,
    cursor: paging.Cursor = None,
) -> Page[ProjectRow]:
    """Newest first, each with its tasks by status."""
    return await projects.page(db, caller.team, name, limit, cursor)


@router.get("/projects/{project_id}")
async def get_project(project_id: Id, caller: Viewer, db: Db) -> Project:
    return await projects.get(db, caller.team, project_id)


@router.patch("/projects/{project_id}")
async def edit_project(project_id: Id, body: ProjectEdit, caller: Member, db: Db) -> Project:
    async with db.transaction() as tx:
        return await projects.edit(tx, caller.team, project_id, body)


@internal.post("/enqueue-checks", status_code=204)
async def check_enqueue(body: EnqueueTask, _: Peer, vetting: Vetting) -> None:
    await vetting.check(body.team, body.task, body)


@internal.get("/teams/{team}/own-account")
async def has_own_account(team: str, user: Name, _: Peer, vetting: Vetting) -> bool:
    """Whether some cluster runs the user's tasks under their own Unix account."""
    return await vetting.has_own_account(team, user)


@internal.get("/tasks/{task_id}/why")
async def explain_task_to_peer(
    task_id: Id, _: Peer, explainer: Annotated[Explainer, provided(Explainer)]
) -> Why:
    """For serving-manager, which asks whose room a replica waits for."""
    return await explainer.why(task_id)
