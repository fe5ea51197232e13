"""Reads what Slurm's commands print."""

import re
from dataclasses import dataclass

from crossdock_launching.backend import Job, Site
from crossdock_proto.attempts import JobState
from crossdock_slurm_submitter import failures, timing
from crossdock_slurm_submitter.commands import COLUMNS, END_OF_FILES, END_OF_JOBS
from crossdock_slurm_submitter.layout import PULLING, logged_job
from crossdock_slurm_submitter.rows import Row
from crossdock_slurm_submitter.shell import SlurmError

_ENDED = {
    "BOOT_FAIL",
    "CANCELLED",
    "COMPLETED",
    "DEADLINE",
    "FAILED",
    "NODE_FAIL",
    "OUT_OF_MEMORY",
    "PREEMPTED",
    "TIMEOUT",
}
_MAKING_READY = {"CONFIGURING", "POWER_UP_NODE"}
_ON_A_NODE = {"COMPLETING", "RESIZING", "RUNNING", "SIGNALING", "STAGE_OUT", "STOPPED", "SUSPENDED"}
_QUOTED = 1000
"""Characters kept of a cell that a failure's message may repeat."""


@dataclass(frozen=True)
class Observation:
    jobs: list[Job]
    """A job that Slurm has purged is known from its log, and has no `details`."""
    unused: list[str]
    """The folders and marks that belong to no job: a submit is under way, or failed."""
    accounts: dict[str, str]
    """By job name, where it is not the submitter's own."""


def observation(site: Site, output: str) -> Observation:
    listing, _, rest = output.partition(END_OF_FILES + "\n")
    table, complete, _ = rest.partition(END_OF_JOBS + "\n")
    if not complete:
        raise SlurmError("the answer of squeue was cut short")
    jobs: dict[tuple[str, str], Job] = {}
    files = listing.splitlines()
    pulling = {file.removesuffix(PULLING) for file in files if file.endswith(PULLING)}
    for name, job_id in filter(None, map(logged_job, files)):
        if attempt_id := site.attempt_of(name):
            jobs[name, job_id] = Job(attempt_id, job_id, JobState.ENDED)
    for line in table.split("\n"):
        name = line.partition("|")[0].strip()
        if attempt_id := site.attempt_of(name):
            row = _row(line)
            jobs[name, row.id] = _job(attempt_id, row, name in pulling)
        elif "|" not in line and site.prefix in line:
            raise _unreadable(line)
    used = {name for name, _ in jobs}
    ours = [file.partition("@") for file in files if site.attempt_of(file.partition("@")[0])]
    unused = [name + at + account for name, at, account in ours if name not in used]
    return Observation(list(jobs.values()), unused, {name: account for name, _, account in ours if account})


def _row(line: str) -> Row:
    cells = [cell.strip() for cell in line.rstrip().removesuffix("|").split("|", len(COLUMNS) - 1)]
    if len(cells) != len(COLUMNS) or not re.fullmatch("[0-9]{1,10}", cells[1]):
        raise _unreadable(line)
    _, job_id, state, status, partition, nodes, time_limit, time_used, given, preempted_at, reason = cells
    exit_code, signal = _ending(status)
    return Row(
        job_id,
        state,
        exit_code,
        signal,
        partition[:_QUOTED],
        nodes,
        timing.seconds(time_limit),
        timing.seconds(time_used),
        _memory(given),
        preempted=preempted_at not in ("", "N/A", "None", "Unknown"),
        reason="" if reason == "None" else reason[:_QUOTED],
    )


def _ending(status: str) -> tuple[int, int]:
    """The exit code and the signal, from a raw wait status or from CODE:SIGNAL."""
    if found := re.fullmatch(r"([0-9]{1,9}):([0-9]{1,9})", status):
        return int(found[1]), int(found[2])
    raw = int(status) if re.fullmatch("[0-9]{1,10}", status) else 0
    return raw >> 8 & 0xFF, raw & 0x7F


def _memory(given: str) -> int | None:
    """From a list like `cpu=2,mem=1.50G,node=1`."""
    found = re.search(r"(?:^|,)mem=([0-9]{1,18}(?:\.[0-9]+)?)([KMGTP])", given)
    return round(float(found[1]) * 1024 ** ("KMGTP".index(found[2]) + 1)) if found else None


def _unreadable(line: str) -> SlurmError:
    return SlurmError(f"squeue printed a line that Crossdock cannot read: {line[:300]}")


def _job(attempt_id: str, row: Row, pulling: bool) -> Job:
    if row.state in _ENDED:
        return Job(attempt_id, row.id, JobState.ENDED, details=row)
    if row.state in _MAKING_READY or (row.state, row.reason) == ("RUNNING", "Prolog"):
        words = f"{row.reason if row.state == 'RUNNING' else row.state} on {row.nodes[:200]}"
        return Job(attempt_id, row.id, JobState.STARTING, words, details=row)
    if pulling and row.state == "RUNNING":
        words = f"pulling the image on {row.nodes[:200]}"
        return Job(attempt_id, row.id, JobState.STARTING, words, details=row, pulling=True)
    if row.state in _ON_A_NODE:
        return Job(attempt_id, row.id, JobState.RUNNING, details=row)
    if row.state != "PENDING":
        return Job(attempt_id, row.id, JobState.WAITING, reason=row.state, details=row)
    reason = row.reason[:1000] or None
    return Job(attempt_id, row.id, JobState.WAITING, reason, doomed=failures.doomed(row), details=row)


def job_id(output: str) -> str | None:
    """From `sbatch --parsable`. A site's wrapper may print lines of its own."""
    ids = re.findall(r"^([0-9]+)(?:;.*)?$", output, re.MULTILINE)
    return ids[-1] if ids else None
