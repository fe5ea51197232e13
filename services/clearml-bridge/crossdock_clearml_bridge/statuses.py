"""The calls `tasks.*` that change a task's status. The client may send any of them twice."""

import time
from contextlib import suppress

from crossdock_chassis.problems import Invalid, Refusal
from crossdock_clearml_bridge import local_runs, model_links, models, queues, scripts, task_views
from crossdock_clearml_bridge.calls import Call, Calls
from crossdock_clearml_bridge.envelope import Json, UnknownModel, WrongStatus
from crossdock_clearml_bridge.holds import Held
from crossdock_clearml_bridge.task_reading import Ref, load
from crossdock_clearml_bridge.task_views import PUBLISHED
from crossdock_clearml_bridge.tasks import UPDATED, change
from crossdock_proto.attempts import Cause, End, Failure, Outcome
from crossdock_proto.events import TaskState
from crossdock_proto.metrics import ConsolePage
from crossdock_proto.tasks import Abort, Enqueue, Task, TaskStatus

calls = Calls()

_STOP_PATIENCE = 45
"""Seconds. By then a launcher has killed a job that did not stop by itself."""
_LAST_LINES = 40


class Change(Ref):
    status_reason: str | None = None
    status_message: str | None = None

    @property
    def words(self) -> str:
        return ": ".join(filter(None, (self.status_reason, self.status_message))).replace("\0", "")[:4000]


class Completion(Change):
    publish: bool | None = None


class Placing(Ref):
    queue: str | None = None
    queue_name: str | None = None


@calls.on("tasks.started")
async def started(call: Call, body: Change) -> Json:
    task, held = await _load(call, body)
    if task.status == TaskStatus.RUNNING and not held:
        await _mark_as_read(call, task)
    elif task.status != TaskStatus.DRAFT and not (body.force or local_runs.is_lost(task)):
        raise _refused(task, held, "started")
    elif held:
        await call.holds.drop(task.id)
    else:
        await _run_here(call, task)
    return UPDATED | {"started": 1}


@calls.on("tasks.ping")
async def ping(call: Call, body: Ref) -> Json:
    task = await load(call, body.task)
    if local_runs.is_lost(task):
        await call.runs.take_up(call.api, task)
    elif local_runs.is_live(task):
        await call.runs.beat(call.api, task)
    return {}


@calls.on("tasks.completed")
async def completed(call: Call, body: Completion) -> Json:
    task, held = await _load(call, body)
    if _on_a_cluster(task):
        # Its runner reports the end, once the last of its output has arrived.
        if not await _is_caller(call, task):
            raise _refused(task, held, "completed from outside")
    elif task_views.status(task, held) not in ("completed", "published"):
        await _hold(call, await _to_end(call, task, held, body, "completed"), Outcome.COMPLETED)
    if body.publish:
        await _publish(call, task)
    return UPDATED


@calls.on("tasks.failed")
async def failed(call: Call, body: Change) -> Json:
    task, held = await _load(call, body)
    if _on_a_cluster(task) and await _is_caller(call, task):
        await call.api.send("POST", f"/attempts/{task.attempts[-1].id}/end", await _failing(call, task, body))
    elif _on_a_cluster(task):
        await _stop(call, task, None, body.words or "marked as failed")
    elif task.status != TaskStatus.FAILED or local_runs.is_lost(task):
        task = await _to_end(call, task, held, body, "failed")
        await _end(call, task, await _failing(call, task, body))
    return UPDATED


@calls.on("tasks.stopped")
async def stopped(call: Call, body: Change) -> Json:
    task, held = await _load(call, body)
    if held:
        if body.force:
            await _hold(call, task, Outcome.ABORTED)
    elif task.status == TaskStatus.DRAFT or await _is_caller(call, task):
        await _abort(call, task, body.words)
    else:
        await _stop(call, task, None, body.words)
    return UPDATED


@calls.on("tasks.stop")
async def stop(call: Call, body: Change) -> Json:
    """A script on its user's machine sees this in its status, and ends itself."""
    task, held = await _load(call, body)
    if not held:
        await _abort(call, task, body.words)
    return UPDATED


@calls.on("tasks.enqueue")
async def enqueue(call: Call, body: Placing) -> Json:
    if not (body.queue or body.queue_name):
        raise Invalid("Crossdock has no default queue", "Name one; `crossdock queue list` shows them.")
    queue = await queues.find(call.api, queue_id=body.queue, name=body.queue_name)
    task, held = await _load(call, body)
    if held or task.status.ended:
        await _make_draft(call, task, held)
    elif task.status != TaskStatus.DRAFT and task.queue != queue.name:
        raise _refused(task, held, "enqueued")
    scripts.require_runnable(task)
    await call.api.send("POST", f"/tasks/{task.id}/enqueue", Enqueue(queue=queue.name))
    return UPDATED | {"queued": 1}


@calls.on("tasks.dequeue")
async def dequeue(call: Call, body: Ref) -> Json:
    task, held = await _load(call, body)
    if task_views.status(task, held) not in ("queued", "created"):
        raise _refused(task, held, "dequeued")
    await _make_draft(call, task, None, "taken off its queue")
    return UPDATED | {"dequeued": 1}


@calls.on("tasks.reset")
async def reset(call: Call, body: Ref) -> Json:
    task, held = await _load(call, body)
    if task_views.status(task, held) in ("in_progress", "published") and not body.force:
        raise _refused(task, held, "reset without force")
    await _make_draft(call, task, held, "reset")
    return UPDATED


