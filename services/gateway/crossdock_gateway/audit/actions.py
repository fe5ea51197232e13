"""Which requests are changes, and what a change is called. Pure.

Both follow from the method and the path, so a route that this release does not know is recorded too.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Self

from pydantic_core import from_json

from crossdock_proto.identity import TOKEN_PREFIX
from crossdock_proto.keys import KEY_PREFIX
from crossdock_proto.routes import API

_REPORTS = (
    "POST /attempts/*/batches",
    "POST /attempts/*/progress",
    "POST /attempts/*/claim",
    "POST /attempts/*/join",
    "POST /attempts/*/end",
    "POST /sessions/*/answer",
    "POST /tasks/*/checkpoints/parts",
    "PUT /endpoints/*/replicas/*",
    "POST /endpoints/*/replicas/*/tls",
    "POST /clusters/*/reports",
)
"""Of runners and launchers, which repeat them without end."""
_BYTES = (
    "PUT /sessions/*/batches/*",
    "PUT /files/*",
    "PUT /files/uploads/*/parts/*",
    "POST /files/bundles",
    "POST /files/uploads",
    "POST /files/uploads/*/completion",
)
"""Their session is recorded, as is the model, dataset or task that names the files."""
_READS = (
    "POST /files/lookups",
    "POST /files/bundles/reads",
    "POST /stores/checks",
    "POST /endpoints/*/chat",
    "POST /pipelines/*/waiters",
    "POST /sweeps/*/waiters",
    "POST /sign-in/tickets",
)
LEFT_OUT = (*_REPORTS, *_BYTES, *_READS)

_LEFT_OUT = re.compile("|".join(each.replace(" ", f" {API}").replace("*", "[^/]+") for each in LEFT_OUT))
_VERBS = {"POST": "create", "PUT": "set", "PATCH": "edit", "DELETE": "delete"}
_WITH_SLASHES = ("models", "aliases")
"""Their names may hold slashes."""
_FIXED = {"POST /sso/switches": "sign-in.switch", "POST /logins/approvals": "login.approve"}
_SINGULARS = {"aliases": "alias", "workbenches": "workbench", "deliveries": "delivery"}
_WORD = re.compile(r"[a-z][a-z-]{0,23}")
_CREDENTIAL = re.compile(rf"{TOKEN_PREFIX}|{KEY_PREFIX}|eyJ|=")
"""Someone may give a token for its id, or `NAME=VALUE` for a secret's name."""
_LONGEST_NAME = 256
_MOST_PARTS = 6
_WITHHELD = "(withheld)"
_TOLD = {
    "setup.set": ("revision",),
    "member.set": ("role",),
    "token.create": ("user", "cluster", "operator"),
    "token.revoke": ("user", "cluster"),
    "task.session.create": ("kind", "port"),
    "alias.set": ("model_id",),
    "endpoint.edit": ("revision",),
    "endpoint.rollback": ("revision",),
    "login.approve": ("user", "operator"),
}
"""The fields of an answer that are kept besides `id` and `version`. None may hold a secret or free text."""


def is_change(method: str, path: str) -> bool:
    return method in _VERBS and not _LEFT_OUT.fullmatch(f"{method} {path}")


@dataclass(frozen=True)
class Change:
    action: str
    record: str | None = None
    details: Mapping[str, str] = field(default_factory=dict)

    @classmethod
    def asked(cls, method: str, path: str) -> Self:
        """Nouns and ids take turns in a path, and a POST may end in a verb: /tasks/ID/abort is `task.abort`."""
        path = path.removeprefix(API)
        if fixed := _FIXED.get(f"{method} {path}"):
            return cls(fixed)
        parts = path[1:].split("/")
        if parts[0] in _WITH_SLASHES and method != "POST" and parts[1:]:
            parts = [parts[0], "/".join(parts[1:])]
        verb = _VERBS[method]
        if method == "POST" and parts[1:] and not parts[-1].endswith("s"):
            verb = parts.pop()
        words, ids = parts[:_MOST_PARTS:2], [_name(each) for each in parts[1:_MOST_PARTS:2]]
        nouns = [_singular(word) for word in words]
        action = ".".join(each if _WORD.fullmatch(each) else "unknown" for each in (*nouns, verb))
        return cls(action, ids[0] if ids else None, {"part": "/".join(ids[1:])} if ids[1:] else {})

    def answered(self, answer: Mapping[str, object]) -> Self:
        """With what only the answer tells, such as the whole id of a record that a prefix named."""
        record, details = self.record, dict(self.details)
        made = isinstance(found := answer.get("id"), str) and _name(found)
        if made and (record is None or made.startswith(record.lower())):
            record = made
        elif made and made != details.get("part"):
            details["made" if self.action.endswith((".create", ".clone", ".rerun")) else "id"] = made
        if isinstance(task_id := answer.get("task_id"), str) and record and task_id.startswith(record):
            record = task_id
        for name in ("version", *_TOLD.get(self.action, ())):
            if (value := answer.get(name)) and isinstance(value, str | int):
                details[name] = "true" if value is True else _name(str(value))
        return type(self)(self.action, record, details)


def fields_of(start: bytes) -> Mapping[str, object]:
    """From the start of a JSON answer."""
    try:
        answer = from_json(start, allow_partial=True)
    except ValueError:
        return {}
    return answer if isinstance(answer, dict) else {}


def _singular(word: str) -> str:
    return _SINGULARS.get(word) or word.removesuffix("s")


def _name(text: str) -> str:
    plain = len(text) <= _LONGEST_NAME and text.isprintable() and not _CREDENTIAL.search(text)
    return text if plain else _WITHHELD
