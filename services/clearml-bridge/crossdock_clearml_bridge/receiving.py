"""Reads an upload's form into a file on disk. The store wants a digest first, and the client sends none."""

import asyncio
import hashlib
import re
from collections.abc import AsyncIterable
from typing import BinaryIO, NamedTuple

from python_multipart import MultipartParser
from python_multipart.exceptions import FormParserError
from python_multipart.multipart import parse_options_header

from crossdock_chassis.problems import Invalid
from crossdock_clearml_bridge import addresses
from crossdock_proto.base import File

_WRITTEN_AT_ONCE = 2**20
_NAME = re.compile(rb'form-data;\s*name="([^"]*)"')
"""The library's own reading takes a backslash for an escape, and the client does not write one so."""


class Received(NamedTuple):
    path: str
    file: File


class _Form:
    """Takes the parser's findings, for a form of one part. The parser bounds the headers."""

    def __init__(self, boundary: bytes) -> None:
        self.path = ""
        self.content = bytearray()
        self.ended = False
        self._headers = bytearray()
        self.parser = MultipartParser(
            boundary,
            {
                "on_part_begin": self._begin,
                "on_header_value": lambda data, start, end: self._headers.extend(data[start:end]),
                "on_headers_finished": self._name,
                "on_part_data": lambda data, start, end: self.content.extend(data[start:end]),
                "on_end": lambda: setattr(self, "ended", True),
            },
        )

    def _begin(self) -> None:
        if self.path:
            raise Invalid("an upload takes one file", "Send each in a request of its own.")

    def _name(self) -> None:
        found = _NAME.search(self._headers)
        self.path = addresses.writable(found[1].decode(errors="replace") if found else "")


async def receive(content_type: str, body: AsyncIterable[bytes], spool: BinaryIO) -> Received:
    kind, options = parse_options_header(content_type)
    if kind != b"multipart/form-data" or not options.get(b"boundary"):
        raise Invalid("an upload must be multipart/form-data, with the file's path as its part's name")
    digest = hashlib.sha256()

    def keep(content: bytearray) -> None:
        digest.update(content)
        spool.write(content)
        spool.flush()
        content.clear()

    try:
        form = _Form(options[b"boundary"])
        async for chunk in body:
            form.parser.write(chunk)
            if len(form.content) >= _WRITTEN_AT_ONCE:
                await asyncio.to_thread(keep, form.content)
    except FormParserError as error:
        raise Invalid(f"the upload's form cannot be read: {error}") from None
    if not (form.ended and form.path):
        raise Invalid("the upload was cut short")
    await asyncio.to_thread(keep, form.content)
    return Received(form.path, File(digest=digest.hexdigest(), size=spool.tell()))
