"""What users do to tasks: make, edit, enqueue, reset and delete them."""

from collections.abc import Sequence
from typing import NamedTuple

from crossdock._declared_models import default_path
from crossdock_chassis.batching import Batcher
from crossdock_chassis.database import Database, Queries, Transaction
from crossdock_chassis.peers import Peers
from crossdock_chassis.problems import Conflict, Forbidden, Invalid
from crossdock_chassis.task_edits import spec_of
from crossdock_proto.base import now
from crossdock_proto.datasets import DatasetLink
from crossdock_proto.routes import INTERNAL
from crossdock_proto.tasks import Enqueue, ModelLink, NewProject, TaskEdit, TaskSpec, TaskStatus, is_replica
from crossdock_scheduler import editing, lifecycle
from crossdock_scheduler.policy.rules import Rules
from crossdock_scheduler.policy.snapshot import Ask
from crossdock_scheduler.store import asks, attempts, journeys, launchers, projects, references, tasks
from crossdock_scheduler.store.setups import ADMISSION_KEY, Setups


class Submission(NamedTuple):
    task: tasks.New
    wanted: Enqueue | None
    parent: str | None
    """The traceparent that the task's trace continues."""


class Vetting:
    """Refuses a task that could not succeed, before it waits in a queue and before any training starts."""

    def __init__(self, db: Database, setups: Setups, peers: Peers) -> None:
        async def read_rules(callers: list[None]) -> list[Rules]:
            return [await setups.rules(db)] * len(callers)

        self._db = db
        self._peers = peers
        self._rules = Batcher(read_rules)

    async def check(self, team: str, spec: TaskSpec, wanted: Enqueue) -> None:
        """Also pins each of `spec`'s datasets that names no version to its newest, and each model to its id."""
        needs = (await self._rules(None)).check(_ask(team, "", spec, wanted))
        if spec.nodes > 1:
            await _check_nodes(
                self._db, spec.nodes, wanted.queue, [each.target.cluster for each in needs.options]
            )
        if not spec.command:
            raise Invalid(
                f'task "{spec.name}" has no command to run', "Make it from a script or with `crossdock run`."
            )
        has_code = spec.code.snapshot or spec.code.repository or spec.cwd or spec.inputs
        if spec.code.entry_point and not has_code:
            raise Invalid(f'the code of task "{spec.name}" was not stored', "Send it again from its folder.")
        if secrets := [*spec.secrets, *filter(None, [spec.code.secret])]:
            await self._peers.call(
                "gateway", "GET", f"{INTERNAL}/teams/{team}/secret-checks", query={"names": ",".join(secrets)}
            )
        if spec.output_uri:
            query = {"output_uri": spec.output_uri}
            await self._peers.call(
                "model-registry", "POST", f"{INTERNAL}/teams/{team}/store-checks", query=query
            )
        for taken in spec.datasets:
            query = {"name": taken.name} | ({"version": str(taken.version)} if taken.version else {})
            path = f"{INTERNAL}/teams/{team}/dataset"
            taken.version = (await self._peers.get("model-registry", path, DatasetLink, query=query)).version
        if spec.input_models:
            await self._pin_models(team, spec)

    async def has_own_account(self, team: str, user: str) -> bool:
        return (await self._rules(None)).has_own_account(team, user)

    async def check_author(self, task: tasks.Head, user: str, action: str) -> None:
        """Whoever decides what a task runs can act as its owner's Unix account."""
        if user != task.user and await self.has_own_account(task.team, task.user):
            raise Forbidden(
                f"only {task.user} may {action} task {task.id[:8]}, since it can run under their Unix account",
                f"Make your own: crossdock task clone {task.id[:8]}",
            )

    async def _pin_models(self, team: str, spec: TaskSpec) -> None:
        for taken in spec.input_models:
            path, query = f"{INTERNAL}/teams/{team}/model", {"reference": taken.model_id}
            model = await self._peers.get("model-registry", path, ModelLink, query=query)
            taken.model_id, taken.path = model.id, taken.path or default_path(model.name)
        editing.checked(spec)


async def _check_nodes(db: Queries, nodes: int, queue: str, clusters: list[str]) -> None:
    heard = await launchers.every(db)
    if (most := max(heard[each]["most_nodes"] if each in heard else nodes for each in clusters)) < nodes:
        raise Invalid(
            f'a task of {nodes} nodes cannot run on queue "{queue}", whose launchers start at most {most} for one',
            "Ask for more GPUs on one node.",
        )


