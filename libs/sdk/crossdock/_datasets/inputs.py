"""The datasets that a task declares, as `NAME[@VERSION][:PATH]`."""

from __future__ import annotations

from collections.abc import Sequence

from crossdock._api import Api, Record
from crossdock.errors import Invalid


def find(api: Api, reference: str) -> Record:
    """`NAME`, `NAME@VERSION` or an id."""
    if "/" in reference:
        raise Invalid(
            f'"{reference}" cannot name a dataset, since it has a /',
            "`crossdock dataset push FOLDER` makes a dataset of a folder.",
        )
    return dict(api.get("/datasets/{dataset}", dataset=reference))


def title(dataset: Record) -> str:
    return f"{dataset['name']}@v{dataset['version']}" if dataset["version"] else str(dataset["name"])


def pinned(api: Api, given: str | Sequence[str]) -> list[Record]:
    """A task's field `datasets`, with exact versions."""
    inputs = []
    for each in [given] if isinstance(given, str) else given:
        reference, _, path = each.partition(":")
        dataset = find(api, reference)
        inputs.append({"name": dataset["name"], "version": dataset["version"], "path": path or None})
    return inputs


def describe(task: Record) -> str:
    return "\n".join(f"{title(each)} at {each['path'] or each['name']}" for each in task["datasets"])
