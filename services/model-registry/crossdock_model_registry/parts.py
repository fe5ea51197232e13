"""How a file is cut into parts, and which of its bytes a request wants."""

import re
from collections.abc import Mapping

from crossdock_chassis.problems import Invalid
from crossdock_proto.files import FILE_LIMIT, Part

_MIB = 2**20
_SMALLEST = 8 * _MIB
_MOST = 10_000
"""S3 takes no more parts than this, and none but the last under 5 MiB."""


def part_size_for(size: int) -> int:
    return max(_SMALLEST, -(-size // (_MOST * _MIB)) * _MIB)


LARGEST = part_size_for(FILE_LIMIT)


def count(size: int, part_size: int) -> int:
    return -(-size // part_size)


def part(number: int, size: int, part_size: int) -> Part:
    if not 1 <= number <= count(size, part_size):
        raise Invalid(f"this upload has parts 1 to {count(size, part_size)}, and no part {number}")
    offset = (number - 1) * part_size
    return Part(number=number, offset=offset, size=min(part_size, size - offset))


def missing(size: int, part_size: int, arrived: Mapping[int, int]) -> list[Part]:
    """`arrived` gives sizes by number. A part of the wrong size must be sent again."""
    parts = (part(number, size, part_size) for number in range(1, count(size, part_size) + 1))
    return [each for each in parts if arrived.get(each.number) != each.size]


def byte_range(header: str, size: int) -> range:
    found = re.fullmatch(r"bytes=([0-9]{0,18})-([0-9]{0,18})", header.strip())
    first, last = found.groups() if found else ("", "")
    if first:
        wanted = range(int(first), min(int(last) + 1, size) if last else size)
    else:
        wanted = range(max(0, size - int(last or 0)), size)
    if not wanted:
        raise Invalid(f"the Range header must name one range within the file's {size} bytes")
    return wanted
