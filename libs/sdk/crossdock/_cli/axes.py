"""Scales with round ticks. Pure. Decimal arithmetic keeps labels exact, and spans any floats without overflow."""

import math
from collections.abc import Callable, Iterator, Sequence
from decimal import Decimal
from itertools import chain, count, islice
from typing import NamedTuple, Union

Number = Union[int, float]

_CLOCK_STEPS = (1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10800, 21600, 43200, 86400)
_ROWS = 14
_MOST_TICKS = 7
_WIDEST_PLAIN = 7


class Axis(NamedTuple):
    low: Decimal
    high: Decimal
    ticks: dict[Decimal, str]
    log: bool = False
    rows: int = _ROWS
    """How many lines of text it takes, if it is upright."""

    def share(self, value: Union[Number, Decimal]) -> float:
        """From 0 at the low end to 1 at the high end."""
        if self.low == self.high:
            return 0.5
        exact = Decimal(str(value))
        if self.log:
            return float((exact / self.low).ln() / (self.high / self.low).ln())
        return float((exact - self.low) / (self.high - self.low))


def of_values(low: float, high: float, log: bool) -> Axis:
    first, last = Decimal(str(low)), Decimal(str(high))
    if first == last:
        margin = abs(first) / 10 or Decimal(1)
        first, last = first - margin, last + margin
    return Axis(first, last, _labelled(_log_ticks(first, last), log), log) if log else _even(first, last)


def _even(first: Decimal, last: Decimal) -> Axis:
    """The one that makes the most of the rows."""
    steps = islice(_round_steps((last - first).adjusted() - 1), 8)
    ruled = (_ruled(first, last, step, rows_apart) for step in steps for rows_apart in (4, 3, 2))
    return max((axis for axis in ruled if axis.rows <= _ROWS), key=lambda axis: axis.rows)


def of_steps(low: int, high: int, width: int, elapsed: bool) -> Axis:
    """With as many ticks as can be labelled in `width` characters. `elapsed` steps are seconds."""
    label: Callable[[int], str] = _clock if elapsed else _count
    whole = (int(step) for step in _round_steps(0) if step == int(step))
    for step in chain(_CLOCK_STEPS, (days * 86400 for days in whole)) if elapsed else whole:
        if (high - low) // step * 8 <= width:
            ticks = range(-(-low // step) * step, high + 1, step) or [low]
            labels = {Decimal(tick): label(tick) for tick in ticks}
            if len(labels) == 1 or (max(map(len, labels.values())) + 4) * (high - low) <= width * step:
                break
    return Axis(Decimal(low), Decimal(high), labels)


def _round_steps(exponent: int) -> Iterator[Decimal]:
    for power in count(exponent):
        yield from (Decimal(digits).scaleb(power) for digits in ("1", "2", "2.5", "5"))


def _ruled(low: Decimal, high: Decimal, step: Decimal, rows_apart: int) -> Axis:
    """Each tick is in the middle of a row, so that its label is exact."""
    first, last = math.floor(low * rows_apart / step), math.ceil(high * rows_apart / step)
    ticks = [step * (row // rows_apart) for row in range(first, last + 1) if row % rows_apart == 0]
    low, high = step * first / rows_apart, step * last / rows_apart
    return Axis(low, high, _labelled(ticks, log=False), rows=last - first + 1)


def _log_ticks(low: Decimal, high: Decimal) -> list[Decimal]:
    if high / low < 4:
        return [tick for tick in _even(low, high).ticks if low <= tick <= high]
    powers = range(low.adjusted(), high.adjusted() + 1)
    for digits in ((10, 15, 20, 30, 50, 70), (10, 20, 50), (10, 30), (10,)):
        marks = (Decimal(digit).scaleb(power - 1) for power in powers for digit in digits)
        ticks = [mark for mark in marks if low <= mark <= high]
        if len(ticks) <= _MOST_TICKS:
            break
    return ticks[:: -(-len(ticks) // _MOST_TICKS)]


def _labelled(ticks: Sequence[Decimal], log: bool) -> dict[Decimal, str]:
    short = [tick.normalize() for tick in ticks]
    places = max([0, *(-int(tick.as_tuple().exponent) for tick in short)])
    plain = [f"{tick:f}" if log else f"{tick:.{places}f}" for tick in short]
    powers = [f"{tick:e}".replace("e+", "e") if tick else "0" for tick in short]
    fits = max(map(len, plain), default=0) <= max([_WIDEST_PLAIN, *map(len, powers)])
    return dict(zip(ticks, plain if fits else powers))


def _count(step: int) -> str:
    for size, unit in ((10**9, "G"), (10**6, "M"), (10**3, "k")):
        if abs(step) >= size and step % (size // 10) == 0:
            return f"{(Decimal(step) / size).normalize():f}{unit}"
    return str(step)


def _clock(seconds: int) -> str:
    parts = []
    for size, unit in ((86400, "d"), (3600, "h"), (60, "m"), (1, "s")):
        amount, seconds = divmod(seconds, size)
        parts += [f"{amount}{unit}"] * bool(amount)
    return "".join(parts) or "0"