@calls.on("tasks.publish")
async def publish(call: Call, body: Ref) -> Json:
    task, held = await _load(call, body)
    if task_views.status(task, held) not in ("completed", "stopped", "published"):
        raise _refused(task, held, "published")
    await _publish(call, task)
    return UPDATED


@calls.on("tasks.delete")
async def delete(call: Call, body: Ref) -> Json:
    task, held = await _load(call, body)
    if task_views.status(task, held) in ("queued", "in_progress", "published") and not body.force:
        raise _refused(task, held, "deleted without force")
    await _stop(call, task, held, "deleted")
    await call.api.send("DELETE", f"/tasks/{task.id}")
    await model_links.forget(call, task)
    return {"deleted": True}


async def _load(call: Call, body: Ref) -> tuple[Task, Held | None]:
    task = await load(call, body.task)
    # A held end changes in the bridge's own table, where no other service would refuse a viewer.
    if held := (await call.holds.of([task.id] if local_runs.is_live(task) else [], None)).get(task.id):
        await call.runs.as_attempt(call.api, task)
    return task, held


def _refused(task: Task, held: Held | None, action: str) -> WrongStatus:
    return WrongStatus(f"task {task.id} is {task_views.status(task, held)}, and cannot be {action}")


def _on_a_cluster(task: Task) -> bool:
    return task.status != TaskStatus.DRAFT and not task.status.ended and not local_runs.is_live(task)


async def _is_caller(call: Call, task: Task) -> bool:
    return _on_a_cluster(task) and (await call.api.identity()).task_id == task.id


async def _mark_as_read(call: Call, task: Task) -> None:
    """The client takes every value and does not say which it used, so none must be reported as never read."""
    edited = {
        section: {name: {"edited": False} for name, each in named.items() if each.edited}
        for section, named in task.parameters.items()
    }
    if any(edited.values()) and await _is_caller(call, task):
        await change(call, task, {"parameters": edited})


async def _run_here(call: Call, task: Task) -> Task:
    if local_runs.is_lost(task):
        return await call.runs.take_up(call.api, task)
    await _make_draft(call, task, None, "started elsewhere")
    await call.holds.drop(task.id)
    return await call.runs.start(call.api, task, call.worker)


async def _to_end(call: Call, task: Task, held: Held | None, body: Change, action: str) -> Task:
    """The task with a live run on the caller's machine, since only an attempt can end it."""
    if (held or task.status.ended) and not (body.force or local_runs.is_lost(task)):
        raise _refused(task, held, f"marked as {action} without force")
    return task if local_runs.is_live(task) else await _run_here(call, task)


async def _hold(call: Call, task: Task, outcome: Outcome) -> None:
    await call.holds.put(task, outcome, (await call.runs.as_attempt(call.api, task)).token, call.presented)


async def _end(call: Call, task: Task, end: End) -> None:
    await call.runs.end(call.api, task, end)
    await call.holds.drop(task.id)


async def _failing(call: Call, task: Task, body: Change) -> End:
    failure = Failure(cause=Cause.EXIT_CODE, message=body.words or "its script marked it as failed")
    with suppress(Refusal):
        wanted = {"tail": _LAST_LINES, "attempt": task.attempts[-1].number}
        console = await call.api.get(f"/tasks/{task.id}/console", ConsolePage, wanted)
        failure.last_lines = [line.text[:2000] for line in console.lines[-_LAST_LINES:]]
    return End(outcome=Outcome.FAILED, failure=failure)


async def _abort(call: Call, task: Task, reason: str) -> Task:
    return await call.api.post(f"/tasks/{task.id}/abort", Abort(reason=reason), Task)


async def _stop(call: Call, task: Task, held: Held | None, reason: str) -> None:
    """Returns once it is a draft or has ended."""
    if held:
        return await _end(call, task, held.end())
    if task.status == TaskStatus.DRAFT or task.status.ended:
        return None
    state: Task | TaskState = await _abort(call, task, reason)
    if local_runs.is_live(task):
        return await _end(call, task, End(outcome=Outcome.ABORTED))
    deadline = time.monotonic() + _STOP_PATIENCE
    while not state.status.ended:
        if time.monotonic() > deadline:
            raise WrongStatus(f"task {task.id} has been told to stop, but still runs", "Try again later.")
        state = await call.api.get(f"/tasks/{task.id}/state", TaskState, {"after": state.version, "wait": 5})
    return None


async def _make_draft(call: Call, task: Task, held: Held | None, reason: str = "") -> None:
    if held and held.outcome == Outcome.ABORTED:
        await _end(call, task, End(outcome=Outcome.HANDED_OVER))
    else:
        await _stop(call, task, held, reason)
    # Also after a hand-over, in case that the held end was passed on at the same moment.
    if not (task.status == TaskStatus.DRAFT or (await load(call, task.id)).status == TaskStatus.DRAFT):
        await call.api.send("POST", f"/tasks/{task.id}/reset")
    if PUBLISHED in task.system_tags:
        await change(call, task, {"system_tags": [tag for tag in task.system_tags if tag != PUBLISHED]})


async def _publish(call: Call, task: Task) -> None:
    await change(call, task, {"system_tags": [*dict.fromkeys([*task.system_tags, PUBLISHED])]})
    for link in (await model_links.to_theirs(call, [task]))[task.id]["output"]:
        with suppress(UnknownModel):
            await models.publish(call, link["model"])
