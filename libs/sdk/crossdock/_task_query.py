"""Builds the query for a sorted and filtered list of tasks, from names as people give them."""

from __future__ import annotations

import difflib
import hashlib
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any

from crossdock._api import Api, Record
from crossdock._columns import FIELDS, FIGURES, Column, Sort, read_condition, read_sort
from crossdock._task_record import status_words
from crossdock.errors import Invalid

_SHORT_FIELDS = {field.removesuffix("_at"): field for field in FIELDS}
_CLEARML_FIELDS = {"last_update": "updated_at", "completed": "ended_at", "active_duration": "duration"}
_CLEARML_FIGURES = {"value": "metric", "min_value": "min", "max_value": "max"}
_MOST_CHOICES = 6


class Names:
    """The parameters and metrics of a project, or of the whole team. They are fetched when first needed."""

    def __init__(self, api: Api, project: str | None) -> None:
        self._api = api
        self._project = project

    @cached_property
    def in_use(self) -> list[Column]:
        found = self._api.pages("/tasks/columns", query={"project": self._project})
        return [Column(each["kind"], each["name"]) for each in found]

    def find(self, given: Column) -> Column:
        """The one column in use that `given` names in full, or by what is before or after a slash."""
        if not given.kind and given.name in FIELDS:
            return given
        kind = "metric" if given.kind in FIGURES else given.kind
        known = [each for each in self.in_use if kind in ("", each.kind)]
        whole = [each for each in known if each.name == given.name]
        matches = whole or [each for each in known if given.name in _short_names(each)]
        if not (matches or (not given.kind and given.name in _SHORT_FIELDS)):
            matches = [each for each in known if given.name.casefold() in _folded_names(each)]
        if len(matches) == 1:
            return Column(given.kind or matches[0].kind, matches[0].name)
        if matches:
            choices = [str(Column(given.kind or each.kind, each.name)) for each in matches]
            more = ", ..." * (len(choices) > _MOST_CHOICES)
            raise Invalid(
                f'"{given.name}" could be {", ".join(choices[:_MOST_CHOICES])}{more}', "Give it in full."
            )
        if not given.kind and given.name in _SHORT_FIELDS:
            return Column("", _SHORT_FIELDS[given.name])
        raise self._unknown(given, known)

    def _unknown(self, given: Column, known: Sequence[Column]) -> Invalid:
        spellings = {field: field for field in FIELDS if not given.kind}
        for each in known:
            full = str(Column(given.kind or each.kind, each.name))
            spellings.update(dict.fromkeys([each.name, *_short_names(each)], full))
        what = {"": "a field, parameter or metric", "param": "a parameter"}.get(given.kind, "a metric")
        place = f' in project "{self._project}"' if self._project else ""
        return Invalid(
            f'no task{place} has {what} "{given.name}"{did_you_mean(given.name, spellings)}',
            "`crossdock task columns` lists them.",
        )


def did_you_mean(given: str, spellings: Mapping[str, str]) -> str:
    """`spellings` gives, for each way to write a name, the name to suggest."""
    folded = {spelling.casefold(): name for spelling, name in spellings.items()}
    close = difflib.get_close_matches(given.casefold(), folded, n=1)
    return f'; did you mean "{folded[close[0]]}"?' if close else ""


def query(
    api: Api,
    project: str | None,
    sort: str | Iterable[str] | None,
    where: str | Iterable[str] | None,
    task_filter: Mapping[str, Any] | None,
) -> Record:
    """For `Task.get_tasks`. A column given with its kind is not looked up, since no task may have it yet."""
    names = Names(api, project)

    def found(column: Column) -> Column:
        return column if column.kind else names.find(column)

    stated = dict(task_filter or {})
    sorts = [Sort(found(column), descending) for column, descending in map(read_sort, _each(sort))]
    sorts += [_clearml_sort(each, names) for each in _each(stated.pop("order_by", None))]
    conditions = [each._replace(column=found(each.column)) for each in map(read_condition, _each(where))]
    made: Record = {"sort": list(map(str, sorts)), "where": list(map(str, conditions))}
    if "status" in stated:
        made["status"] = status_words(stated.pop("status") or ())
    if "parent" in stated:
        made["parent"] = stated.pop("parent")
    if stated:
        raise Invalid(
            f"task_filter takes order_by, status and parent, not {', '.join(stated)}",
            'Filter with `where`, as in where=["type=training", "metric:loss/eval<0.5"].',
        )
    return made


def _each(given: str | Iterable[str] | None) -> list[str]:
    return [given] if isinstance(given, str) else list(given or ())


def _short_names(column: Column) -> list[str]:
    """What follows each slash and, for a metric, what comes before it."""
    slashes = [place for place, character in enumerate(column.name) if character == "/"]
    titles = [column.name[:place] for place in slashes if column.kind == "metric"]
    return [*titles, *(column.name[place + 1 :] for place in slashes)]


def _folded_names(column: Column) -> set[str]:
    return {name.casefold() for name in (column.name, *_short_names(column))}


def _clearml_sort(written: str, names: Names) -> Sort:
    descending, path = written.startswith("-"), written.lstrip("+-")
    head, *parts = path.split(".")
    if head == "hyperparams" and len(parts) >= 2:
        section, *name = parts[:-1] if len(parts) > 2 and parts[-1] == "value" else parts
        return Sort(Column("param", f"{section}/{'.'.join(name)}"), descending)
    if head == "last_metrics" and len(parts) == 3 and parts[2] in _CLEARML_FIGURES:
        metrics = (each.name for each in names.in_use if each.kind == "metric")
        # A metric that no task has leaves the order as it is, under any name.
        metric = next((name for name in metrics if parts[:2] in _clearml_keys(name)), path)
        return Sort(Column(_CLEARML_FIGURES[parts[2]], metric), descending)
    field = {**_SHORT_FIELDS, **_CLEARML_FIELDS}.get(path)
    if field is None:
        raise Invalid(f'tasks cannot be ordered by "{path}"', 'Use `sort`, as in sort="-metric:accuracy".')
    return Sort(Column("", field), descending)


def _clearml_keys(name: str) -> list[list[str]]:
    """ClearML knows a metric by the MD5 of its title and of its series. Single values are titled Summary."""
    splits = [(name[:place], name[place + 1 :]) for place, each in enumerate(name) if each == "/"]
    return [
        [hashlib.md5(part.encode(), usedforsecurity=False).hexdigest() for part in split]
        for split in [("Summary", name), *splits]
    ]
