"""Which events a filter takes, and which must keep their order. Pure."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cache

from crossdock_chassis.problems import Invalid, suggestion
from crossdock_proto.catalogue import message_types
from crossdock_proto.messages import Message


@cache
def _patterns() -> Mapping[str, frozenset[str]]:
    """Each way to name types, with the CloudEvents types that it stands for."""
    patterns: dict[str, frozenset[str]] = {}
    for kind in message_types():
        if kind.for_teams:
            for pattern in (kind.name, kind.type, f"{kind.name.partition('.')[0]}.*", "*"):
                patterns[pattern] = patterns.get(pattern, frozenset()) | {kind.type}
    return patterns


def team_types() -> frozenset[str]:
    return _patterns()["*"]


def checked_types(patterns: Iterable[str]) -> list[str]:
    unique = list(dict.fromkeys(patterns))
    for pattern in unique:
        if pattern not in _patterns():
            groups = ", ".join(known for known in _patterns() if known.endswith(".*"))
            raise Invalid(
                f'a team has no events of the type "{pattern}"{suggestion(pattern, _patterns())}',
                f"Give a type such as task.completed, or one of {groups}.",
            )
    return unique


@dataclass(frozen=True)
class Selection:
    types: frozenset[str]
    projects: tuple[str, ...]
    """Each ends in a slash, so that `Chat` covers `Chat/x` and not `Chatter`. Empty for every project."""

    @classmethod
    def of(cls, patterns: Iterable[str], projects: Iterable[str]) -> "Selection":
        types = frozenset(each for pattern in list(patterns) or "*" for each in _patterns().get(pattern, ()))
        return cls(types, tuple(f"{project.removesuffix('/')}/" for project in projects))

    def takes(self, event: Message) -> bool:
        in_project = not self.projects or f"{project_of(event)}/".startswith(self.projects)
        return in_project and event.type in self.types


def project_of(event: Message) -> str:
    return str(event.data.get("project") or "")


def order_key(event: Message) -> str:
    """A step goes with its pipeline and not with its task, so that it cannot trail the pipeline's end."""
    data = event.data
    return str(data.get("pipeline_id") or data.get("sweep_id") or data.get("task_id") or event.subject)
