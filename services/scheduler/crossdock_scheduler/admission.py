"""What may run, and where. Pure: a snapshot in, decisions out."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from crossdock_chassis.problems import Forbidden, Invalid, Refusal, suggestion
from crossdock_proto.resources import Resources, describe_amount, describe_duration
from crossdock_proto.setup import Queue, Setup, Target

_ONE_CPU = Resources(cpu=1)
_ROUNDING = 1e-6
"""Ten tenths of a GPU must fit in one."""


@dataclass(frozen=True)
class Request:
    """A task's needs with the queue's defaults filled in, and the targets large enough for them."""

    resources: Resources
    time_limit: float | None
    targets: list[Target]


@dataclass(frozen=True)
class Waiting:
    task_id: str
    team: str
    queue: str
    cluster: str | None
    resources: Resources
    time_limit: float | None


@dataclass(frozen=True)
class Place:
    task_id: str
    queue: str
    target: Target
    resources: Resources
    queue_resources: Resources
    time_limit: float | None


@dataclass(frozen=True)
class Wait:
    task_id: str
    reason: str


def check_grant(setup: Setup, team: str, queue: str) -> None:
    granted = setup.teams[team].queues if team in setup.teams else []
    if queue in granted:
        return
    choices = ", ".join(f'"{name}"' for name in granted[:20])
    remedy = f"Your team's queues: {choices}." if granted else "Your team has none: ask the platform team."
    if queue in setup.queues:
        raise Forbidden(f'queue "{queue}" is not granted to team "{team}"', remedy)
    raise Invalid(f'queue "{queue}" does not exist{suggestion(queue, granted)}', remedy)


def request(
    setup: Setup, name: str, wanted: Resources, time_limit: float | None, cluster: str | None
) -> Request:
    """Refuses what could never run on the queue, however long it waited."""
    queue = setup.queues[name]
    resources = wanted.over(queue.resources).over(_ONE_CPU)
    _check_maximum(name, queue, resources, time_limit)
    targets = [target for target in queue.targets if cluster in (None, target.cluster)]
    if not targets:
        serving = ", ".join(target.cluster for target in queue.targets)
        raise Invalid(f'cluster "{cluster}" does not serve queue "{name}"', f"Its clusters: {serving}.")
    lacking = {target.cluster: _short_of(resources, _capacity(setup, target.cluster)) for target in targets}
    if all(lacking.values()):
        sizes = "; ".join(
            f'"{each}" has {describe_amount(kinds[0], _capacity(setup, each)[kinds[0]])}'
            for each, kinds in lacking.items()
        )
        raise Invalid(
            f'{resources} can never fit on queue "{name}": {sizes}',
            "Ask for less, choose another queue, or have the cluster's capacity raised.",
        )
    fitting = [target for target in targets if not lacking[target.cluster]]
    return Request(resources, time_limit or queue.time_limit or queue.max_time_limit, fitting)


def decide(setup: Setup, waiting: Iterable[Waiting], used: Mapping[str, Resources]) -> list[Place | Wait]:
    """First come, first served. A task passes an earlier one only if it needs nothing that the other waits for."""
    free = {name: _capacity(setup, name) for name in setup.clusters}
    for name in used.keys() & free.keys():
        _take(free[name], used[name])
    awaited: defaultdict[str, set[str]] = defaultdict(set)
    decisions: list[Place | Wait] = []
    for task in waiting:
        try:
            check_grant(setup, task.team, task.queue)
            needs = request(setup, task.queue, task.resources, task.time_limit, task.cluster)
        except Refusal as refusal:
            decisions.append(Wait(task.task_id, f"since the set-up changed, {refusal.problem.message}"))
        else:
            decisions.append(_place(setup, task, needs, free, awaited))
    return decisions


def _place(
    setup: Setup,
    task: Waiting,
    needs: Request,
    free: dict[str, dict[str, float]],
    awaited: dict[str, set[str]],
) -> Place | Wait:
    amounts, reasons, lacking = needs.resources.amounts(), [], {}
    for target in needs.targets:
        name = target.cluster
        lacking[name] = _short_of(needs.resources, free[name])
        if lacking[name]:
            kind = lacking[name][0]
            capacity = describe_amount(kind, _capacity(setup, name)[kind])
            reasons.append(
                f'cluster "{name}" has no room for {describe_amount(kind, amounts[kind])} within its {capacity}'
            )
        elif any(amounts.get(kind) for kind in awaited[name]):
            reasons.append(f'an earlier task is waiting for room on cluster "{name}"')
        else:
            _take(free[name], needs.resources)
            shape = setup.queues[task.queue].resources
            return Place(task.task_id, task.queue, target, needs.resources, shape, needs.time_limit)
    for name, kinds in lacking.items():
        awaited[name].update(kinds)
    return Wait(task.task_id, "; ".join(reasons))


def _check_maximum(name: str, queue: Queue, resources: Resources, time_limit: float | None) -> None:
    remedy = "Ask for less, or choose another queue."
    if resources.cpu == 0:
        raise Invalid("a task needs some CPU", "Ask for more than 0, such as 0.1.")
    if resources.gpu and resources.gpu > 1 and resources.gpu % 1:
        raise Invalid(f"{resources.gpu:g} GPU is neither a share of one GPU nor a whole number of them")
    maximum = queue.maximum.amounts()
    for kind in _short_of(resources, maximum):
        asked, most = describe_amount(kind, resources.amounts()[kind]), describe_amount(kind, maximum[kind])
        raise Invalid(f'{asked} is more than queue "{name}" allows, which is {most}', remedy)
    longest, asked_time = queue.max_time_limit or queue.time_limit, time_limit or queue.time_limit
    if longest and asked_time and asked_time > longest:
        asked, most = describe_duration(asked_time), describe_duration(longest)
        raise Invalid(f'a time limit of {asked} is more than queue "{name}" allows, which is {most}', remedy)


def _capacity(setup: Setup, cluster: str) -> dict[str, float]:
    return {"gpu": 0, "cpu": math.inf, "memory": math.inf} | setup.clusters[cluster].capacity.amounts()


def _short_of(needs: Resources, room: Mapping[str, float]) -> list[str]:
    return [
        kind
        for kind, amount in needs.amounts().items()
        if amount > max(room.get(kind, math.inf), 0) + _ROUNDING
    ]


def _take(room: dict[str, float], resources: Resources) -> None:
    for kind, amount in resources.amounts().items():
        room[kind] -= amount
