"""What users do to tasks: make, edit, enqueue, reset and delete them."""

from dataclasses import dataclass

from crossdock_chassis.database import Queries, Transaction
from crossdock_chassis.peers import Peers
from crossdock_chassis.problems import Conflict, Invalid
from crossdock_proto.base import now
from crossdock_proto.routes import INTERNAL
from crossdock_proto.tasks import Enqueue, NewProject, TaskEdit, TaskSpec, TaskStatus
from crossdock_scheduler import editing, lifecycle
from crossdock_scheduler.policy.snapshot import Ask
from crossdock_scheduler.store import asks, attempts, journeys, launchers, projects, tasks
from crossdock_scheduler.store.setups import ADMISSION_KEY, Setups


@dataclass(frozen=True)
class Vetting:
    """Refuses a task that could not succeed, before it waits in a queue and before any training starts."""

    setups: Setups
    peers: Peers

    async def check(self, db: Queries, team: str, spec: TaskSpec, wanted: Enqueue) -> None:
        needs = (await self.setups.rules(db)).check(_ask(team, "", spec, wanted))
        if spec.nodes > 1:
            await _check_nodes(db, spec.nodes, wanted.queue, [each.target.cluster for each in needs.options])
        if not spec.command:
            raise Invalid(
                f'task "{spec.name}" has no command to run', "Make it from a script or with `crossdock run`."
            )
        if spec.code.entry_point and not (spec.code.snapshot or spec.code.repository):
            raise Invalid(f'the code of task "{spec.name}" was not stored', "Send it again from its folder.")
        if secrets := [*spec.secrets, *filter(None, [spec.code.secret])]:
            await self.peers.call(
                "gateway", "GET", f"{INTERNAL}/teams/{team}/secret-checks", query={"names": ",".join(secrets)}
            )
        if spec.output_uri:
            query = {"output_uri": spec.output_uri}
            await self.peers.call(
                "model-registry", "POST", f"{INTERNAL}/teams/{team}/store-checks", query=query
            )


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
    )


async def create(
    tx: Transaction,
    task_id: str,
    team: str,
    user: str,
    spec: TaskSpec,
    wanted: Enqueue | None,
    parent: str | None,
) -> None:
    """Does nothing if the team has made this task before."""
    task = await tasks.insert(tx, task_id, team, user, spec)
    if task is None:
        await tasks.is_taken(tx, task_id, team)
    elif wanted:
        await enqueue(tx, task, spec, wanted, parent)


async def enqueue(
    tx: Transaction, task: tasks.Head, spec: TaskSpec, wanted: Enqueue, parent: str | None
) -> None:
    """`parent` is the traceparent that the task's trace continues, if any."""
    if task.queue == wanted.queue and task.status != TaskStatus.DRAFT and not task.status.ended:
        return
    lifecycle.require_draft(task, "enqueued")
    at = now()
    task = await tasks.change(
        tx,
        task,
        status=TaskStatus.QUEUED,
        queue=wanted.queue,
        cluster=wanted.cluster,
        ask=asks.written(_ask(task.team, task.user, spec, wanted)),
        reason=lifecycle.IN_LINE,
        enqueued_at=at,
        traceparent=await journeys.begin(tx, task, parent, at, queue=wanted.queue),
    )
    await journeys.enter(tx, task, "admission", at)
    tx.notify(ADMISSION_KEY)


async def edit(tx: Transaction, task: tasks.Head, change: TaskEdit) -> None:
    if editing.changes_what_runs(change):
        attempt = await attempts.live(tx, task.id)
        if attempt is None or attempt.cluster is not None:
            lifecycle.require_draft(task, "edited")
    result = editing.edited(await tasks.get(tx, task.id), change)
    project = await projects.ensure(tx, task.team, NewProject(name=result.project))
    results = {field: getattr(result, field) for field in editing.RESULTS}
    await tasks.change(tx, task, spec=editing.spec_of(result), project_id=project.id, **results)


async def reset(tx: Transaction, task: tasks.Head) -> None:
    _require_at_rest(task, "reset")
    cleared = dict.fromkeys(
        ("reason", "failure", "queue", "cluster", "enqueued_at", "started_at", "ended_at")
    )
    await tasks.change(tx, task, status=TaskStatus.DRAFT, warnings=[], **cleared)


async def delete(tx: Transaction, task: tasks.Head) -> None:
    _require_at_rest(task, "deleted")
    emptied: dict[str, object] = {field: {} for field in (*editing.RESULTS, "metrics")}
    await tasks.change(
        tx, task, deleted_at=now(), spec=TaskSpec(name=task.name, project=task.project), **emptied
    )


def _require_at_rest(task: tasks.Head, action: str) -> None:
    if task.status != TaskStatus.DRAFT and not task.status.ended:
        raise Conflict(
            f"task {task.id[:8]} is {task.status}, and cannot be {action}",
            f"Stop it first with `crossdock task abort {task.id[:8]}`.",
        )
