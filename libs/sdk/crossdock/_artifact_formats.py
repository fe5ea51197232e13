"""Between an object and an artifact's file. Nothing is pickled, and a library loads only for an object of its own."""

from __future__ import annotations

import gzip
import json
import re
import struct
import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import Any

from crossdock.errors import Invalid

Written = tuple[str, str, str]
"""The artifact's type, its file's name and a preview."""

_LIBRARIES = {"pandas": "pandas", "numpy": "numpy", "image": "PIL.Image"}
_COMMENTED = b"\x1f\x8b\x08\x10" + bytes(6)
"""Begins a gzip member that has a comment (RFC 1952)."""
_EMPTY = b"\x03\x00" + struct.pack("<II", 0, 0)
"""Ends one that holds nothing."""


def stem(name: str) -> str:
    """For a file that is called after its artifact."""
    return re.sub(r"[^\w.-]+", "_", name)[:50].strip(".") or "artifact"


def write(
    name: str,
    thing: Any,
    path: Path,
    extension: str | None,
    serialize: Callable[[Any], bytes | bytearray] | None,
) -> Written:
    extension = extension and f".{stem(extension).lower()}"
    content = serialize(thing) if serialize else None  # Its own errors are the script's to see.
    try:
        if serialize:
            if not isinstance(content, (bytes, bytearray)):
                raise TypeError(f"serialization_function gave {type(content).__name__}, not bytes")
            path.write_bytes(content)
            return "custom", stem(name) + (extension or ""), ""
        kind, writer = _writer_for(thing)
        extension, preview = writer(thing, path, extension)
    except (TypeError, ValueError, RecursionError, ImportError, OSError) as error:
        raise Invalid(
            f'the artifact "{name}" cannot be stored: {error}', "Save it to a file, and give that."
        ) from None
    return kind, stem(name) + extension, preview


def read(name: str, kind: str, path: Path) -> Any:
    """The path itself for a type that stands for no object."""
    try:
        library = import_module(_LIBRARIES[kind]) if kind in _LIBRARIES else None
        return _READERS[kind](library, path) if kind in _READERS else path
    except (ImportError, ValueError, OSError) as error:
        raise Invalid(
            f'the artifact "{name}" cannot be read as {kind}: {error}', "`get_local_copy()` gives its file."
        ) from None


def _writer_for(thing: object) -> tuple[str, Callable[[Any, Path, str | None], tuple[str, str]]]:
    """An object can be of a library's class only if that has been imported."""
    for kind, cls, writer in (
        ("pandas", "DataFrame", _write_frame),
        ("numpy", "ndarray", _write_array),
        ("image", "Image", _write_image),
    ):
        if isinstance(thing, getattr(sys.modules.get(_LIBRARIES[kind]), cls, ())):
            return kind, writer
    return ("string", _write_text) if isinstance(thing, str) else ("JSON", _write_json)


def _one_of(extension: str | None, *known: str) -> str:
    if extension and extension not in known:
        raise ValueError(f"it can be written as {' or '.join(known)}, not as {extension}")
    return extension or known[0]


def _write_text(text: str, path: Path, extension: str | None) -> tuple[str, str]:
    path.write_bytes(text.encode())
    return extension or ".txt", text


def _write_json(data: object, path: Path, extension: str | None) -> tuple[str, str]:
    return _write_text(json.dumps(data, indent=2, default=_plain), path, _one_of(extension, ".json"))


def _plain(thing: Any) -> Any:
    if hasattr(thing, "tolist"):  # NumPy's and torch's numbers and arrays.
        return thing.tolist()
    if isinstance(thing, Mapping):
        return dict(thing)
    raise TypeError(f"JSON cannot hold a {type(thing).__name__}, and nothing is pickled")


def _write_array(array: Any, path: Path, extension: str | None) -> tuple[str, str]:
    numpy, extension = sys.modules["numpy"], _one_of(extension, ".npz", ".csv.gz")
    if array.dtype.hasobject or hasattr(array, "mask"):
        raise TypeError("an array of objects, or with a mask, would have to be pickled")
    with open(path, "wb") as file:
        if extension == ".npz":
            numpy.savez_compressed(file, array)
        else:
            with gzip.GzipFile("", "wb", 6, file, mtime=0) as packed:
                numpy.savetxt(packed, array, delimiter=",")
    return extension, repr(array)


