"""Moving and removing aliases. Each request has an id, so that a repeat cannot undo someone else's move."""

from __future__ import annotations

from crossdock._api import Api, Record, new_id


def move(api: Api, alias: str, model: str, expected: str | None) -> Record:
    target = {"id": new_id(), "model_id": model, "expected": expected}
    moved: Record = api.put("/aliases/{alias}", target, alias=alias)
    return moved


def remove(api: Api, alias: str, expected: str | None) -> None:
    api.delete("/aliases/{alias}", alias=alias, query={"id": new_id(), "expected": expected})
