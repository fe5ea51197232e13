"""What each event makes stale. Pure."""

from collections.abc import Iterator
from dataclasses import dataclass

from crossdock_proto.browsers import ChangeKind
from crossdock_proto.messages import Message


@dataclass(frozen=True)
class Hint:
    kind: ChangeKind
    id: str | None = None
    """None for any of that kind."""
    for_all_teams: bool = False
    late: bool = False
    """Another service applies the event to its own records, and a page that read them at once would be early."""


_USAGE = Hint("usage", for_all_teams=True)
_QUEUEING = ("task.queued", "task.aborted", "task.failed")
"""These can change a queue's length with no attempt."""


def concerns_all_teams(name: str) -> bool:
    """Whether `hints_of` gives one for all teams. Otherwise only the event's own team needs it read."""
    return name in _QUEUEING or name.startswith(("attempt.", "setup."))


def hints_of(name: str, event: Message) -> list[Hint]:
    """`name` is such as `task.completed`."""
    data, subject = event.data, event.subject
    match name.partition(".")[0]:
        case "task":
            return [Hint("task", subject), *_of_owners(data["system_tags"]), *[_USAGE] * (name in _QUEUEING)]
        case "attempt":
            return [Hint("task", data["task_id"]), _USAGE]
        case "checkpoint" | "session":
            return [Hint("task", data["task_id"])]
        case "span":
            return [Hint("task", late=True)]  # It lies in the journey of a task that it does not name.
        case "metrics":
            return [Hint("metrics", subject), Hint("task", subject, late=True)]
        case "model":
            made_by = [Hint("task", data["task_id"], late=True)] if data.get("task_id") else []
            return [Hint("model", subject), *made_by]
        case "alias":
            return [Hint("model")]
        case "dataset":
            return [Hint("dataset", subject)]
        case "endpoint":
            return [Hint("endpoint", subject)]
        case "key":
            return [Hint("key", subject)]
        case "pipeline" | "step":
            return [Hint("pipeline", subject)]
        case "sweep" | "trial":
            return [Hint("sweep", subject)]
        case "token" | "member":
            return [Hint("access")]
        case "setup":
            return [Hint("setup", for_all_teams=True), _USAGE]
    return []


def _of_owners(system_tags: list[str]) -> Iterator[Hint]:
    """A step, a trial and a replica follow their task through states that have no event of their own."""
    for tag in system_tags:
        if tag == "pipeline":
            yield Hint("pipeline", late=True)
        elif tag == "sweep":
            yield Hint("sweep", late=True)
        elif tag.startswith("endpoint:"):
            yield Hint("endpoint", tag.removeprefix("endpoint:"), late=True)
