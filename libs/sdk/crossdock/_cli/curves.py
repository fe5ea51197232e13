"""Picks a task's series by name, fetches them to fit the terminal, and prints their charts."""

import locale
import math
import shutil
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from itertools import zip_longest
from typing import Annotated, NamedTuple, Optional

import typer
from rich.text import Text

from crossdock._api import Api, Record
from crossdock._cli import chart, output
from crossdock._task_query import did_you_mean
from crossdock.errors import Invalid

LogFlag = Annotated[bool, typer.Option("--log", help="Draw on a logarithmic scale.")]
SmoothFlag = Annotated[bool, typer.Option("--smooth", help="Draw a moving average, which hides spikes.")]
CurvesFlag = Annotated[bool, typer.Option("--curves/--no-curves", help="Draw the curves.")]
FromStep = Annotated[Optional[int], typer.Option(metavar="STEP", help="Leave out the points before it.")]
ToStep = Annotated[Optional[int], typer.Option(metavar="STEP", help="Leave out the points after it.")]

MOST_CHARTS = 12
"""When no name is given."""
_PIPE_WIDTH, _WIDEST, _NARROWEST_PAIR, _GUTTER = 100, 140, 64, 4
_WINDOWS = 50
"""A moving average covers this part of its curve."""


def check_steps(from_step: Optional[int], to_step: Optional[int]) -> None:
    if from_step is not None and to_step is not None and from_step > to_step:
        raise Invalid(f"--from-step {from_step} is past --to-step {to_step}")


class Reader(NamedTuple):
    api: Api
    from_step: Optional[int]
    to_step: Optional[int]
    machine: bool = False

    def query(self, row: Optional[Record]) -> Record:
        """For the series in `row`, or for all."""
        one = {"title": row["title"], "series": row["series"]} if row else {}
        return {"from_step": self.from_step, "to_step": self.to_step, "machine": self.machine or None, **one}

    def whole(self, task_id: str, row: Optional[Record], **options: object) -> Iterator[Record]:
        """Each curve, joined from its pages."""
        curve = None
        for part in self.api.pages("/tasks/{task_id}/scalars", self.query(row) | options, task_id=task_id):
            if curve and (curve["title"], curve["series"]) == (part["title"], part["series"]):
                for column in ("steps", "values", "times"):
                    curve[column] = curve[column] and curve[column] + part[column]
                continue
            if curve:
                yield curve
            curve = part
        if curve:
            yield curve

    def points(self, task_id: str, row: Record, look: chart.Look) -> tuple[list[int], list[float]]:
        """A character is two dots wide, and each dot gets the lowest and highest of its stretch."""
        most, smooth = 4 * look.width, look.smooth
        found = list(self.whole(task_id, row, max_samples=None if smooth else most))
        steps = [step for curve in found for step in curve["steps"]]
        values = [float(value) for curve in found for value in curve["values"]]
        return smoothed(steps, values, most) if smooth else (steps, values)


def full_name(row: Record) -> str:
    return f"{row['title']}/{row['series']}"


def chosen(known: Sequence[str], wanted: Sequence[str]) -> set[str]:
    """Each of `wanted` is a whole name, what comes before or after a slash in one, or a pattern with `*`."""
    found: set[str] = set() if wanted else set(known)
    for given in wanted:
        matches = {name for name in known if f"/{given}/" in f"/{name}/"}
        matches = matches or {name for name in known if _fits(name.casefold(), given.casefold())}
        if not matches:
            spellings = {part: part for name in known for part in (name, *name.split("/"))}
            hint = did_you_mean(given, spellings) or f"; there is {', '.join(known[:10]) or 'none'}"
            raise Invalid(f'no metric is named "{given}"{hint}')
        found |= matches
    return found


def _fits(name: str, given: str) -> bool:
    return f"/{given}/" in f"/{name}/" or fnmatchcase(name, given)


def smoothed(steps: Sequence[int], values: Sequence[float], most: int) -> tuple[list[int], list[float]]:
    """About `most` centred averages. NaN and the infinities stay out of them, and stay in the curve."""
    stride, reach, last = -(-len(steps) // most) or 1, len(steps) // _WINDOWS // 2, len(steps) - 1
    odd = {place // stride: place for place, value in enumerate(values) if not math.isfinite(value)}
    places = sorted({*range(0, len(steps), stride), *odd.values(), last}) if steps else []

    def average(place: int) -> float:
        if not math.isfinite(values[place]):
            return values[place]
        near = list(filter(math.isfinite, values[max(0, place - reach) : place + reach + 1]))
        return sum(value / len(near) for value in near)

    return [steps[place] for place in places], list(map(average, places))


def look_for(charts: int, log: bool, smooth: bool) -> chart.Look:
    """A wide terminal gets two charts in a row."""
    console, width = output.console(), _width()
    if charts > 1 and width >= 2 * _NARROWEST_PAIR + _GUTTER:
        width = (width - _GUTTER) // 2
    # With LC_ALL=C, Python writes UTF-8 though the terminal may not read it.
    declared = locale.nl_langinfo(locale.CODESET) if hasattr(locale, "nl_langinfo") else "utf-8"
    unicode = all(name.lower().startswith("utf") for name in (console.encoding, declared))
    colour = console.color_system is not None and not console.no_color
    return chart.Look(min(width, _WIDEST), unicode, colour, log, smooth)


def print_charts(charts: Sequence[chart.Chart], look: chart.Look, left_out: int, how: str) -> None:
    """`how` tells how to get the charts that were left out."""
    console, abreast = output.console(), 2 if 2 * look.width + _GUTTER <= _width() and len(charts) > 1 else 1
    filled = [each._replace(lines=[line for line in each.lines if line.steps]) for each in charts]
    drawn = [chart.draw(each, look) for each in filled if each.lines]
    for start in range(0, len(drawn), abreast):
        console.print()
        for parts in zip_longest(*drawn[start : start + abreast], fillvalue=Text()):
            row = Text().join(part + " " * (look.width + _GUTTER - part.cell_len) for part in parts)
            row.rstrip()
            console.print(row, soft_wrap=True)
    if charts and not drawn:
        output.note("\nNo curve has a point at those steps.")
    if left_out > 0:
        output.note(f"\n{left_out} more {'chart is' if left_out == 1 else 'charts are'} not drawn. {how}")


def _width() -> int:
    return shutil.get_terminal_size((_PIPE_WIDTH, 24)).columns
