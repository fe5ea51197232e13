"""A script on its user's own machine is an attempt with no cluster, for which the bridge speaks as a runner would."""

import hashlib

from crossdock_clearml_bridge.api import Api
from crossdock_proto.attempts import Cause, End, NewLocalRun
from crossdock_proto.tasks import LocalRun, Task, TaskStatus

_MOST_REMEMBERED = 10_000


def is_live(task: Task) -> bool:
    return task.status == TaskStatus.RUNNING and task.attempts[-1].cluster is None


def is_lost(task: Task) -> bool:
    """It was given up for its silence, and can be taken up again."""
    lost = task.status == TaskStatus.FAILED and task.failure is not None and task.failure.cause == Cause.LOST
    return lost and task.attempts[-1].cluster is None


class LocalRuns:
    def __init__(self) -> None:
        self._tokens: dict[tuple[bytes, str], str] = {}
        """Attempts' tokens, by who got them. Asking again is harmless, but is an entry in the audit log."""

    async def start(self, api: Api, task: Task, node: str) -> Task:
        return await self._ask(api, task, NewLocalRun(node=node))

    async def take_up(self, api: Api, task: Task) -> Task:
        attempt = task.attempts[-1]
        return await self._ask(api, task, NewLocalRun(id=attempt.id, node=attempt.node or ""))

    async def as_attempt(self, api: Api, task: Task) -> Api:
        """`task` has just been read with `api`, so that caller's token is still good."""
        if (key := _key(api, task)) not in self._tokens:
            await self.take_up(api, task)
        return api.with_token(self._tokens[key])

    async def beat(self, api: Api, task: Task) -> None:
        attempt = await self.as_attempt(api, task)
        await attempt.send("GET", f"/attempts/{task.attempts[-1].id}/wanted", query={"wait": 0})

    async def end(self, api: Api, task: Task, end: End) -> None:
        await (await self.as_attempt(api, task)).send("POST", f"/attempts/{task.attempts[-1].id}/end", end)

    async def _ask(self, api: Api, task: Task, wanted: NewLocalRun) -> Task:
        run = await api.post(f"/tasks/{task.id}/local-runs", wanted, LocalRun)
        if len(self._tokens) >= _MOST_REMEMBERED:
            self._tokens.clear()
        self._tokens[_key(api, task)[0], wanted.id] = run.token
        return run.task


def _key(api: Api, task: Task) -> tuple[bytes, str]:
    return hashlib.sha256(api.token.encode()).digest(), task.attempts[-1].id if task.attempts else ""
