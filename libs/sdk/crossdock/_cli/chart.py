"""Draws curves as lines of text. Pure."""

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple, Optional

from rich.text import Text

from crossdock._cli import axes, output

LETTERS = "ABCDEFGHIJ"
COLOURS = tuple(f"color({number})" for number in (39, 208, 170, 35, 203, 105, 178, 37, 137, 245))
"""Middle tones, which show on a dark background and on a light one."""

_BRAILLE = ((0x01, 0x02, 0x04, 0x40), (0x08, 0x10, 0x20, 0x80))
_ASCII = str.maketrans("│┤└─┬┊━✕▲▼", "|++-+:-x^v")
_ASCII_LINES = "*o+#=%@&~$"
_LETTER_GAP = 24


class Line(NamedTuple):
    label: str
    steps: Sequence[int]
    values: Sequence[float]
    pen: int
    """Its place in COLOURS and LETTERS."""
    last: str


class Chart(NamedTuple):
    title: str
    lines: Sequence[Line]
    attempts: Sequence[tuple[int, int]] = ()
    """The number and first step of each attempt that took over from another."""
    machine: bool = False
    """It shows use over time: its steps are seconds, its scale starts at 0, and attempts are not joined."""


class Look(NamedTuple):
    width: int
    unicode: bool
    colour: bool
    log: bool = False
    smooth: bool = False


def draw(chart: Chart, look: Look) -> list[Text]:
    """No line is wider than `look.width`."""
    values = [value for line in chart.lines for value in line.values]
    drawable = [value for value in values if _mark(value, look.log) is None]
    drawable += [0] * (chart.machine and not look.log)
    y = axes.of_values(min(drawable, default=1), max(drawable, default=1), look.log)
    margin = max(map(len, y.ticks.values()), default=0) + 2
    width = max(2, look.width - margin)
    steps = [step for line in chart.lines for step in line.steps]
    x = axes.of_steps(min(steps), max(steps), width, chart.machine)
    canvas = _Canvas(x, y, width, look)
    attempts = [(canvas.column(step), number) for number, step in chart.attempts if x.low < step <= x.high]
    for column, _ in attempts:
        canvas.rule(column)
    breaks = [step for _, step in chart.attempts if chart.machine]
    canvas.trace(chart.lines, breaks)
    if look.unicode and not look.colour and len(chart.lines) > 1:
        for line in chart.lines:
            canvas.letter(line.pen)
    rows = [Text.assemble((output.text(output.brief(chart.title, look.width)).plain, "bold"))]
    rows[0].append("  log scale" * look.log + "  smoothed" * look.smooth, "dim")
    if attempts:
        rows.append(_attempt_labels(attempts, margin, width))
    rows += canvas.framed(margin)
    rows += _wrapped(_legend(chart, look, {_mark(value, look.log) for value in values}), margin, look.width)
    for row in rows:
        row.truncate(look.width)
    return rows


def _mark(value: float, log: bool) -> Optional[str]:
    """The sign for a value that has no place on the scale."""
    if math.isnan(value):
        return "✕"
    if value == math.inf:
        return "▲"
    return "▼" if value == -math.inf or (log and value <= 0) else None


def _sign(characters: str, look: Look) -> str:
    return characters if look.unicode else characters.translate(_ASCII)


