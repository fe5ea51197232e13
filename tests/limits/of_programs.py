"""Trials of code that reads its input where it runs. Each gets a process: `python -m tests.limits.of_programs ROW`."""

import json
import os
import resource
import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path

from crossdock import _artifacts
from crossdock._answers import prompts
from crossdock._automatic import csv_files
from crossdock._automatic.places import Place, Unreadable
from crossdock._code import snapshot
from crossdock._environment import requirements
from crossdock._plots import tables
from crossdock._tracking import records
from crossdock._tracking.logger import Logger
from crossdock._tracking.spool import Spool
from crossdock.errors import Invalid
from crossdock_chassis import task_edits
from crossdock_chassis.problems import Refusal
from crossdock_embedded.backups.archive import MANIFEST, Reader
from crossdock_gateway.sso import claims
from crossdock_proto.tasks import TaskEdit, TaskSpec
from crossdock_slurm_submitter.relay import requests
from tests.limits.page import MEMORY, ROWS, SECONDS, Refused, Trial

LOWERED_FILES = 1000


def written(name, content, size=None):
    path = Path(name)
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(content)
    os.truncate(path, size or len(content))
    return path


def snapshot_bytes(size):
    with snapshot.capture(written("code/data", b"", size).parent):
        pass


def snapshot_files(size):
    os.environ["CROSSDOCK_SNAPSHOT_FILE_LIMIT"] = str(LOWERED_FILES)
    for number in range(size):
        written(f"code/{number}", b"")
    with snapshot.capture(Path("code")):
        pass


def diff(size):
    def git(*words):
        who = ["-c", "user.name=test", "-c", "user.email=test@example.com"]
        return subprocess.check_output(
            ["git", *who, *words], cwd=notes.parent, env={"PATH": os.environ["PATH"]}
        )

    notes = written(f"code{size}/notes", b"")
    git("init", "--quiet")
    git("add", "notes")
    git("commit", "--message=Begin")
    notes.write_text("\n")
    notes.write_text("a" * (size - len(git("diff"))) + "\n")
    with snapshot.capture(notes.parent) as taken, tarfile.open(taken.archive) as archive:
        assert archive.extractfile("notes").read() == notes.read_bytes()
    recorded, whole = taken.code["diff"], git("diff").decode()
    if recorded != whole:
        assert recorded.startswith(whole[: size - 1])
        raise Refused(recorded[size - 1 :].strip())


def includes(size):
    for number in range(size):
        written(f"{number}.txt", b"-r %d.txt" % (number + 1))
    written(f"{size}.txt", b"torch")
    assert requirements.read_requirements("0.txt") == "torch\n"


def plot(size):
    Logger(Spool(Path("spool"))).report_media("title", "series", local_path=written("a.wav", b"", size))


def cells(size):
    width = 1000 if size % 1000 == 0 else 3
    tables.encode([[0] * width] * (1 + size // width))


def full_disk(size):
    """A file lies where the spool's folder should be."""
    spool, overhead = Spool(written("spool", b"")), len(records.encode(records.Lines("stdout", "", "\n", 0)))
    whole, rest = divmod(size - overhead, 2**16)
    lengths = [2**16 - overhead] * whole + [rest]
    spool.add(*(records.Lines("stdout", "a" * length, "\n", 0) for length in lengths))
    if sum(map(len, spool.take_unwritten(2 * size))) < size:
        spool.add(records.Resumed(0))
        raise Refused(spool.take_unwritten(size)[0].decode(errors="replace"))


def csv_row(size):
    with written("metrics.csv", b"step,a\n" + b"1,2\n".rjust(size)).open("rb") as file:
        csv_files.read(file, Place(), True)


def folder(size):
    """Links to one folder of 1,000 files, which are followed."""
    whole, rest = divmod(size, 1000)
    for number in range(1000):
        written(f"shard/{number}", b"")
    top = Path(f"folder{size}")
    top.mkdir()
    for number in range(whole):
        (top / f"link{number}").symlink_to("../shard")
    for number in range(rest):
        written(top / str(number), b"")
    _, files = _artifacts._files_of("a", top)
    assert len(files) == size


def manifest(size):
    """The archive's directory states the size. To read that much takes more than the cap on memory."""
    empty = {"kind": "crossdock-backup", "format": 1, "release": "1", "taken_at": "2030-01-01T00:00:00Z"}
    empty |= {"schemas": {}, "files": None, "addresses": None, "members": {}}
    with zipfile.ZipFile("backup.zip", "w", zipfile.ZIP_DEFLATED) as backup:
        backup.writestr(MANIFEST, json.dumps(empty))
        backup.getinfo(MANIFEST).file_size = size
    with open("backup.zip", "rb") as file:
        Reader(file, "backup.zip").verify()


def edited_task(size):
    task = TaskSpec(name="a", env={f"N{number}": "a" * 2**20 for number in range(size // 2**20 - 1)})
    comment = "a" * (size - len(task.model_dump_json()))
    task_edits.edited(task, TaskEdit(patch={"comment": comment}))


def relayed_request(size):
    head = {"method": "PUT", "target": "/api/v1/files", "headers": {"Authorization": "a"}, "timeout": 1}
    opening = json.dumps(head).encode() + b"\n"
    requests.read(opening, len(opening) + size)


def relayed_answer(size):
    from tests.limits import relayed  # Slow to import, and each trial is a process.

    relayed.answer(size)


def trial(attempt, says=None, **more):
    def refusing(size):
        try:
            attempt(size)
        except (Invalid, Unreadable, Refusal) as error:
            raise Refused(str(error)) from None

    return Trial(refusing, says, **more)


TRIALS = {
    "A task, after all edits": trial(edited_task),
    "A snapshot": trial(snapshot_bytes),
    "Files in a snapshot": trial(snapshot_files, lowered=LOWERED_FILES),
    "The diff that is recorded": trial(diff, r"^\[cut at 256 KiB\]$"),
    "A requirements file": trial(
        lambda size: requirements.read_requirements(written("r.txt", b"a\n#".ljust(size)))
    ),
    "Files that requirements include": trial(includes),
    "A plot": trial(plot),
    "Cells in a table": trial(cells),
    "Output while the spool's disk is full": trial(full_disk, "disk was full: 1 records"),
    "A row of `metrics.csv`": trial(csv_row, "over 1 MiB"),
    "A file of prompts": trial(
        lambda size: prompts.read_prompts(written("prompts.txt", b"Hello".ljust(size)))
    ),
    "Groups that an identity provider lists for a person": trial(
        lambda size: claims.groups_in({"groups": list(range(size))}, "groups")
    ),
    "A request through the relay": trial(relayed_request),
    "An answer through the relay": trial(relayed_answer, "broke off"),
    "Files in a folder that is an artifact": trial(folder),
    "A backup's manifest": trial(manifest, "is damaged: .* 1 GiB"),
}

if __name__ == "__main__":
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY, MEMORY))
    resource.setrlimit(resource.RLIMIT_CPU, (SECONDS, SECONDS))
    TRIALS[sys.argv[1]].run(ROWS[sys.argv[1]].limit)
