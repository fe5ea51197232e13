"""Commands and events in."""

from collections.abc import Awaitable
from contextlib import suppress

from crossdock_chassis.database import Transaction
from crossdock_chassis.inbox import Handler
from crossdock_chassis.problems import NotFound, Refusal, Unavailable
from crossdock_proto import events
from crossdock_proto.messages import Message
from crossdock_proto.models import MODEL_REGISTERED, ModelState
from crossdock_proto.tasks import ModelLink, TaskEdit
from crossdock_proto.traces import Span
from crossdock_scheduler import ending, submitting
from crossdock_scheduler.store import journeys, tasks


def enqueue_command(vetting: submitting.Vetting) -> Handler[events.EnqueueTask]:
    async def enqueue(tx: Transaction, command: events.EnqueueTask, traceparent: str | None) -> None:
        if not await tasks.is_taken(tx, command.task.id, command.team):
            await vetting.check(command.team, command.task, command)
            new = tasks.New(command.task.id, command.team, command.user, command.task)
            await submitting.create(tx, [submitting.Submission(new, command, traceparent)])

    async def apply(tx: Transaction, command: events.EnqueueTask, message: Message) -> None:
        await _or_reject(tx, command, command.task.id, message, enqueue(tx, command, message.traceparent))

    return Handler(events.ENQUEUE_TASK, apply)


def enqueue_draft_command(vetting: submitting.Vetting) -> Handler[events.EnqueueDraft]:
    async def enqueue(tx: Transaction, command: events.EnqueueDraft, traceparent: str | None) -> None:
        task = await _lock(tx, command.team, command.task_id)
        await vetting.check_author(task, command.user, "enqueue")
        spec = await tasks.spec(tx, task.id)
        await vetting.check(command.team, spec, command)
        await submitting.enqueue(tx, task, spec, command, traceparent)

    async def apply(tx: Transaction, command: events.EnqueueDraft, message: Message) -> None:
        await _or_reject(tx, command, command.task_id, message, enqueue(tx, command, message.traceparent))

    return Handler(events.ENQUEUE_DRAFT, apply)


async def _lock(tx: Transaction, team: str, task_id: str) -> tasks.Head:
    return await tasks.lock(tx, await tasks.resolve(tx, team, task_id))


async def _pause(tx: Transaction, command: events.PauseTask, _: Message) -> None:
    with suppress(NotFound):
        await ending.pause(tx, await _lock(tx, command.team, command.task_id), command)


async def _resume(tx: Transaction, command: events.ResumeTask, _: Message) -> None:
    with suppress(NotFound):
        await ending.resume(tx, await _lock(tx, command.team, command.task_id), command.awaited_id)


async def _abort(tx: Transaction, command: events.AbortTask, message: Message) -> None:
    async def abort() -> None:
        task = await _lock(tx, command.team, command.task_id)
        await ending.abort(tx, task, command.reason or f"aborted by {command.user}")

    await _or_reject(tx, command, command.task_id, message, abort())


async def _or_reject(
    tx: Transaction, command: events.Command, task_id: str, message: Message, work: Awaitable[None]
) -> None:
    """`work` must refuse before it changes a task."""
    try:
        await work
    except Unavailable:
        raise
    except Refusal as refusal:
        rejection = events.Rejection(
            command_id=command.id, task_id=task_id, team=command.team, problem=refusal.problem
        )
        tx.emit(
            events.COMMAND_REJECTED,
            rejection,
            subject=command.id,
            team=command.team,
            traceparent=message.traceparent,
        )


async def _index_metrics(tx: Transaction, metrics: events.TaskMetrics, _: Message) -> None:
    tasks.set_metrics(tx, metrics.task_id, metrics.summary)


async def _link_model(tx: Transaction, model: ModelState, _: Message) -> None:
    if model.task_id is None:
        return
    with suppress(NotFound):
        task = await _lock(tx, model.team, model.task_id)
        links = (await tasks.get(tx, task.id)).models.output
        if all(link.id != model.id for link in links):
            links = [*links, ModelLink(name=model.name, id=model.id)]
            await submitting.edit(tx, task, TaskEdit(patch={"models": {"output": links}}))


async def _keep_span(tx: Transaction, span: Span, _: Message) -> None:
    journeys.save(tx, span)


ABORT_COMMAND = Handler(events.ABORT_TASK, _abort)
PAUSE_COMMAND = Handler(events.PAUSE_TASK, _pause)
RESUME_COMMAND = Handler(events.RESUME_TASK, _resume)
METRICS = Handler(events.METRICS_SUMMARIZED, _index_metrics)
MODELS = (Handler(MODEL_REGISTERED, _link_model),)
SPANS = Handler(events.SPAN_RECORDED, _keep_span)
