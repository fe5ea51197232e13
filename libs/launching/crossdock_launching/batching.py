"""Packs reports into requests. Pure."""

from collections.abc import Iterable, Iterator

from crossdock_proto.attempts import JobReport

_MOST_BYTES = 512 * 1024
"""The gateway reads a megabyte whole, and a report can hold a script or a log's tail."""
_MOST_REPORTS = 1000


def batches(reports: Iterable[JobReport]) -> Iterator[list[JobReport]]:
    batch: list[JobReport] = []
    size = 0
    for report in reports:
        more = len(report.model_dump_json().encode())
        if batch and (size + more > _MOST_BYTES or len(batch) == _MOST_REPORTS):
            yield batch
            batch, size = [], 0
        batch.append(report)
        size += more
    if batch:
        yield batch
