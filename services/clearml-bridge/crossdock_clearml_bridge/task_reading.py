"""Fetches tasks, and what else the client expects to find in them."""

import asyncio
from collections.abc import Awaitable, Callable, Collection, Sequence
from contextlib import suppress
from datetime import timedelta
from typing import TypeVar

from crossdock_chassis.problems import NotFound, Unavailable
from crossdock_clearml_bridge import artifacts, model_links, projects, scripts, task_views
from crossdock_clearml_bridge.api import Answer
from crossdock_clearml_bridge.calls import Body, Call
from crossdock_clearml_bridge.envelope import Json, UnknownTask
from crossdock_clearml_bridge.holds import Held
from crossdock_proto.base import now
from crossdock_proto.events import TaskState
from crossdock_proto.metrics import Metrics
from crossdock_proto.rows import TaskRow
from crossdock_proto.tasks import Task, TaskStatus

T = TypeVar("T")
R = TypeVar("R")

_AT_ONCE = 8
_INDEXED_WITHIN = timedelta(seconds=30)
_FIGURES = {"last_metrics", "last_iteration"}


class Ref(Body):
    task: str
    force: bool | None = None


async def load(call: Call, task_id: str) -> Task:
    return await part(call, task_id, "", Task)


async def part(call: Call, task_id: str, path: str, answer: type[Answer]) -> Answer:
    with suppress(NotFound):
        if projects.is_id(task_id):
            return await call.api.get(f"/tasks/{task_id}{path}", answer)
    raise UnknownTask(f'your team has no task with the id "{task_id[:64]}"')


async def held_ends(call: Call, tasks: Sequence[Task | TaskRow | TaskState]) -> dict[str, Held]:
    """Those that the caller has sent."""
    return await call.holds.of(
        [task.id for task in tasks if task.status == TaskStatus.RUNNING], call.presented
    )


async def settled(call: Call, task_ids: Sequence[str]) -> None:
    """Before reading the statuses of those tasks or, with none, of any."""
    team = "" if task_ids else (await call.api.identity()).team
    await call.holds.wait_for_others(
        call.presented, task_ids=list(filter(projects.is_id, task_ids)), team=team
    )


async def views(call: Call, tasks: Sequence[Task], wanted: Collection[str], *, listed: bool) -> list[Json]:
    """With at least the fields `wanted`."""
    held = await held_ends(call, tasks)

    async def refresh(task: Task) -> None:
        """A task's own summary trails by seconds, and an optimizer reads it the moment that a trial ends."""
        just_ended = task.id in held or (task.ended_at and now() - task.ended_at < _INDEXED_WITHIN)
        if just_ended or (task.attempts and not listed):
            with suppress(Unavailable, NotFound):
                task.metrics = task_views.summary(await call.api.get(f"/tasks/{task.id}/metrics", Metrics))

    if not _FIGURES.isdisjoint(wanted):
        await for_each(tasks, refresh)
    links = await model_links.to_theirs(call, list(tasks)) if "models" in wanted else {}
    return [
        task_views.whole(
            task,
            held.get(task.id),
            script=scripts.to_theirs(task) if "script" in wanted else {},
            artifacts=artifacts.to_theirs(call, task) if "execution" in wanted else [],
            models=links.get(task.id, {}),
        )
        for task in tasks
    ]


async def for_each(items: Sequence[T], work: Callable[[T], Awaitable[R]]) -> list[R]:
    """A few at a time, in order."""
    results: list[R] = []
    for at in range(0, len(items), _AT_ONCE):
        results += await asyncio.gather(*map(work, items[at : at + _AT_ONCE]))
    return results
