"""`Sweep`: a search over a task's parameters."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from crossdock._api import Api, Record, default_api
from crossdock._runs.plain import stated
from crossdock._runs.run import Run
from crossdock._task import Task
from crossdock.errors import Invalid, NotFound

_ORDER = ("completed", "running", "pending", "queued", "stopped", "failed", "aborted")


@dataclass(frozen=True)
class Range:
    """Numbers from `low` to `high`, both included. With `log`, each factor of ten is as likely as the next.

    They are whole if the script declared an int or, before it has ever run, if these are all ints.
    """

    low: float
    high: float
    step: float | None = None
    log: bool = False
    integer: bool | None = None


class Sweep(Run):
    """Describe the search, then `start`. It runs in Crossdock, and each trial is an ordinary task."""

    _noun, _members, _key = "sweep", "trials", "number"

    def __init__(
        self,
        base_task_id: str | Task,
        space: Mapping[str, Range | Sequence[Any]],
        objective: str,
        *,
        goal: str = "min",
        method: str = "bayes",
        max_trials: int | None = None,
        parallel: int = 2,
        parameters: Mapping[str, Any] | None = None,
        early_stop: bool | Mapping[str, Any] = True,
        seed: int | None = None,
        name: str | None = None,
        project: str | None = None,
    ) -> None:
        """`space` gives each parameter a list of values or a `Range`; `parameters` are the same in every trial.

        `objective` is a single value's name, or a series as `title/series`. `method` is grid, random or bayes.
        `early_stop` is False, or may set `metric`, `goal`, `after_step` and `peers`; see docs/sweeps.md.
        """
        self._stated = stated(
            {
                "base_task_id": base_task_id,
                "space": {key: _dimension(key, given) for key, given in space.items()},
                "objective": objective,
                "goal": goal,
                "method": method,
                "max_trials": max_trials,
                "parallel": parallel,
                "parameters": dict(parameters or {}),
                "early_stop": {} if early_stop is True else None if early_stop is False else early_stop,
                "seed": seed,
                "name": name,
                "project": project,
            },
            "what a sweep is given",
        )

    def __repr__(self) -> str:
        return f"Sweep(id={self._record and self.id!r}, objective={self._stated['objective']!r})"

    @classmethod
    def get(cls, sweep_id: str) -> Sweep:
        """One that has been started, by its id or a unique prefix of that."""
        record = default_api().get("/sweeps/{sweep_id}", sweep_id=sweep_id)
        found = cls(record["base_task_id"], {}, record["objective"])
        found._record = record
        return found

    def start(self, queue: str | Sequence[str]) -> Sweep:
        """Returns once Crossdock has checked and taken it. With several queues, trials go where there is room."""
        self._require_unstarted()
        body = {**self._stated, "queues": [queue] if isinstance(queue, str) else list(queue)}
        with self._starting(body["name"]) as chosen:
            self._record = default_api().post("/sweeps", {**body, "id": chosen})
        self._announce()
        return self

    def abort(self, reason: str = "") -> None:
        self._record = default_api().post("/sweeps/{sweep_id}/abort", {"reason": reason}, sweep_id=self.id)

    def delete(self) -> None:
        """Its tasks stay."""
        default_api().delete("/sweeps/{sweep_id}", sweep_id=self.id)

    @property
    def trials(self) -> list[Record]:
        """Best first, asked for anew: each has a `number`, `status`, `value`, `parameters` and `task_id`."""
        return ranked(self.reload())

    @property
    def best(self) -> Record:
        """The best trial that has completed."""
        trials = self.trials
        if not trials or trials[0]["status"] != "completed":
            raise NotFound(f"no trial of sweep {self.id[:8]} has completed")
        return trials[0]

    def best_task(self) -> Task:
        return Task.get_task(self.best["task_id"])

    def table(self) -> str:
        """The trials, best first, as text to print."""
        rows = [[cell if cell.isprintable() else repr(cell) for cell in row] for row in table(self.reload())]
        widths = [max(map(len, column)) for column in zip(*rows)]
        return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)

    def _fetch(self, api: Api, run_id: str, after: int, wait: float, patience: float | None = None) -> Record:
        return dict(
            api.get(
                "/sweeps/{sweep_id}", sweep_id=run_id, query={"after": after, "wait": wait}, patience=patience
            )
        )

    def _give_room(self, api: Api) -> None:
        api.post("/sweeps/{sweep_id}/waiters", sweep_id=self.id)

    def _describe(self, member: Record) -> str:
        if member["status"] == "completed":
            detail = f"{self.record['objective']} {_shown(member['value'])}"
        elif member["status"] == "running":
            detail = settings(member)
        else:
            detail = member["reason"]
        return ": ".join(filter(None, (f"trial {member['number']} {member['status']}", detail)))


def ranked(sweep: Record) -> list[Record]:
    sign = 1 if sweep["goal"] == "min" else -1
    return sorted(
        sweep["trials"],
        key=lambda each: (_ORDER.index(each["status"]), each["value"] is None, sign * (each["value"] or 0)),
    )


def table(sweep: Record) -> list[list[str]]:
    """With its header."""
    names = list(sweep["definition"]["space"])
    rows = [["trial", "status", sweep["objective"], *names, "queue", "task"]]
    for each in ranked(sweep):
        figures = [
            "" if each["value"] is None else each["value"],
            *(each["parameters"][name] for name in names),
        ]
        rows.append(
            [
                str(each["number"]),
                each["status"],
                *map(_shown, figures),
                each["queue"],
                (each["task_id"] or "")[:8],
            ]
        )
    return rows


def settings(trial: Record) -> str:
    return ", ".join(f"{name}={_shown(value)}" for name, value in trial["parameters"].items())


def _shown(value: object) -> str:
    return f"{value:.5g}" if isinstance(value, float) else str(value)


def _dimension(name: str, given: Any) -> Record:
    if isinstance(given, Range):
        return asdict(given)
    if isinstance(given, (list, range)) or hasattr(given, "tolist"):
        return {"values": given}
    raise Invalid(
        f"{name}: {given!r:.60} is neither a list of values nor a Range",
        "Write [1, 2] for those two values, or Range(1, 2) for all between.",
    )
