"""Thin wrappers around the real Slurm commands, to hold a moment or show a fault."""

import shutil
import tempfile
from contextlib import contextmanager
from pathlib import Path


class Wrappers:
    def __init__(self, folder):
        self.folder = folder
        self.env = {"PATH": f"{folder}:/usr/bin:/bin"}

    def wrap(self, command, script):
        """In `script`, $real is the real command and $here a folder to leave notes in."""
        staged = self.folder / f"{command}.new"
        staged.write_text(f"#!/bin/sh\nreal={shutil.which(command)} here={self.folder}\n{script}\n")
        staged.chmod(0o755)
        staged.replace(self.folder / command)

    def unwrap(self, command):
        self.wrap(command, 'exec "$real" "$@"')

    def notes(self, name):
        path = self.folder / name
        return path.read_text().splitlines() if path.exists() else []


@contextmanager
def wrappers_in(lab):
    folder = Path(tempfile.mkdtemp(prefix="wrappers-", dir=lab.home))
    shutil.chown(folder, lab.home.stat().st_uid)
    try:
        yield Wrappers(folder)
    finally:
        shutil.rmtree(folder)
