"""Asks as they are stored. Many tasks share one, so each is parsed once."""

import json
from functools import lru_cache

from crossdock_scheduler.policy.snapshot import Ask


def written(ask: Ask) -> str:
    return json.dumps(ask._asdict())


@lru_cache(maxsize=100_000)
def read(text: str) -> Ask:
    return Ask(**{field: value for field, value in json.loads(text).items() if field in Ask._fields})