class _Canvas:
    """Cells of two by four dots, or of one in ASCII. A cell has one colour, so it shows one curve."""

    def __init__(self, x: axes.Axis, y: axes.Axis, width: int, look: Look) -> None:
        self._x, self._y, self._width, self._look = x, y, width, look
        self._rows = y.rows
        self._across, self._down = (2, 4) if look.unicode else (1, 1)
        self._cells: dict[tuple[int, int], tuple[str, str]] = {}
        self._marks: dict[tuple[int, int], tuple[str, str]] = {}

    def column(self, step: int) -> int:
        return self._dot_across(self._x.share(step)) // self._across

    def rule(self, column: int) -> None:
        self._cells |= {(row, column): (_sign("┊", self._look), "dim") for row in range(self._rows)}

    def _dots(self, line: Line, breaks: Sequence[int]) -> set[tuple[int, int]]:
        dots: set[tuple[int, int]] = set()
        before, latest = None, line.steps[0]
        for step, value in zip(line.steps, line.values):
            if _mark(value, self._look.log):
                before = None
                continue
            if any(latest < each <= step for each in breaks):
                before = None
            dot = self._dot_across(self._x.share(step)), self._dot_down(self._y.share(value))
            dots.update(_between(before or dot, dot))
            before, latest = dot, step
        return dots

    def trace(self, lines: Sequence[Line], breaks: Sequence[int]) -> None:
        """A thin curve shows over the band of a noisy one. Curves that run together take turns, in dashes."""
        claims: dict[tuple[int, int], list[tuple[bool, str, str]]] = {}
        for line in lines:
            dots, bits = self._dots(line, breaks), dict[tuple[int, int], int]()
            for across, down in dots:
                cell = down // self._down, across // self._across
                bits[cell] = bits.get(cell, 0) | _BRAILLE[across % 2][down % 4]
            band = len(dots) > 2 * len({across for across, _ in dots})
            for cell, lit in bits.items():
                character = chr(0x2800 + lit) if self._look.unicode else _ASCII_LINES[line.pen]
                claims.setdefault(cell, []).append((band, character, COLOURS[line.pen]))
            self._mark_off_scale(line)
        for (row, column), rivals in claims.items():
            front = [each for each in rivals if not each[0]] or rivals
            self._cells[row, column] = front[column // 2 % len(front)][1:]

    def _mark_off_scale(self, line: Line) -> None:
        for step, value in zip(line.steps, line.values):
            if mark := _mark(value, self._look.log):
                row = {"▲": 0, "▼": self._rows - 1, "✕": self._rows}[mark]
                self._marks[row, self.column(step)] = _sign(mark, self._look), f"bold {COLOURS[line.pen]}"

    def letter(self, pen: int) -> None:
        """Where the curve shows, back from its end. Curves that run together get theirs at other places."""
        rows: dict[int, list[int]] = {}
        for (row, column), (_, colour) in sorted(self._cells.items()):
            if colour == COLOURS[pen]:
                rows.setdefault(column, []).append(row)
        columns = sorted(rows, reverse=True)
        for column in columns[2 * pen :: _LETTER_GAP] or columns[-1:]:
            self._marks.setdefault((rows[column][len(rows[column]) // 2], column), (LETTERS[pen], ""))

    def framed(self, margin: int) -> Iterator[Text]:
        """With its axes. NaN is marked on the lower one."""
        left = {self._dot_down(self._y.share(at)) // self._down: label for at, label in self._y.ticks.items()}
        below = {self.column(int(at)): label for at, label in self._x.ticks.items()}
        axis = {
            (self._rows, column): (_sign("┬" if column in below else "─", self._look), "dim")
            for column in range(self._width)
        }
        cells = self._cells | axis | self._marks
        for row in range(self._rows + 1):
            edge = "└" if row == self._rows else "┤" if row in left else "│"
            start = f"{left.get(row, ''):>{margin - 2}} {_sign(edge, self._look)}", "dim"
            yield Text.assemble(start, *(cells.get((row, column), " ") for column in range(self._width)))
        centred = ((margin + column - len(label) // 2, label) for column, label in below.items())
        yield _placed(centred, margin + self._width)

    def _dot_across(self, share: float) -> int:
        return round(share * (self._width * self._across - 1))

    def _dot_down(self, share: float) -> int:
        """A tick's value is in the middle of its row."""
        return math.floor(((1 - share) * (self._rows - 1) + 0.5) * self._down)


def _between(start: tuple[int, int], end: tuple[int, int]) -> Iterator[tuple[int, int]]:
    across, down = end[0] - start[0], end[1] - start[1]
    length = max(abs(across), abs(down), 1)
    for done in range(length + 1):
        yield start[0] + round(across * done / length), start[1] + round(down * done / length)


def _placed(labels: Iterable[tuple[int, str]], width: int) -> Text:
    """A label that would touch the one before is left out."""
    row = ""
    for wanted, label in labels:
        start = max(0, min(wanted, width - len(label)))
        if not row or start > len(row):
            row = row.ljust(start) + label
    return Text.assemble((row, "dim"))


def _attempt_labels(attempts: Sequence[tuple[int, int]], margin: int, width: int) -> Text:
    word = "attempt " if len(attempts) * 20 <= width else "#"
    return _placed(((margin + at, f"{word}{number}") for at, number in sorted(attempts)), margin + width)


def _legend(chart: Chart, look: Look, marks: set[Optional[str]]) -> Iterator[Text]:
    for line in chart.lines:
        if not look.unicode:
            key = _ASCII_LINES[line.pen] * 2
        else:
            key = "━━" if look.colour or len(chart.lines) == 1 else LETTERS[line.pen]
        label = output.text(output.brief(line.label))
        yield Text.assemble((key, COLOURS[line.pen]), " ", label, (f" ({line.last})", "dim"))
    for mark, meaning in (("✕", "NaN"), ("▲", "inf"), ("▼", "0 or less" if look.log else "-inf")):
        if mark in marks:
            yield Text.assemble((_sign(mark, look), "bold"), f" {meaning}")


def _wrapped(entries: Iterable[Text], margin: int, width: int) -> list[Text]:
    rows: list[Text] = []
    for entry in entries:
        if rows and rows[-1].cell_len + 3 + entry.cell_len <= width:
            rows[-1] += Text("   ") + entry
        else:
            rows.append(Text(" " * max(0, min(margin, width - entry.cell_len))) + entry)
    return rows
