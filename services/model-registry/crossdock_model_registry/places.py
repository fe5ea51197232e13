"""Where bytes go: the names of stores, and of the files in them. Both are stored, so neither may change.

A place is `s3://bucket/prefix`, `file:///folder`, or `data_dir`, which follows that setting if it moves.
"""

import re
from collections.abc import Sequence

DATA_DIR = "data_dir"
FOLDER = "file://"
S3 = "s3://"

_BUCKET = re.compile(r"[a-z0-9][a-z0-9.-]{1,61}[a-z0-9]")
_PREFIX_BYTES = 512


def of_uri(uri: str) -> str:
    """The one spelling of an `s3://` address. No error repeats the address, which may hold a key."""
    if not uri.strip().lower().startswith(S3):
        raise ValueError("it does not start with s3://")
    bucket, *names = uri.strip()[len(S3) :].split("/")
    if not _BUCKET.fullmatch(bucket) or ".." in bucket:
        raise ValueError(
            "a bucket's name is 3 to 63 small letters, digits, dots and hyphens, with no host, port or key"
        )
    prefix = "/".join(filter(None, names))
    if {".", ".."} & set(names) or re.search(r"[\\\x00-\x1f\x7f]", prefix):
        raise ValueError("its path holds a . or .. as a name, a backslash or a control character")
    if len(prefix.encode()) > _PREFIX_BYTES:
        raise ValueError(f"its path is longer than {_PREFIX_BYTES} bytes")
    return f"{S3}{bucket}/{prefix}".rstrip("/")


def of_setting(store: str) -> str:
    if (path := store.strip().removeprefix(FOLDER)).startswith("/"):
        return FOLDER + path.rstrip("/")
    if "://" not in store:
        raise ValueError("must be s3://bucket/prefix or a folder's absolute path")
    return of_uri(store)


def patterns(setting: str) -> list[str]:
    if setting.strip().lower() == "none":
        return []
    given = [pattern.strip() for pattern in setting.split(",") if pattern.strip()]
    for pattern in given:
        of_uri(pattern.replace("{team}", "team"))
    return given


def allowed_roots(allowed: Sequence[str], team: str) -> list[str]:
    roots = []
    for pattern in allowed:
        try:
            roots.append(of_uri(pattern.replace("{team}", team)))
        except ValueError:  # Not every team's name can be part of a bucket's.
            continue
    return roots


def lies_under(place: str, root: str) -> bool:
    return f"{place}/".startswith(f"{root}/")


# Every key has the team fourth from its end, so no choice of prefix lets one team name another's bytes.


def file_key(team: str, digest: str, upload_id: str | None = None) -> str:
    """Bytes that are verified only after they are written get a key of their own, so they replace nothing."""
    return f"v1/{team}/sha256/{digest[:2]}/{digest}" + (f".{upload_id}" if upload_id else "")


def check_key(team: str, check_id: str) -> str:
    return f"v1/{team}/checks/write/{check_id}"
