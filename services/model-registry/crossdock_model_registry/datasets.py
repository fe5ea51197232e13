"""Making and deleting a version of a dataset."""

from crossdock_chassis.database import Database, Transaction
from crossdock_chassis.peers import Peers
from crossdock_chassis.problems import Conflict, Invalid
from crossdock_model_registry import dataset_rows, file_rows, holds, records
from crossdock_proto.base import Page, now
from crossdock_proto.datasets import (
    DATASET_DELETED,
    DATASET_REGISTERED,
    DatasetInQuestion,
    DatasetLink,
    DatasetState,
    NewDataset,
)
from crossdock_proto.events import TaskState
from crossdock_proto.identity import Identity
from crossdock_proto.models import manifest_digest
from crossdock_proto.routes import INTERNAL

_MOST_TAGS = 100


async def register(tx: Transaction, new: NewDataset, by: Identity, task: TaskState | None) -> DatasetState:
    digest, digests = manifest_digest(new.files), list({file.digest for file in new.files})
    taken = Conflict(f"the id {new.id} belongs to another dataset", "Register this under a new id.")
    await dataset_rows.lock(tx, by.team, new.name)
    if existing := await dataset_rows.find(tx, new.id):
        if (existing.team, existing.name, existing.digest) != (by.team, new.name, digest):
            raise taken
        return existing
    newest = await dataset_rows.find_version(tx, by.team, new.name)
    if newest and newest.digest == digest:
        return await _with_tags(tx, newest, new.tags)
    parents = [await dataset_rows.by_id(tx, by.team, each) for each in dict.fromkeys(new.parents)]
    await holds.add_wherever_stored(tx, by.team, digests)
    records.require_stored(new.files, await file_rows.sizes_anywhere(tx, by.team, digests))
    dataset = DatasetState(
        id=new.id,
        name=new.name,
        version=await dataset_rows.next_version(tx, by.team, new.name),
        team=by.team,
        user=by.name,
        project=new.project or next((each.project for each in (newest, task) if each), "Default"),
        tags=list(dict.fromkeys(new.tags)),
        description=new.description,
        task_id=task.id if task else None,
        parents=[DatasetLink(id=each.id, name=each.name, version=each.version) for each in parents],
        digest=digest,
        size=sum(file.size for file in new.files),
        file_count=len(new.files),
        created_at=now(),
    )
    if not await dataset_rows.add(tx, dataset, new.files):
        raise taken
    tx.emit(DATASET_REGISTERED, dataset, subject=dataset.id, team=dataset.team)
    return dataset


async def _with_tags(tx: Transaction, dataset: DatasetState, added: list[str]) -> DatasetState:
    tags = list(dict.fromkeys([*dataset.tags, *added]))
    if len(tags) > _MOST_TAGS:
        raise Invalid(f"a dataset can have {_MOST_TAGS} tags at most")
    if tags != dataset.tags:
        await dataset_rows.set_tags(tx, dataset.id, tags)
    return dataset.model_copy(update={"tags": tags})


async def delete(db: Database, peers: Peers, by: Identity, reference: str) -> None:
    dataset = await dataset_rows.resolve(db, by.team, reference)
    title = f"{dataset.name}@v{dataset.version}"
    # A repeat of such a request would delete the version before.
    if reference == dataset.name or reference.lower().endswith("@latest"):
        raise Invalid(f'say which version of "{dataset.name}" to delete', f"The newest is {title}.")
    others = [each for each in await dataset_rows.taken_by(db, dataset.id) if each != by.task_id]
    question = DatasetInQuestion(name=dataset.name, version=dataset.version, taken_by=others)
    path = f"{INTERNAL}/teams/{by.team}/dataset-references"
    if needing := Page[str].read(await peers.call("scheduler", "POST", path, body=question)).items:
        raise Conflict(
            f"{title} is needed by tasks that have not ended: {', '.join(each[:8] for each in needing)}",
            "Wait for them or abort them, and delete those that are drafts.",
        )
    async with db.transaction() as tx:
        await dataset_rows.lock(tx, by.team, dataset.name)
        if await dataset_rows.remove(tx, dataset.id):
            tx.emit(DATASET_DELETED, dataset, subject=dataset.id, team=dataset.team)
