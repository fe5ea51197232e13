"""An event as one line of plain text, for a terminal or a chat."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

_VERBS = {
    "pinged": "received this test",
    "overdue": "is overdue",
    "activated": "is active",
    **{verb: verb for verb in ("started", "completed", "failed", "ended")},
}
"""Any other verb is passive: `was queued`."""
_LONGEST_CAUSE = 300


def type_name(event_type: str) -> str:
    """`task.completed` for `crossdock.task.completed.v1`."""
    return event_type.removeprefix("crossdock.").rpartition(".")[0]


def describe(event: Mapping[str, Any]) -> str:
    noun, _, verb = type_name(event["type"]).partition(".")
    data = event["data"]
    line = f"{_what(noun, event['subject'], data)} {_VERBS.get(verb, f'was {verb}')}"
    if data.get("project"):
        line += f" in {data['project']}"
    if detail := _detail(noun, verb, data):
        line += f": {detail if len(detail) <= _LONGEST_CAUSE else detail[:_LONGEST_CAUSE] + '...'}"
    return " ".join(line.split())


def _what(noun: str, subject: str, data: Mapping[str, Any]) -> str:
    if noun == "checkpoint":
        return f"Checkpoint at step {data['step']} of task {data['task_id'][:8]}"
    words = [noun.capitalize()]
    if data.get("name"):
        words.append(f'"{data["name"]}"')
    elif "number" in data:
        words.append(str(data["number"]))
    if noun == "model":
        words.append(f"v{data['version']}")
    owner = {"attempt": "task", "step": "pipeline", "trial": "sweep"}.get(noun)
    words.append(f"of {owner} {data[f'{owner}_id'][:8]}" if owner else f"({subject[:8]})")
    return " ".join(words)


def _detail(noun: str, verb: str, data: Mapping[str, Any]) -> str:
    failure = data.get("failure")
    if isinstance(failure, Mapping) and verb in ("failed", "ended"):
        return str(failure.get("message") or "")
    if noun == "model":
        return f"tagged {', '.join(data['tags'])}" if data.get("tags") else ""
    field = {"ended": "outcome", "activated": "url"}.get(verb, "reason")
    if noun == "attempt" and verb == "placed":
        return f"on {data.get('cluster') or data.get('node') or 'its own machine'}"
    return str(data.get(field) or (data.get("stage") if verb == "updated" else "") or "")
