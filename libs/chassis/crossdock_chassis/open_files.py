"""The process's limit on open files."""

import resource
from contextlib import suppress

_WANTED = 2**18


def raise_limit() -> None:
    """Each long poll and stream holds a file or two, and the usual soft limit is 1,024."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = _WANTED if hard == resource.RLIM_INFINITY else min(_WANTED, hard)
    # macOS has no hard limit to read, and refuses more than its own.
    while 0 <= soft < wanted:
        with suppress(ValueError, OSError):
            return resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
        wanted //= 2
    return None
