"""What every store does."""

from collections.abc import AsyncGenerator, AsyncIterable
from typing import Protocol

from crossdock_proto.files import Part

CHUNK = 2**20


class Store(Protocol):
    """Bytes under keys. Nothing shows under a key until it is whole, and then it is durable.

    A method raises `NotFound` for a key or an upload that is not there, `Unavailable` if a later try may
    work, and `Invalid`, with the remedy, if the store will go on refusing.
    """

    async def put(self, key: str, content: bytes) -> None: ...

    async def size(self, key: str) -> int | None:
        """None if there is no such key."""

    def read(self, key: str, wanted: range) -> AsyncGenerator[bytes]:
        """Raises `NotFound` before the first chunk unless the key holds the whole range."""

    async def sha256(self, key: str, size: int) -> str:
        """Of the key's first `size` bytes, worked out from the bytes themselves. `NotFound` if it has fewer."""

    async def delete(self, key: str) -> None:
        """Harmless if there is no such key."""

    async def begin(self, key: str) -> str:
        """Open an upload in parts, and return its handle."""

    async def write_part(self, key: str, handle: str, part: Part, chunks: AsyncIterable[bytes]) -> None: ...

    async def parts(self, key: str, handle: str) -> dict[int, int] | None:
        """The sizes of the parts that have arrived, by number; None if the upload is not open."""

    async def join(self, key: str, handle: str, count: int) -> None:
        """Make parts 1 to `count` the key's bytes. From then on no part can change them."""

    async def discard(self, key: str, handle: str) -> None:
        """Drop an upload's parts. Harmless if it is not open."""

    def read_url(self, key: str) -> str | None:
        """An address that needs no token, if the store has such."""

    def part_url(self, key: str, handle: str, number: int) -> str | None: ...