def _ask(team: str, user: str, spec: TaskSpec, wanted: Enqueue) -> Ask:
    return Ask(
        team,
        user,
        wanted.queue,
        wanted.cluster,
        **dict(spec.resources),
        nodes=spec.nodes,
        time_limit=spec.time_limit,
        preemptible=spec.preemptible,
        requeue=spec.requeue,
        volumes=tuple((use.name, use.full_path) for use in spec.volumes),
        own_image=bool(spec.container.image) and any(use.full_path for use in spec.volumes),
        replica=is_replica(spec.type, spec.system_tags),
    )


async def create(tx: Transaction, submissions: Sequence[Submission]) -> None:
    """Does nothing for a task that its team has made before."""
    made = await tasks.insert(tx, [each.task for each in submissions])
    for new, wanted, parent in submissions:
        if new.id not in made:
            await tasks.is_taken(tx, new.id, new.team)
        elif wanted:
            await enqueue(tx, made[new.id], new.spec, wanted, parent)


async def enqueue(
    tx: Transaction, task: tasks.Head, spec: TaskSpec, wanted: Enqueue, parent: str | None
) -> None:
    """`parent` is the traceparent that the task's trace continues, if any."""
    if task.queue == wanted.queue and task.status != TaskStatus.DRAFT and not task.status.ended:
        return
    lifecycle.require_draft(task, "enqueued")
    if spec.datasets or spec.input_models:
        task = await _keep_pins(tx, task, spec)
    at = now()
    task = await tasks.change(
        tx,
        task,
        status=TaskStatus.QUEUED,
        queue=wanted.queue,
        cluster=wanted.cluster,
        ask=asks.written(_ask(task.team, task.user, spec, wanted)),
        reason=lifecycle.IN_LINE,
        paused_for=None,
        enqueued_at=at,
        traceparent=journeys.begin(tx, task, parent, at, queue=wanted.queue),
    )
    journeys.enter(tx, task, "admission", at)
    tx.notify(ADMISSION_KEY)


async def _keep_pins(tx: Transaction, task: tasks.Head, spec: TaskSpec) -> tasks.Head:
    stored = await tasks.spec(tx, task.id)
    pinned = stored.model_copy(update={"datasets": spec.datasets, "input_models": spec.input_models})
    return task if pinned == stored else await tasks.change(tx, task, spec=pinned)


async def edit(tx: Transaction, task: tasks.Head, change: TaskEdit, by_attempt: str | None = None) -> None:
    if editing.changes_what_runs(change):
        attempt = await attempts.live(tx, task.id)
        own_record = attempt is not None and attempt.id == by_attempt and editing.only_records(change)
        if not own_record and (attempt is None or attempt.cluster is not None):
            lifecycle.require_draft(task, "edited")
    result = editing.edited(await tasks.get(tx, task.id), change)
    project = await projects.ensure(tx, task.team, NewProject(name=result.project))
    results = {field: getattr(result, field) for field in editing.RESULTS}
    await tasks.change(tx, task, spec=spec_of(result), project_id=project.id, **results)


async def reset(tx: Transaction, task: tasks.Head) -> None:
    _require_at_rest(task, "reset")
    cleared = dict.fromkeys(
        ("reason", "failure", "queue", "cluster", "enqueued_at", "started_at", "ended_at")
    )
    await tasks.change(tx, task, status=TaskStatus.DRAFT, warnings=[], **cleared)


async def delete(tx: Transaction, task: tasks.Head) -> None:
    _require_at_rest(task, "deleted")
    emptied: dict[str, object] = {field: {} for field in (*editing.RESULTS, "metrics")}
    emptied["runtime"] = await references.remembered(tx, task.id)
    await tasks.change(
        tx, task, deleted_at=now(), spec=TaskSpec(name=task.name, project=task.project), **emptied
    )


def _require_at_rest(task: tasks.Head, action: str) -> None:
    if task.status != TaskStatus.DRAFT and not task.status.ended:
        raise Conflict(
            f"task {task.id[:8]} is {task.status}, and cannot be {action}",
            f"Stop it first with `crossdock task abort {task.id[:8]}`.",
        )
