"""Starting git so that it never prompts, and acts on the folder that it is given."""

from __future__ import annotations

import os
import re
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

# A hook sets the first of these, which would turn git to another repository. Traces can show credentials.
_DROPPED = re.compile(
    r"GIT_(DIR|WORK_TREE|INDEX_FILE|COMMON_DIR|OBJECT_DIRECTORY|PREFIX|ALLOW_PROTOCOL|TRACE.*|CURL_VERBOSE)"
)


def variables() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if not _DROPPED.fullmatch(name)} | {
        "GIT_TERMINAL_PROMPT": "0",
        "GIT_ASKPASS": "",
        "SSH_ASKPASS_REQUIRE": "never",
        "GCM_INTERACTIVE": "never",
        "GIT_OPTIONAL_LOCKS": "0",
        "LC_ALL": "C",
    }


def run(folder: Path, *arguments: str) -> subprocess.CompletedProcess[bytes]:
    command = ["git", *arguments]
    return subprocess.run(command, cwd=folder, env=variables(), stdin=subprocess.DEVNULL, capture_output=True)


def ask(folder: Path, *arguments: str) -> str | None:
    """Git's answer as text, or None if it has none."""
    result = run(folder, *arguments)
    return (result.stdout.decode(errors="replace").strip() or None) if result.returncode == 0 else None


@contextmanager
def streaming(folder: Path, *arguments: str) -> Iterator[tuple[IO[bytes], subprocess.Popen[bytes]]]:
    """For output that may be too long to read to its end."""
    with subprocess.Popen(
        ["git", *arguments],
        cwd=folder,
        env=variables(),
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
    ) as process:
        assert process.stdout
        try:
            yield process.stdout, process
        finally:
            process.kill()


def without_credentials(url: str) -> str:
    """An SSH user name is part of the address; over HTTP the user name is often the token."""
    match = re.fullmatch(r"([A-Za-z][\w+.:-]*://)(?:([^/]*|[^/@:]*:(?!\d+/).*)@)?([^?#]*).*", url, re.DOTALL)
    if not match:
        return url
    scheme, user, rest = match.groups()
    return f"{scheme}{user.partition(':')[0]}@{rest}" if user and "ssh" in scheme.lower() else scheme + rest
