"""The client's events as the records of a batch. Pure."""

import hashlib
import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import PurePosixPath
from typing import Annotated

from pydantic import Field, ValidationError

from crossdock._tracking import records
from crossdock._tracking.masking import Secrets
from crossdock_chassis.problems import describe_errors
from crossdock_clearml_bridge.calls import Body
from crossdock_clearml_bridge.task_views import SINGLE_VALUES

SCALAR, LOG, PLOT, SAMPLE = "training_stats_scalar", "log", "plot", "training_debug_image"
MOST_EVENTS = 250_000

_SINGLE_BELOW = -(2**30)
"""A single value's iteration is -2**31, plus the offset of a task that is continued."""
_KEPT_SAMPLES = 100
_IMAGES = ("png", "jpg", "jpeg", "gif", "webp", "bmp")
_ALARMING = ("warn", "warning", "error", "fatal", "critical")

_Whole = Annotated[int, Field(ge=-(2**63), lt=2**63)]


class Event(Body):
    type: str
    task: str
    timestamp: float = Field(ge=0, lt=2**53)
    model_event: bool | None = None
    metric: str | None = None
    variant: str | None = None
    iter: _Whole | None = None
    value: float | None = None
    msg: str = ""
    level: str | None = None
    plot_str: str = ""
    url: str = ""

    def names(self) -> tuple[str, str]:
        """Crossdock's cannot be empty."""
        title = (self.metric or "").replace("\0", "")[: records.MAX_NAME] or "untitled"
        return title, (self.variant or "").replace("\0", "")[: records.MAX_NAME] or title


@dataclass
class Sorted:
    by_task: dict[str, list[Event]] = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)
    """One for each event that is left out."""


def read(sent: bytes) -> Sorted:
    result = Sorted()
    for line in filter(bytes.strip, sent.split(b"\n", MOST_EVENTS)):
        try:
            event = Event.model_validate_json(line)
        except ValidationError as error:
            result.problems.append(describe_errors(error.errors()))
            continue
        if event.model_event:
            result.problems.append("Crossdock keeps reports on tasks, not on models")
        elif event.type not in (SCALAR, LOG, PLOT, SAMPLE):
            result.problems.append(f'Crossdock does not keep events of the type "{event.type[:50]}"')
        elif event.type == SCALAR and event.value is None:
            result.problems.append("a scalar has no value")
        else:
            result.by_task.setdefault(event.task, []).append(event)
    return result


def figures_and_lines(events: Sequence[Event], secrets: Iterable[str]) -> list[bytes]:
    masks = Secrets()
    masks.add(secrets)
    found: list[records.Decoded] = []
    series: defaultdict[tuple[str, str], list[tuple[int, float, int]]] = defaultdict(list)
    for event in events:
        time = int(event.timestamp)
        if event.type == LOG:
            stream = "stderr" if event.level in _ALARMING else "stdout"
            found += _lines(stream, masks.mask(event.msg), time)
        elif event.type == SCALAR and event.value is not None:
            (title, name), step = event.names(), event.iter or 0
            if title == SINGLE_VALUES and step < _SINGLE_BELOW:
                found.append(records.SingleValue(name, event.value, time))
            else:
                step = time // 1000 if title.startswith(records.MACHINE) else step
                series[title, name].append((step, event.value, time))
    for names, points in series.items():
        for at in range(0, len(points), records.MAX_POINTS):
            steps, values, times = zip(*points[at : at + records.MAX_POINTS], strict=True)
            found.append(records.Scalars(*names, steps, values, times))
    return list(map(records.encode, found))


def picture_url(event: Event) -> str:
    """Of a sample's file, or of the one picture that a plot is no more than a frame for."""
    if event.type == PLOT and '"images"' in event.plot_str:
        with suppress(ValueError, LookupError, TypeError, RecursionError):
            plot = json.loads(event.plot_str)
            [image] = plot["layout"]["images"]
            return "" if plot["data"] else str(image["source"])
    return event.url


def plot(event: Event, picture: bytes | None) -> Iterator[bytes]:
    """`picture` is the file at `picture_url`, if the bridge has it."""
    extension = PurePosixPath(picture_url(event)).suffix[1:].lower()
    if picture is None and event.type == PLOT:
        kind, extension, content = "figure", "json", event.plot_str.encode()
    elif picture is None:
        kind, extension, content = "text", "txt", event.url.encode()
    else:
        extension, content = extension if re.fullmatch(records.PLOT_FORMAT, extension) else "bin", picture
        kind = "image" if extension in _IMAGES else "text" if extension == "txt" else "media"
        kind = "figure" if event.type == PLOT and extension == "png" else kind
    plot_id = hashlib.sha256(event.model_dump_json().encode()).hexdigest()[:32]
    place = *event.names(), event.iter or 0, int(event.timestamp), 0 if kind == "figure" else _KEPT_SAMPLES
    for number in range(records.piece_count(len(content))):
        data = content[number * records.PIECE_BYTES : (number + 1) * records.PIECE_BYTES]
        yield records.encode(records.PlotPiece(plot_id, kind, extension, *place, len(content), number, data))


def _lines(stream: str, text: str, time: int) -> Iterator[records.Lines]:
    """Of a line that carriage returns redraw, as a progress bar's, only the last state."""
    run: list[str] = []
    size = 0
    for line in text.removesuffix("\n").split("\n"):
        line = line.rstrip("\r").rpartition("\r")[2]
        if run and size + len(line) >= records.MAX_LINE:
            yield records.Lines(stream, "\n".join(run), "\n", time)
            run, size = [], 0
        whole = max(len(line) - 1, 0) // records.MAX_LINE * records.MAX_LINE
        for at in range(0, whole, records.MAX_LINE):
            yield records.Lines(stream, line[at : at + records.MAX_LINE], "", time)
        run.append(line[whole:])
        size += len(line) - whole + 1
    yield records.Lines(stream, "\n".join(run), "\n", time)