def _read_array(numpy: Any, path: Path) -> Any:
    if path.name.endswith(".csv.gz"):
        return numpy.loadtxt(path, delimiter=",")
    with numpy.load(path, allow_pickle=False) as arrays:
        return arrays[arrays.files[0]]


def _write_image(image: Any, path: Path, extension: str | None) -> tuple[str, str]:
    extension = extension or ".png"
    if (form := sys.modules["PIL.Image"].registered_extensions().get(extension)) is None:
        raise ValueError(f"PIL knows no format with the extension {extension}")
    image.save(path, form)
    return extension, f"{image.width} x {image.height}, {image.mode}"


def _read_image(pil: Any, path: Path) -> Any:
    image = pil.open(path)
    image.load()
    return image


def _write_frame(frame: Any, path: Path, extension: str | None) -> tuple[str, str]:
    """CSV has no types. They go in a gzip comment, which every other reader passes over."""
    extension = _one_of(extension, ".csv.gz", ".parquet", ".feather")
    if extension != ".csv.gz":
        getattr(frame, f"to_{extension[1:]}")(path)
        return extension, repr(frame)
    if frame.columns.nlevels > 1:
        raise ValueError("CSV cannot hold columns of several levels, though .parquet can")
    levels = [frame.index.get_level_values(level) for level in range(frame.index.nlevels)]
    layout = {
        "version": 1,
        "index": list(frame.index.names),
        "columns": frame.columns.tolist(),
        "types": [_type_name(dtype) for dtype in (*(level.dtype for level in levels), *frame.dtypes)],
    }
    with open(path, "wb") as file:
        file.write(_COMMENTED + json.dumps(layout, default=str).encode() + b"\0" + _EMPTY)
        with gzip.GzipFile("", "wb", 6, file, mtime=0) as packed:
            frame.to_csv(packed)
    return extension, repr(frame)


def _type_name(dtype: Any) -> str:
    return f"category of {dtype.categories.dtype}" if dtype.name == "category" else str(dtype)


def _read_frame(pandas: Any, path: Path) -> Any:
    if path.suffix in (".parquet", ".feather"):
        return getattr(pandas, f"read_{path.suffix[1:]}")(path)
    with open(path, "rb") as file:
        if file.read(len(_COMMENTED)) != _COMMENTED:
            return pandas.read_csv(path, index_col=0)
        layout = json.loads(b"".join(iter(lambda: file.read(1).strip(b"\0"), b"")))
    places, levels = list(range(len(layout["types"]))), len(layout["index"])
    text = pandas.read_csv(
        path,
        header=0,
        names=places,
        dtype=object,
        keep_default_na=False,
        na_values=[""],
        skip_blank_lines=False,
    )
    frame = pandas.DataFrame({place: _typed(pandas, text[place], layout["types"][place]) for place in places})
    frame = frame.set_index(places[:levels])
    frame.index.names, frame.columns = layout["index"], layout["columns"]
    return frame


def _typed(pandas: Any, column: Any, dtype: str) -> Any:
    """It stays text if pandas cannot make that type of text."""
    with suppress(TypeError, ValueError, ImportError):
        if (inner := dtype.removeprefix("category of ")) != dtype:
            return _typed(pandas, column.dropna(), inner).astype("category").reindex(column.index)
        if dtype in ("bool", "boolean"):
            return column.map({"True": True, "False": False}).astype(dtype)
        if dtype.startswith("timedelta"):
            return pandas.to_timedelta(column).astype(dtype)
        return column.astype(dtype)
    return column


_READERS: dict[str, Callable[[Any, Path], Any]] = {
    "JSON": lambda _, path: json.loads(path.read_bytes()),
    "string": lambda _, path: path.read_bytes().decode(),
    "pandas": _read_frame,
    "numpy": _read_array,
    "image": _read_image,
}
