"""HTTP in: datasets, and the tasks that take them."""

from typing import Annotated

from fastapi import APIRouter, Depends, Path, Query

from crossdock_chassis import paging
from crossdock_chassis.dependencies import AttemptStandings, Db, Member, OtherServices, Peer, Viewer
from crossdock_model_registry import dataset_rows, datasets
from crossdock_model_registry.checkpoint_routes import TeamTask
from crossdock_model_registry.dataset_rows import DatasetFilter
from crossdock_proto.base import Page, Slug
from crossdock_proto.datasets import DatasetState, DatasetUse, NewDataset, NewDatasetUse
from crossdock_proto.events import TaskState
from crossdock_proto.models import ModelFile
from crossdock_proto.routes import API, INTERNAL

router = APIRouter(prefix=f"{API}/datasets", tags=["datasets"])
_of_tasks = APIRouter(prefix=f"{API}/tasks/{{task_id}}/datasets", tags=["datasets"])
_internal = APIRouter(prefix=INTERNAL, tags=["internal"])
ROUTERS = (router, _of_tasks, _internal)

Reference = Annotated[
    str,
    Path(
        description="`NAME@v3`; `NAME` or `NAME@latest` for the newest version; or 8 or more characters of an id."
    ),
]


async def _resolve(dataset: Reference, caller: Viewer, db: Db) -> DatasetState:
    return await dataset_rows.resolve(db, caller.team, dataset)


TeamDataset = Annotated[DatasetState, Depends(_resolve)]


@router.post("", status_code=201)
async def register_dataset(
    new: NewDataset, caller: Member, db: Db, peers: OtherServices, standings: AttemptStandings
) -> DatasetState:
    """Make the name's next version. If its newest has these very files, that is returned, with the tags added."""
    task = None
    if task_id := new.task_id or caller.task_id:  # Asking as the caller shows that it is the team's.
        task = await peers.get("scheduler", f"{API}/tasks/{task_id}/state", TaskState, bearer=caller.bearer)
    if caller.attempt_id:
        await standings.require_live(caller.attempt_id, max_age=0)
    async with db.transaction() as tx:
        return await datasets.register(tx, new, caller, task)


@router.get("")
async def list_datasets(
    wanted: Annotated[DatasetFilter, Query()], caller: Viewer, db: Db
) -> Page[DatasetState]:
    """Every version of the team's datasets, newest first."""
    return await dataset_rows.page(db, caller.team, wanted)


@router.get("/{dataset}")
async def get_dataset(found: TeamDataset) -> DatasetState:
    return found


@router.get("/{dataset}/files")
async def list_dataset_files(
    found: TeamDataset,
    db: Db,
    limit: Annotated[int, Query(ge=1, le=10_000)] = 1000,
    cursor: paging.Cursor = None,
) -> Page[ModelFile]:
    """In order of path."""
    return await dataset_rows.files(db, found, cursor or 0, limit)


@router.get("/{dataset}/uses")
async def list_dataset_uses(
    found: TeamDataset, db: Db, limit: paging.Limit = 100, cursor: paging.Cursor = None
) -> Page[DatasetUse]:
    """The tasks that took this version, newest first."""
    return await dataset_rows.uses(db, found.team, "dataset_id", found.id, limit, cursor)


@router.delete("/{dataset}", status_code=204)
async def delete_dataset(caller: Member, dataset: Reference, db: Db, peers: OtherServices) -> None:
    """One version, named by its number or id, unless an unfinished task needs it."""
    await datasets.delete(db, peers, caller, dataset)


@_of_tasks.post("", status_code=204)
async def record_dataset_use(caller: Member, task: TeamTask, use: NewDatasetUse, db: Db) -> None:
    """Record that the task took the version. Repeating the request changes nothing."""
    dataset = await dataset_rows.by_id(db, caller.team, use.dataset_id)
    await dataset_rows.add_use(db, task, dataset, use.as_newest)


@_of_tasks.get("")
async def list_task_datasets(
    task: TeamTask, caller: Viewer, db: Db, limit: paging.Limit = 100, cursor: paging.Cursor = None
) -> Page[DatasetUse]:
    """The versions that the task took, newest first."""
    return await dataset_rows.uses(db, caller.team, "task_id", task, limit, cursor)


@_internal.get("/teams/{team}/dataset")
async def get_team_dataset(
    team: Slug, name: str, _: Peer, db: Db, version: int | None = None
) -> DatasetState:
    return await dataset_rows.by_name(db, team, name, version)
