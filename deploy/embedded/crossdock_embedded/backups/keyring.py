"""The keys that stored data depends on. Passwords, certificates and other keys are each installation's own."""

import os
import time
from dataclasses import dataclass
from pathlib import Path

from crossdock.errors import Invalid
from crossdock_chassis import keys
from crossdock_embedded.backups.archive import Reader, Writer, key_member

_OWNERS = {"secrets.key": "gateway", "webhooks.key": "webhook-dispatcher", "scheduler.key": "scheduler"}
"""The scheduler's has signed the tokens of the jobs that are running."""


@dataclass(frozen=True)
class Keyring:
    root: Path
    flat: bool
    """A home has one folder for all services; `crossdock credentials` makes one for each."""

    def save(self, archive: Writer) -> None:
        for name in _OWNERS:
            try:
                content = self._path(name).read_bytes()
            except OSError as error:
                raise Invalid(
                    f"cannot read {self._path(name)}: {error.strerror}",
                    f"A backup needs the folders {', '.join(_OWNERS.values())} of `crossdock credentials`.",
                ) from None
            with archive.member(key_member(name)) as write:
                write(content)

    def changes(self, archive: Reader) -> dict[Path, bytes]:
        """The files that differ from the backup's. It refuses if they cannot be written."""
        wanted = {self._path(name): b"".join(archive.chunks(key_member(name))) for name in _OWNERS}
        signer = self._path("scheduler.key")
        public = keys.public_half(wanted[signer].decode(errors="replace"), "scheduler")
        wanted |= dict.fromkeys([signer.with_suffix(".pub"), *self.root.glob("*/scheduler.pub")], public)
        differing = {
            path: content
            for path, content in wanted.items()
            if not path.exists() or path.read_bytes().strip() != content.strip()
        }
        for path in differing:
            if not os.access(next(each for each in path.parents if each.exists()), os.W_OK):
                raise Invalid(
                    f"{path} is not the backup's, and cannot be written",
                    "Run `crossdock restore FILE --keys-only --credentials DIR` where that folder comes from, "
                    "and hand the services the folder again.",
                )
        return differing

    def write(self, changes: dict[Path, bytes]) -> None:
        """A key that is replaced is kept beside the new one: something else may depend on it."""
        self.root.mkdir(mode=0o700, parents=True, exist_ok=True)
        for path, content in changes.items():
            path.parent.mkdir(mode=0o700, exist_ok=True)
            if path.name in _OWNERS and path.exists():
                keys.write_private(path.with_name(f"{path.name}.before-{time.time():.0f}"), path.read_bytes())
            keys.write_private(path, content, keep_access=True)

    def _path(self, name: str) -> Path:
        return self.root / name if self.flat else self.root / _OWNERS[name] / name
