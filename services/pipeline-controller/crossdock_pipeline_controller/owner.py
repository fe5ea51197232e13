"""The other services, as the owner of a pipeline or sweep would call them. Each call is safe to repeat."""

from typing import Any, TypeVar

from crossdock_chassis.keys import Keys
from crossdock_chassis.peers import Peers
from crossdock_chassis.problems import NotFound
from crossdock_proto import routes
from crossdock_proto.base import Contract, Page, new_id
from crossdock_proto.events import EnqueueTask
from crossdock_proto.identity import Identity, Role
from crossdock_proto.metrics import Curve, Metrics
from crossdock_proto.models import ModelState
from crossdock_proto.tasks import Enqueue, NewTask, Task, TaskSpec

Answer = TypeVar("Answer", bound=Contract)


class Owners:
    def __init__(self, peers: Peers, keys: Keys) -> None:
        self._peers = peers
        self._keys = keys

    def acting_as(self, team: str, user: str) -> "Owner":
        return Owner(self._peers, self._keys, Identity(kind="run", name=user, team=team, role=Role.MEMBER))


class Owner:
    def __init__(self, peers: Peers, keys: Keys, identity: Identity) -> None:
        self.team = identity.team
        self.user = identity.name
        self._peers = peers
        self._keys = keys
        self._identity = identity

    async def call(self, method: str, path: str, **options: Any) -> bytes:
        path = routes.API + path
        bearer = self._keys.sign(self._identity)
        return await self._peers.call(routes.owner(path), method, path, bearer=bearer, **options)

    async def get(self, path: str, answer: type[Answer], **query: str) -> Answer:
        return answer.read(await self.call("GET", path, query=query))

    async def task(self, task_id: str) -> Task:
        return await self.get(f"/tasks/{task_id}", Task)

    async def metrics(self, task_id: str) -> Metrics:
        return await self.get(f"/tasks/{task_id}/metrics", Metrics)

    async def curve(self, task_id: str, title: str, series: str, samples: int) -> Curve | None:
        query = {"title": title, "series": series, "max_samples": str(samples)}
        return next(iter((await self.get(f"/tasks/{task_id}/scalars", Page[Curve], **query)).items), None)

    async def models(self, task_id: str) -> list[ModelState]:
        """Those that the task made, oldest first. The registry is asked, since the task's own list may lag."""
        found: list[ModelState] = []
        query = {"task": task_id, "limit": "500"}
        while True:
            page = await self.get("/models", Page[ModelState], **query)
            found += page.items
            if page.next_cursor is None:
                return found[::-1]
            query["cursor"] = page.next_cursor

    async def draft(self, task_id: str, spec: TaskSpec) -> None:
        await self.call("POST", "/tasks", body=NewTask.model_construct(id=task_id, **dict(spec)))

    async def send(self, task_id: str, spec: TaskSpec, queue: str, traceparent: str) -> None:
        task = NewTask.model_construct(id=task_id, enqueue=Enqueue(queue=queue), **dict(spec))
        await self.call("POST", "/tasks", body=task, traceparent=traceparent)

    async def find_task(self, task_id: str) -> Task | None:
        try:
            return await self.task(task_id)
        except NotFound:
            return None

    async def check_enqueue(self, spec: TaskSpec, queue: str) -> None:
        """Raises what the scheduler would refuse the task with."""
        task = NewTask.model_construct(**dict(spec))
        trial = EnqueueTask(id=new_id(), team=self.team, user=self.user, queue=queue, task=task)
        await self._peers.call("scheduler", "POST", f"{routes.INTERNAL}/enqueue-checks", body=trial)
