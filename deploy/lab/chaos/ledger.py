"""Reads what the jobs have noted."""

import json
import os
import time
from pathlib import Path

from deploy.lab.chaos.evidence import Run


def begun(folder: Path) -> set[str]:
    """The names of the tasks whose program has started."""
    return {name.partition(".")[0] for name in os.listdir(folder)}


def busy(folder: Path) -> set[str]:
    """The names of those that have just made a note."""
    lately = time.time() - 0.3
    return {each.name.partition(".")[0] for each in os.scandir(folder) if each.stat().st_mtime > lately}


def runs(folder: Path) -> list[Run]:
    return sorted(filter(None, map(_run, folder.iterdir())), key=lambda run: run.began)


def _run(book: Path) -> Run | None:
    """None if it was killed between making its file and its first note."""
    notes = [json.loads(line) for line in book.read_text().splitlines()]
    if not notes:
        return None
    facts = {name: value for note in notes for name, value in note.items()}
    steps = [note for note in notes if "line" in note]
    return Run(
        **facts,
        id=book.suffix[1:],
        name=book.stem,
        began=notes[0]["at"],
        last_seen=notes[-1]["at"],
        lines=[note["line"] for note in steps],
        values=[note["value"] for note in steps],
        digest=facts.get("offered"),
    )
