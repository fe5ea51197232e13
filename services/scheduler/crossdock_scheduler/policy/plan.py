"""What a pass of admission decides."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from crossdock_proto.tasks import Obstacle
from crossdock_scheduler.policy.ledger import Room
from crossdock_scheduler.policy.rules import Needs, Option
from crossdock_scheduler.policy.snapshot import Amounts, Ask, Holding, Promise, Waiting
from crossdock_scheduler.policy.victims import Ground

_GROUNDS = {
    "borrowed": "it ran on borrowed room, and another team needs its guarantee",
    "backfill": "it filled room that was gathering for an earlier task, which can now start",
    "priority": "task {task} of its own team has a higher priority",
}
_SHOWN = 1000
"""How many tasks show a reason of their own, spread over the fronts of the lanes."""


class Place(NamedTuple):
    task: Waiting
    needs: Needs
    option: Option
    passed: Sequence[str]

    def holding(self, attempt_id: str, now: float) -> Holding:
        return Holding(
            attempt_id,
            self.task.task_id,
            self.task.ask,
            self.task.priority,
            self.option.target.cluster,
            self.option.index,
            self.option.amounts,
            self.needs.preemptible,
            now,
            self.needs.time_limit,
            passed=self.passed,
        )


class Preempt(NamedTuple):
    holding: Holding
    ground: Ground
    for_task: Waiting

    @property
    def reason(self) -> str:
        return _GROUNDS[self.ground].format(task=self.for_task.task_id[:8])


class Withdraw(NamedTuple):
    holding: Holding
    to_cluster: str


class Stated(NamedTuple):
    """An obstacle that is put in words already."""

    sort: Obstacle
    words: str
    holders: Sequence[Holding] = ()
    """Those whose room the task is waiting for."""


class Lack(NamedTuple):
    """Put in words only when asked, since a pass can meet thousands."""

    room: Room
    kind: str
    amounts: Amounts

    @property
    def sort(self) -> Obstacle:
        return self.room.sort

    @property
    def holders(self) -> Sequence[Holding]:
        return [each for each in self.room.holdings if each.amounts.get(self.kind)]

    @property
    def words(self) -> str:
        return self.room.describe_lack(self.kind, self.amounts)


Hindrance = Stated | Lack


@dataclass
class Plan:
    places: list[Place] = field(default_factory=list)
    preemptions: list[Preempt] = field(default_factory=list)
    withdrawals: list[Withdraw] = field(default_factory=list)
    promises: dict[str, Promise] = field(default_factory=dict)
    """By task. They replace the snapshot's."""
    next_up: dict[str, str] = field(default_factory=dict)
    """The tasks that wait only for jobs to be gone, each with the cluster."""
    waits: dict[Ask, Sequence[Hindrance]] = field(default_factory=dict)
    """What holds each other lane back, on each of its targets. In the order of their turns."""
    cut_short: bool = False
    """There may be more to do at once."""

    @property
    def serves_nobody(self) -> bool:
        """Preemptions and withdrawals are for a task that is then next up."""
        return not (self.places or self.next_up or self.cut_short)

    def put_off(self, place: Place) -> None:
        """For a placing that could not be recorded just now."""
        self.promises[place.task.task_id] = Promise(place.task, place.option.index, firm=True)
        self.cut_short = True

    def new_reasons(
        self, lanes: Mapping[Ask, Sequence[Waiting]], shown: Mapping[str, str | None]
    ) -> Iterator[tuple[str, str]]:
        """The tasks whose reason is not the one shown, from the front of the lanes backwards."""
        placed = {place.task.task_id for place in self.places}
        reach, reasons = list(lanes.values()), dict[Ask, str]()
        for depth in range(max(3, _SHOWN // (len(lanes) or 1))):
            reach = [lane for lane in reach if depth < len(lane)]
            for task in (lane[depth] for lane in reach):
                if task.task_id in self.next_up:
                    reason = self.reason(task)
                else:  # A lane's tasks share theirs.
                    reason = reasons[task.ask] = reasons.get(task.ask) or self.reason(task)
                if reason and task.task_id not in placed and reason != shown[task.task_id]:
                    yield task.task_id, reason

    def hindrances(self, task: Waiting) -> Sequence[Hindrance]:
        if cluster := self.next_up.get(task.task_id):
            return [
                Stated(
                    "capacity", f'it starts on cluster "{cluster}" once the jobs that are stopping have gone'
                )
            ]
        return self.waits.get(task.ask, ())

    def reason(self, task: Waiting) -> str:
        """It holds no figure of present use, so that it seldom changes."""
        return "; ".join(dict.fromkeys(each.words for each in self.hindrances(task)))[:4000]
