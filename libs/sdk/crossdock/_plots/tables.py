"""Version 1 of a table's JSON, which keeps what JSON itself cannot. docs/plots.md has the form."""

from __future__ import annotations

import codecs
import csv
import io
import json
import math
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import Any, NamedTuple

from crossdock._plots import files
from crossdock.errors import Invalid

_VERSION = 1
_MAX_CELLS = 5_000_000
_EXACT = 2**53
"""A browser's JSON reader rounds whole numbers past this."""
_READERS: dict[str, Callable[[Any], object]] = {
    "float": float,
    "int": int,
    "decimal": Decimal,
    "datetime": datetime.fromisoformat,
    "date": date.fromisoformat,
    "time": time.fromisoformat,
    "seconds": lambda seconds: timedelta(seconds=seconds),
}


class Table(NamedTuple):
    columns: list[str]
    rows: list[list[Any]]


def encode(table: Any) -> bytes:
    if hasattr(table, "to_frame") and hasattr(table, "index"):
        table = table.to_frame()
    if hasattr(table, "itertuples"):
        return _of_frame(table)
    if getattr(table, "ndim", None) == 2:
        return _written(range(table.shape[1]), table, len(table))
    if not isinstance(table, (list, tuple)):
        raise Invalid(
            f"a table must be a DataFrame, a matrix, or a list of rows or dicts, not a {type(table).__name__}",
            "Pass a CSV file as `csv=`.",
        )
    if all(isinstance(row, Mapping) for row in table):
        columns = list(dict.fromkeys(name for row in table for name in row))
        return _written(columns, ([row.get(name) for name in columns] for row in table), len(table))
    return _of_rows(table)


def encode_csv(path: str | os.PathLike[str]) -> bytes:
    content = files.read(path)
    wide = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        text = content.decode("utf-16" if wide else "utf-8-sig")
        rows = [row for row in csv.reader(io.StringIO(text, newline="")) if row]
    except UnicodeDecodeError as error:
        raise Invalid(f"{path} is not UTF-8 at byte {error.start}", "Save it as UTF-8.") from None
    except csv.Error as error:
        raise Invalid(f"{path} cannot be read as CSV: {error}", "Pass it as a DataFrame.") from None
    return _of_rows(rows or [[]])


def decode(content: bytes) -> Table:
    try:
        table = json.loads(content)
        if table["version"] == _VERSION:
            rows = [[_value(cell) for cell in row] for row in table["rows"]]
            return Table([str(name) for name in table["columns"]], rows)
    except (ValueError, KeyError, TypeError, ArithmeticError, RecursionError):
        raise Invalid("the table is damaged") from None
    raise Invalid("the table was written by a later release", "Upgrade the package `crossdock`.")


def _of_frame(frame: Any) -> bytes:
    """The index makes the first columns, unless it only counts the rows."""
    index = frame.index
    counts = index.names == [None] and index.dtype.kind == "i" and list(index) == list(range(len(index)))
    labels = [] if counts else [index.get_level_values(level) for level in range(index.nlevels)]
    names = [*("" if level.name is None else level.name for level in labels), *frame.columns]
    rows = zip(*labels, *(column for _, column in frame.items()))
    return _written(names, rows, len(frame))


def _of_rows(table: Sequence[Any]) -> bytes:
    for number, row in enumerate(table, 1):
        if not (isinstance(row, (list, tuple)) or getattr(row, "ndim", None) == 1):
            raise Invalid(f"row {number} of the table must be a list of cells, not a {type(row).__name__}")
    width = max(map(len, table))
    rows = ([*row, *[None] * (width - len(row))] for row in table[1:])
    return _written([*table[0], *[""] * (width - len(table[0]))], rows, len(table) - 1)


def _written(columns: Sequence[object], rows: Iterable[Iterable[object]], count: int) -> bytes:
    if count * len(columns) > _MAX_CELLS:
        raise Invalid(
            f"the table has {count * len(columns):,} cells, over the limit of {_MAX_CELLS:,}",
            "Store it with `task.upload_artifact`.",
        )
    names = [" / ".join(map(str, name)) if isinstance(name, tuple) else str(name) for name in columns]
    table = {"version": _VERSION, "columns": names, "rows": [[_cell(each) for each in row] for row in rows]}
    return json.dumps(table, ensure_ascii=False, separators=(",", ":")).encode(errors="replace")


def _cell(value: Any) -> object:
    if value is None or isinstance(value, (str, bool)):
        return value
    if isinstance(value, float):
        return value if math.isfinite(value) else {"float": json.dumps(value)}
    if isinstance(value, int):
        return value if abs(value) <= _EXACT else {"int": str(value)}
    if type(value).__name__ in ("NAType", "NaTType"):  # pandas' missing values.
        return None
    if isinstance(value, datetime):
        return {"datetime": datetime.isoformat(value)}  # Without the nanoseconds that pandas would add.
    if isinstance(value, (date, time)):
        return {"date" if isinstance(value, date) else "time": value.isoformat()}
    if isinstance(value, timedelta):
        return {"seconds": value.total_seconds()}
    if isinstance(value, Decimal):
        return {"decimal": str(value)}
    if getattr(value, "ndim", None) == 0 and type(item := _item(value)) is not type(value):
        return _cell(item)
    return str(value)


def _item(scalar: Any) -> object:
    """Python's own value for one of NumPy's or torch's."""
    unit = {"M": "datetime64[us]", "m": "timedelta64[us]"}.get(getattr(scalar.dtype, "kind", ""))
    return (scalar.astype(unit) if unit else scalar).item()


def _value(cell: object) -> object:
    if not isinstance(cell, dict):
        return cell
    [(tag, written)] = cell.items()
    return _READERS[tag](written) if tag in _READERS else written
