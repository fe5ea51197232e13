"""Turns an array or a PIL image into a PNG. An array needs no PIL."""

from __future__ import annotations

import io
import os
import struct
import zlib
from importlib import import_module
from typing import Any

from crossdock._plots import files
from crossdock.errors import Invalid

_PNG = b"\x89PNG\r\n\x1a\n"
_SIGNATURES = {_PNG: "png", b"\xff\xd8\xff": "jpg", b"GIF87a": "gif", b"GIF89a": "gif"}
_KNOWN_BY_NAME = ("avif", "bmp", "svg", "tif", "tiff", "webp")
_COLOUR_TYPES = {1: 0, 3: 2, 4: 6}
"""PNG's number for grey, RGB and RGBA, by the count of channels."""
_PNG_MODES = ("1", "L", "LA", "I;16", "P", "RGB", "RGBA")
_FASTEST = 1


def format_of(content: bytes, path: str | os.PathLike[str]) -> str:
    for signature, extension in _SIGNATURES.items():
        if content.startswith(signature):
            return extension
    if (extension := files.extension(None, path)) in _KNOWN_BY_NAME:
        return extension
    raise Invalid(f"{path} is not an image of a known format", "`report_media` takes any file.")


def as_png(image: Any) -> bytes:
    if hasattr(image, "getbands"):
        return _of_pil(image)
    if hasattr(image, "detach"):  # A torch tensor may be on a GPU, or of a type that NumPy lacks.
        image = image.detach().cpu()
        image = image.float() if image.is_floating_point() else image
    if not hasattr(image, "__array__"):
        raise Invalid(
            f"an image must be a PIL image, a NumPy array or a tensor, not a {type(image).__name__}",
            "Pass a file as `local_path=`.",
        )
    return _of_array(image)


def _of_pil(image: Any) -> bytes:
    if image.mode in ("F", "I") or not all(image.size):
        return _of_array(image)
    buffer = io.BytesIO()
    (image if image.mode in _PNG_MODES else image.convert("RGB")).save(buffer, "PNG", compress_level=_FASTEST)
    return buffer.getvalue()


def _of_array(image: Any) -> bytes:
    numpy = import_module("numpy")
    pixels = _levels(numpy, _channels_last(numpy.asarray(image)))
    height, width, channels = pixels.shape
    # Each row begins with its filter: 1 says that a pixel is given as its difference from the one before.
    rows = numpy.ones((height, 1 + width * channels), "uint8")
    rows[:, 1:] = numpy.diff(pixels, axis=1, prepend=numpy.uint8(0)).reshape(height, -1)
    header = struct.pack(">IIBBBBB", width, height, 8, _COLOUR_TYPES[channels], 0, 0, 0)
    chunks = b"IHDR" + header, b"IDAT" + zlib.compress(rows.tobytes(), _FASTEST), b"IEND"
    return _PNG + b"".join(
        struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk)) for chunk in chunks
    )


def _channels_last(array: Any) -> Any:
    if array.dtype.kind not in "biuf":
        raise Invalid(f"an image's array must hold real numbers, not {array.dtype}")
    if array.size and array.ndim == 2:
        return array[:, :, None]
    if array.size and array.ndim == 3 and array.shape[2] in _COLOUR_TYPES:
        return array
    if array.size and array.ndim == 3 and array.shape[0] in _COLOUR_TYPES:
        return array.transpose(1, 2, 0)
    raise Invalid(
        f"an array of shape {array.shape} is not an image",
        "Give (height, width), or that with 1, 3 or 4 channels first or last.",
    )


def _levels(numpy: Any, array: Any) -> Any:
    """From 0 to 255."""
    if array.dtype == "uint8":
        return array
    fractions, array = array.dtype.kind in "bf", array.astype("float64")
    finite = array[numpy.isfinite(array)]
    low, high = (finite.min(), finite.max()) if finite.size else (0, 0)
    if fractions and low >= 0 and high <= 1:
        low, high = 0, 1
    elif low >= 0 and high <= 255 and (finite == finite.round()).all():
        low, high = 0, 255
    array = numpy.nan_to_num(array, nan=low, posinf=high, neginf=low)
    return ((array - low) / ((high - low) or 1) * 255).round().astype("uint8")
