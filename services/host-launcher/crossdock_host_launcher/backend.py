"""This machine as a cluster."""

import asyncio
import math
import os
import shlex
import subprocess
from collections.abc import Sequence
from pathlib import Path

from crossdock_chassis.settings import PREFIX
from crossdock_host_launcher import gpus
from crossdock_host_launcher.job_folder import JobFolder
from crossdock_launching import diagnosis
from crossdock_launching.backend import Job, Launch, Rejected, Site, Submitted
from crossdock_launching.bootstrap import NO_SCRATCH
from crossdock_proto.attempts import Cause, Failure, JobState
from crossdock_proto.clusters import HostCluster
from crossdock_proto.launching import Assignment

_OURS = (PREFIX, "OTEL_EXPORTER_OTLP_HEADERS", "OTEL_EXPORTER_OTLP_TRACES_HEADERS", "CLEARML_API_SECRET_KEY")
"""Variables that can hold the installation's secrets, and so reach no task."""


class HostBackend:
    period = 2.0

    def __init__(self, site: Site, cluster: HostCluster, default_workdir: Path) -> None:
        self._site = site
        self._cluster = cluster
        self._workdir = Path(cluster.workdir or default_workdir).expanduser().absolute()
        self._ended: set[str] = set()
        self._exit_pipes: set[int] = set()
        self._children: list[subprocess.Popen[bytes]] = []

    async def observe(self) -> Sequence[Job]:
        self._children = [child for child in self._children if child.poll() is None]
        jobs = []
        for attempt_id, folder in self._folders().items():
            # A runner that exits by itself leaves no process behind; one that was killed can.
            if attempt_id not in self._ended and not folder.running():
                if folder.exit_code() == 0 or not await asyncio.to_thread(folder.kill):
                    self._ended.add(attempt_id)
                else:
                    asyncio.get_running_loop().call_later(0.1, self._site.changed)
            state = JobState.ENDED if attempt_id in self._ended else JobState.RUNNING
            jobs.append(Job(attempt_id, folder.path.name, state))
        return jobs

    async def submit(self, launch: Launch) -> Submitted:
        assignment = launch.assignment
        folder = self._folder(assignment.attempt_id)
        if not folder.started():
            shares = self._assign_gpus(assignment.resources.gpu or 0, assignment.nodes)
            try:
                self._start(folder, launch, shares)
            except (PermissionError, NotADirectoryError, FileNotFoundError, FileExistsError) as error:
                raise Rejected(diagnosis.exited(NO_SCRATCH, str(error))) from None
        self._site.changed()
        return Submitted(
            folder.path.name, f"cd {shlex.quote(str(folder.path))}\n{shlex.join(launch.command)}\n"
        )

    async def cancel(self, job: Job) -> None:
        await asyncio.to_thread(self._folder(job.attempt_id).kill)
        self._site.changed()

    async def explain(self, assignment: Assignment, job: Job | None) -> Failure:
        if job is None:
            return diagnosis.lost("the job's folder was removed")
        folder = self._folder(job.attempt_id)
        return diagnosis.exited(folder.exit_code(), folder.log_tail())

    async def remove(self, attempt_id: str, jobs: Sequence[Job]) -> None:
        folder = self._folder(attempt_id)
        if not jobs:
            await asyncio.to_thread(folder.kill)
        await asyncio.to_thread(folder.remove)
        self._ended.discard(attempt_id)

    async def close(self) -> None:
        for pipe in list(self._exit_pipes):
            self._forget(pipe)

    def _folder(self, attempt_id: str) -> JobFolder:
        return JobFolder(self._workdir / "jobs" / self._site.job_name(attempt_id))

    def _folders(self) -> dict[str, JobFolder]:
        try:
            names = os.listdir(self._workdir / "jobs")
        except (FileNotFoundError, NotADirectoryError):
            return {}
        folders = {each: self._folder(each) for each in map(self._site.attempt_of, names) if each}
        return {each: folder for each, folder in folders.items() if folder.started()}

    def _assign_gpus(self, wanted: float, nodes: int) -> list[gpus.Shares]:
        """For each node."""
        if not wanted:
            return [{}] * nodes
        capacity = self._cluster.capacity
        count = math.ceil(capacity.gpu or sum(capacity.gpu_types.values()))
        visible = (os.environ | self._cluster.env).get("CUDA_VISIBLE_DEVICES")
        devices = (
            [str(index) for index in range(count)]
            if visible is None
            else visible.replace(",", " ").split()[:count]
        )
        if gpus.assign_each(wanted, nodes, devices, []) is None:
            message = f"the task needs {wanted * nodes:g} GPU, and the launcher sees {len(devices)}"
            remedy = "Make the cluster's capacity and its CUDA_VISIBLE_DEVICES agree."
            raise Rejected(Failure(cause=Cause.REJECTED, message=message, remedy=remedy))
        held = [
            shares
            for each, folder in self._folders().items()
            if each not in self._ended
            for shares in folder.shares()
        ]
        if (shares := gpus.assign_each(wanted, nodes, devices, held)) is None:
            raise BlockingIOError(f"the free share of its GPUs is too scattered for {wanted:g} GPU")
        return shares

    def _start(self, folder: JobFolder, launch: Launch, shares: list[gpus.Shares]) -> None:
        env = {name: value for name, value in os.environ.items() if not name.startswith(_OURS)} | launch.env
        env |= {
            "CROSSDOCK_TOKEN_FILE": str(folder.token_file),
            "CROSSDOCK_WORK": str(folder.work),
            "CROSSDOCK_CACHE": str(self._workdir / "cache" / launch.assignment.team),
            "CROSSDOCK_NODE_ADDRESS": self._cluster.node_address,
        }
        envs = [env | {"CUDA_VISIBLE_DEVICES": ",".join(each)} for each in shares]
        if len(envs) > 1:
            job = {"CROSSDOCK_JOB": folder.path.name}
            envs = [each | job | {"CROSSDOCK_NODE_RANK": str(rank)} for rank, each in enumerate(envs)]
        # The pipe reaches its end the moment that the job does.
        reading, writing = os.pipe()
        self._exit_pipes.add(reading)
        asyncio.get_running_loop().add_reader(reading, self._forget, reading)
        try:
            self._children += folder.start(launch.command, envs, launch.assignment.token, shares, writing)
        finally:
            os.close(writing)

    def _forget(self, pipe: int) -> None:
        asyncio.get_running_loop().remove_reader(pipe)
        os.close(pipe)
        self._exit_pipes.discard(pipe)
        self._site.changed()
