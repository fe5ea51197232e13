"""Turns a Plotly figure into JSON, and a matplotlib figure into a PNG."""

from __future__ import annotations

import io
import json
import math
from collections.abc import Mapping, Sequence
from typing import Any

from crossdock.errors import Invalid


def of_matplotlib(figure: Any) -> bytes:
    if not hasattr(figure, "savefig"):
        figure = getattr(figure, "figure", figure)  # Axes, as pandas and seaborn return.
    if not hasattr(figure, "savefig"):
        raise Invalid(f"a matplotlib figure or `pyplot` is wanted, not a {type(figure).__name__}")
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", pil_kwargs={"compress_level": 1})
    return buffer.getvalue()


def of_plotly(figure: Any) -> bytes:
    if hasattr(figure, "to_plotly_json") and hasattr(figure, "layout"):
        return str(figure.to_json()).encode(errors="replace")
    if not (isinstance(figure, Mapping) and "data" in figure):
        raise Invalid(f'a Plotly figure or a dict with "data" is wanted, not this {type(figure).__name__}')
    try:
        return json.dumps(_plain(figure), separators=(",", ":")).encode()
    except RecursionError:
        raise Invalid("the figure holds itself, or is nested too deeply") from None


def bars(
    values: Any,
    series: str,
    labels: Sequence[str] | None,
    xlabels: Sequence[object] | None,
    options: Mapping[str, Any],
) -> list[dict[str, Any]]:
    rows = _plain(values)
    if not (isinstance(rows, list) and rows and isinstance(rows[0], list)):
        rows = [rows]
    if not all(isinstance(row, list) and all(map(_is_height, row)) for row in rows):
        raise Invalid("a histogram's values must be a row of numbers, or a list of such rows")
    if labels is None:
        labels = [series] if len(rows) == 1 else [f"{series} {number}" for number in range(len(rows))]
    if len(labels) != len(rows):
        raise Invalid(f"the histogram has {len(rows)} rows of values, and {len(labels)} `labels`")
    if xlabels is not None and any(len(row) != len(xlabels) for row in rows):
        raise Invalid(f"each row of the histogram must have a value for each of its {len(xlabels)} `xlabels`")
    across, along = ("y", "x") if options.get("orientation") == "h" else ("x", "y")
    shared = {**({} if xlabels is None else {across: xlabels}), **options}
    return [{"type": "bar", "name": label, along: row, **shared} for label, row in zip(labels, rows)]


def _is_height(value: object) -> bool:
    return value is None or isinstance(value, (int, float))


def _plain(value: Any) -> Any:
    """As JSON can hold it. Plotly draws null as a gap."""
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if value is None or isinstance(value, (str, int)):
        return value
    if isinstance(value, Mapping):
        return {str(key): _plain(each) for key, each in value.items()}
    if isinstance(value, (list, tuple, range)):
        return [_plain(each) for each in value]
    if hasattr(value, "to_plotly_json"):
        return _plain(value.to_plotly_json())
    if getattr(getattr(value, "dtype", None), "kind", None) == "M":  # Nanoseconds would come out as numbers.
        value = value.astype(str)
    return _plain(value.tolist()) if hasattr(value, "tolist") else str(value)
