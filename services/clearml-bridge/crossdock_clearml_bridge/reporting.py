"""The call `events.add_batch`. Its answer comes once all is stored, so the bridge holds nothing that it could lose."""

import asyncio
import hashlib
import zlib
from collections.abc import AsyncIterator, Sequence
from typing import Self

from crossdock._tracking import records
from crossdock._tracking.batches import BATCH_BYTES
from crossdock_chassis.problems import Invalid
from crossdock_clearml_bridge import hosted, local_runs, reports
from crossdock_clearml_bridge.api import Api
from crossdock_clearml_bridge.calls import Body, Call, Calls
from crossdock_clearml_bridge.envelope import Json, WrongStatus
from crossdock_clearml_bridge.task_reading import load
from crossdock_proto.attempts import End, Outcome
from crossdock_proto.tasks import TaskStatus

calls = Calls()

_MOST_RECORDS = 50_000


class Events(Body):
    """JSON, one event a line."""

    sent: bytes

    @classmethod
    def read(cls, sent: bytes) -> Self:
        return cls(sent=sent)


@calls.on("events.add_batch", "events.add")
async def add_batch(call: Call, body: Events) -> Json:
    caller = await call.api.identity()
    found = await asyncio.to_thread(reports.read, body.sent)
    # The client sends the same bytes again if an answer is lost, and a source's repeat changes nothing.
    source = hashlib.sha256(body.sent).hexdigest()[:32]
    for task_id, events in found.by_task.items():
        if caller.task_id == task_id:
            api, path = call.api, f"/attempts/{caller.attempt_id}/batches"
        else:
            api, path = await _destination(call, task_id)
        number = 0
        async for batch in _batches(call, events):
            number += 1
            query, headers = {"source": source, "number": str(number)}, {"Content-Type": records.BATCH_TYPE}
            async with api.request("POST", path, data=batch, query=query, headers=headers):
                pass
    added = sum(map(len, found.by_task.values()))
    if found.problems:
        # The client says nothing of errors in an answer that succeeds.
        raise Invalid(f"{added} events were kept, and {len(found.problems)} were not: {found.problems[0]}")
    return {"added": added, "errors": 0, "errors_info": {}}


async def _destination(call: Call, task_id: str) -> tuple[Api, str]:
    task = await load(call, task_id)
    if local_runs.is_live(task):
        await call.runs.beat(call.api, task)
        return await call.runs.as_attempt(call.api, task), f"/attempts/{task.attempts[-1].id}/batches"
    if not task.attempts:
        if task.status != TaskStatus.DRAFT:
            raise WrongStatus(f"task {task.id} has never run, and takes reports only as a draft")
        # Reports belong to an attempt. This one leaves the task a draft.
        task = await call.runs.start(call.api, task, call.worker)
        await call.runs.end(call.api, task, End(outcome=Outcome.HANDED_OVER))
    return call.api, f"/tasks/{task.id}/batches"


async def _batches(call: Call, events: Sequence[reports.Event]) -> AsyncIterator[bytes]:
    gathered: list[bytes] = []
    size = 0
    async for record in _records(call, events):
        if size + len(record) > BATCH_BYTES or len(gathered) == _MOST_RECORDS:
            yield await asyncio.to_thread(zlib.compress, b"".join(gathered), 1)
            gathered, size = [], 0
        gathered.append(record)
        size += len(record)
    yield await asyncio.to_thread(zlib.compress, b"".join(gathered), 1)


async def _records(call: Call, events: Sequence[reports.Event]) -> AsyncIterator[bytes]:
    secrets = call.api.token, call.presented
    for record in await asyncio.to_thread(reports.figures_and_lines, events, secrets):
        yield record
    for event in events:
        if event.type in (reports.PLOT, reports.SAMPLE):
            url = reports.picture_url(event)
            for record in reports.plot(
                event, await hosted.read(call, url, records.MAX_PLOT) if url else None
            ):
                yield record
