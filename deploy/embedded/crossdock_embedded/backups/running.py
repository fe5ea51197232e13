"""The two commands, from their options to what they say."""

import asyncio
import os
import shlex
import shutil
import signal
import sys
import tempfile
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import IO

from crossdock._cli.output import note
from crossdock._limits import in_units
from crossdock.errors import Conflict, CrossdockError, Invalid
from crossdock_chassis.problems import Refusal
from crossdock_chassis.settings import BadSettings
from crossdock_embedded.backups import archive, copying, installations, tables
from crossdock_embedded.backups.archive import Manifest, Reader
from crossdock_embedded.backups.installations import Installation
from crossdock_embedded.backups.keyring import Keyring
from crossdock_embedded.home import Home

_PIPE = Path("-")
_LOST_SHOWN = 10


def back_up(file: Path, where: Home | Path, with_files: bool) -> None:
    """`where` is a home, or a folder of credentials."""
    with _in_words(), _output(file) as output, archive.writing(output) as writer:
        found: AbstractContextManager[Installation] = (
            installations.of_home(where, note)
            if isinstance(where, Home)
            else nullcontext(installations.of_services(where, with_files))
        )
        with found as source:
            manifest = asyncio.run(copying.back_up(source, writer, with_files))
    note(f"Wrote {'the backup' if file == _PIPE else file}: {_contents(manifest)}.")
    note("It is not encrypted, and holds the keys to every secret. Keep it as you would keep those.")
    _warn_of_lost(manifest)


def check(file: Path) -> None:
    with _in_words(), _input(file) as backup:
        note(f"The backup is whole, and this release can restore it: {_contents(backup.manifest)}.")
        _warn_of_lost(backup.manifest)


def restore_keys(file: Path, credentials: Path) -> None:
    with _in_words(), _input(file, verify=False) as backup:
        keyring = Keyring(credentials, flat=False)
        keyring.write(keyring.changes(backup))
    note(
        f"{credentials} has the backup's keys. Run `crossdock credentials` on it to add what else is missing."
    )


def restore(file: Path, where: Home | Path) -> None:
    with _in_words(), _input(file) as backup:
        manifest = backup.manifest
        found: AbstractContextManager[Installation] = (
            installations.new_home(where, note, manifest.addresses)
            if isinstance(where, Home)
            else nullcontext(installations.of_services(where, manifest.files is not None))
        )
        with found as target:
            live = asyncio.run(copying.restore(target, backup))
    note(f"Restored {_contents(manifest)}.")
    _warn_of_lost(manifest)
    if live:
        note(f"Attempts that were live: {live}. Those whose jobs still run go on; the others count as lost.")
    start = f"Run `crossdock up --home {shlex.quote(str(where.path))}`" if isinstance(where, Home) else None
    note(
        f"{start or 'Start the services'} once the original has stopped: the two would cancel each other's jobs."
    )


def _contents(manifest: Manifest) -> str:
    kept = (
        {each.digest: each.size for each in manifest.files.stored if not each.lost} if manifest.files else {}
    )
    size = f"{len(kept)} file{'s' * (len(kept) != 1)}" + (
        f" ({in_units(sum(kept.values()))})" if kept else ""
    )
    return (
        f"the database as of {manifest.taken_at:%Y-%m-%d %H:%M:%S} UTC, release {manifest.release}, "
        f"{f'with {size}' if manifest.files else 'without the file store'}"
    )


def _warn_of_lost(manifest: Manifest) -> None:
    if lost := [each for each in manifest.files.stored if each.lost] if manifest.files else []:
        note(f"warning: files that were damaged, or removed while the backup ran, are left out: {len(lost)}")
        for each in lost[:_LOST_SHOWN]:
            note(f"  {each.place}/{each.key}")


@contextmanager
def _in_words() -> Iterator[None]:
    before = signal.signal(
        signal.SIGTERM, signal.default_int_handler
    )  # So that what is half made is removed.
    try:
        yield
    except BadSettings as error:
        raise Invalid(str(error)) from None
    except Refusal as refusal:
        raise CrossdockError(refusal.problem.message, refusal.problem.remedy) from None
    except OSError as error:
        raise CrossdockError(
            ": ".join(map(str, filter(None, (error.filename, error.strerror or error))))
        ) from None
    finally:
        signal.signal(signal.SIGTERM, before)


@contextmanager
def _output(file: Path) -> Iterator[IO[bytes]]:
    """The file appears only once it is whole, and only its owner can read it."""
    if file == _PIPE:
        if sys.stdout.isatty():
            raise Invalid(
                "standard output is a terminal", "Redirect it, and give the command no terminal (-t)."
            )
        yield sys.stdout.buffer
        sys.stdout.buffer.flush()
        return
    if file.exists():
        raise Conflict(f"{file} exists", "Choose another name: no backup is replaced.")
    if not os.access(file.parent, os.W_OK):
        raise Invalid(f"cannot write in {file.parent}")
    with tempfile.NamedTemporaryFile(dir=file.parent, prefix=f".{file.name}.", delete=False) as staged:
        try:
            yield staged
            staged.flush()
            os.fsync(staged.fileno())
            os.rename(staged.name, file)
        finally:
            Path(staged.name).unlink(missing_ok=True)


@contextmanager
def _input(file: Path, verify: bool = True) -> Iterator[Reader]:
    with tempfile.TemporaryFile() if file == _PIPE else file.open("rb") as opened:
        if file == _PIPE:  # It is read twice: nothing is changed before all of it is known to be whole.
            shutil.copyfileobj(sys.stdin.buffer, opened)
        backup = Reader(opened, "the backup" if file == _PIPE else str(file))
        tables.require_known(backup)
        if verify:
            backup.verify()
        yield backup
