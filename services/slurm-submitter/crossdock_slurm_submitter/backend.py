"""A Slurm cluster, as the reconcile loop uses it."""

import asyncio
import re
import time
from collections.abc import Sequence

from crossdock_launching.backend import Job, Launch, Rejected, Site, Submitted
from crossdock_proto.attempts import Failure, JobState
from crossdock_proto.launching import Assignment
from crossdock_proto.resources import describe_duration
from crossdock_proto.slurm import SlurmCluster
from crossdock_slurm_submitter import commands, failures, parsing, script
from crossdock_slurm_submitter.layout import Layout
from crossdock_slurm_submitter.rows import Row
from crossdock_slurm_submitter.shell import LocalShell, Output, Shell, SlurmError

_LOCAL_COMMANDS = 4
_SWEEP_SECONDS = 3600
_NOT_FOUND = 127


class SlurmBackend:
    def __init__(self, site: Site, cluster: SlurmCluster) -> None:
        self._site = site
        self._cluster = cluster
        self._layout = Layout(cluster.workdir)
        self._shell = _shell(cluster)
        slots = cluster.ssh.channels if cluster.ssh else _LOCAL_COMMANDS
        self._slots = asyncio.Semaphore(slots)
        # One slot is kept for `observe`, so that a burst of submits does not delay it.
        self._job_slots = asyncio.Semaphore(max(1, slots - 1))
        # squeue lists an ended job for minutes after all that it left has been removed.
        self._removed: set[tuple[str, str]] = set()
        self._next_sweep = 0.0

    @property
    def period(self) -> float:
        return self._cluster.period

    async def observe(self) -> Sequence[Job]:
        removed_before = set(self._removed)
        output = _succeeded("squeue", await self._run("squeue", commands.observe(self._layout)))
        seen = parsing.observation(self._site, output.stdout)
        listed = {(job.attempt_id, job.id) for job in seen.jobs if job.state is JobState.ENDED}
        self._removed -= removed_before - listed
        if seen.unused and time.monotonic() >= self._next_sweep:
            self._next_sweep = time.monotonic() + _SWEEP_SECONDS
            await self._run("find", commands.sweep(self._layout, seen.unused[:500]))
        return [job for job in seen.jobs if (job.attempt_id, job.id) not in self._removed]

    async def submit(self, launch: Launch) -> Submitted:
        name = self._site.job_name(launch.assignment.attempt_id)
        batch = script.build(self._cluster, name, launch)
        program = commands.submit(self._layout, name, launch.assignment.token, batch)
        output = await self._run_for_job("sbatch", program)
        if output.status == commands.UNWRITABLE:
            raise Rejected(failures.unwritable(self._cluster.workdir, output.stderr), batch.text)
        if refusal := failures.refusal(output.status, output.stderr):
            raise Rejected(refusal, batch.text)
        job_id = parsing.job_id(_succeeded("sbatch", output).stdout)
        if job_id is None:
            raise SlurmError(f"sbatch printed no job id: {_last_words(output.stdout + output.stderr)}")
        return Submitted(job_id, batch.text)

    async def cancel(self, job: Job) -> None:
        if isinstance(job.details, Row) and job.details.state == "COMPLETING":
            return
        program = commands.cancel(self._site.job_name(job.attempt_id), job.id)
        output = await self._run_for_job("scancel", program)
        if not re.search("Invalid job id|already complet|No active jobs match", output.stderr):
            _succeeded("scancel", output)

    async def explain(self, assignment: Assignment, job: Job | None) -> Failure:
        name = self._site.job_name(assignment.attempt_id)
        log = await self._run_for_job("tail", commands.read_log(self._layout, name, job.id if job else None))
        row = job.details if job and isinstance(job.details, Row) else None
        return failures.ended(assignment, row, log.stdout)

    async def remove(self, attempt_id: str, jobs: Sequence[Job]) -> None:
        program = commands.remove(self._layout, self._site.job_name(attempt_id))
        _succeeded("rm", await self._run_for_job("rm", program))
        self._removed |= {(attempt_id, job.id) for job in jobs}

    async def close(self) -> None:
        await self._shell.close()

    async def _run_for_job(self, what: str, program: str) -> Output:
        async with self._job_slots:
            return await self._run(what, program)

    async def _run(self, what: str, program: str) -> Output:
        limit = self._cluster.command_timeout
        try:
            async with self._slots, asyncio.timeout(limit):
                output = await self._shell.run(commands.framed(program, self._cluster.command_env))
        except TimeoutError:
            raise SlurmError(f"{what} timed out after {describe_duration(limit)} on the login node") from None
        _, begun, stdout = output.stdout.partition(commands.BEGIN + "\n")
        if not begun:
            raise SlurmError(
                f"the login node did not run /bin/sh: {_last_words(output.stdout + output.stderr)}"
            )
        return Output(output.status, stdout, output.stderr.split(commands.BEGIN + "\n", 1)[-1])


def _shell(cluster: SlurmCluster) -> Shell:
    if cluster.ssh is None:
        return LocalShell()
    # asyncssh is slow to import and large, and most embedded stacks have no Slurm.
    from crossdock_slurm_submitter.ssh import SshShell

    return SshShell(cluster.ssh)


def _succeeded(what: str, output: Output) -> Output:
    if output.status == _NOT_FOUND:
        raise SlurmError(
            f"{what} was not found on the login node ({_last_words(output.stderr)}). "
            "Give the cluster `ssh`, or a PATH with Slurm's commands in `command_env`."
        )
    if output.status:
        raise SlurmError(f"{what} failed with exit status {output.status}: {_last_words(output.stderr)}")
    return output


def _last_words(text: str) -> str:
    return " ".join(text.replace("\0", "").split())[-1000:] or "it printed nothing"
