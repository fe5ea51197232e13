"""Many small files in one body: for each, the line `DIGEST SIZE` and then its bytes."""

import re
from collections.abc import Mapping

from crossdock_chassis.problems import Invalid, TooLarge
from crossdock_proto.files import BUNDLE_FILES

_HEAD = re.compile(rb"([0-9a-f]{64}) ([0-9]{1,10})\n")


def pack(contents: Mapping[str, bytes]) -> bytes:
    return b"".join(f"{digest} {len(content)}\n".encode() + content for digest, content in contents.items())


def unpack(bundle: bytes) -> dict[str, bytes]:
    contents: dict[str, bytes] = {}
    start = 0
    while start < len(bundle):
        head = _HEAD.match(bundle, start)
        if head is None or (end := head.end() + int(head[2])) > len(bundle):
            raise Invalid(
                f"the bundle has no whole file at byte {start}",
                "Send each file as the line `DIGEST SIZE`, and then that many bytes.",
            )
        if (digest := head[1].decode()) in contents:
            raise Invalid(f"the bundle has the digest {digest} twice", "Send each file once.")
        if len(contents) == BUNDLE_FILES:
            raise TooLarge(f"a bundle holds {BUNDLE_FILES:,} files at most", "Send several.")
        contents[digest], start = bundle[head.end() : end], end
    return contents
