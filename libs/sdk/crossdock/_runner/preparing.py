"""Brings a task's secrets, volumes, code, inputs and environment to the node."""

from __future__ import annotations

import math
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import crossdock
from crossdock import _clearml
from crossdock._api import Api, Record
from crossdock._credentials import cache_dir
from crossdock._environment.build import prepare as prepare_environment
from crossdock._runner.endings import failure
from crossdock._runner.folder import AttemptFolder
from crossdock._runner.reporter import Reporter
from crossdock._runner.volumes import VOLUMES
from crossdock._runner.working_folder import LastingFolder, OwnFolder
from crossdock.errors import CrossdockError, Invalid, Unavailable

if TYPE_CHECKING:
    from crossdock._checkpoints.watching import Watcher
    from crossdock._runner.output_model import OutputPath


class Prepared(NamedTuple):
    cwd: Path
    env: dict[str, str]
    place: OwnFolder
    watcher: Watcher | None = None
    output: OutputPath | None = None


class NotPrepared(Exception):
    def __init__(self, failed: Record) -> None:
        super().__init__(failed["message"])
        self.failed = failed


def prepare(
    api: Api, attempt_id: str, claimed: Record, folder: AttemptFolder, reporter: Reporter
) -> Prepared:
    task = claimed["task"]
    with _failing_as("environment"):
        secrets = _secrets(api, attempt_id, task)
    reporter.console.add_secrets(secrets.values())
    # The environment is built with these too: a private index may need one.
    os.environ.update({**task["env"], **{name: secrets[name] for name in task["secrets"]}})
    with _failing_as("volume"):
        os.environ.update(VOLUMES.require(task, reporter.console.say))
    with _failing_as("code"):
        if task["cwd"]:
            place: OwnFolder = _folder_that_is_there(task["cwd"])
            folder.code.symlink_to(place.root)  # By this the SDK tells the task's own scripts from tools.
        else:
            place = OwnFolder(folder.code, _fetch_code(api, task["code"], folder, secrets, reporter))
        if task["inputs"]:
            from crossdock._runner.task_data import place_inputs

            place_inputs(api, task, place)
    reporter.enter("environment")
    with _failing_as("environment"):
        environment = prepare_environment(
            task["packages"], place.root, place.path, cache_dir(), reporter.console.say
        )
    if environment.resolved:
        reporter.found(resolved=environment.resolved)
    # Only now, since a tool that builds the project would walk through the links.
    with _failing_as("volume"):
        for name, path, source in VOLUMES.links(task):
            reporter.console.say(f'Volume "{name}" is at {place.describe(path)}')
            place.place(f'the volume "{name}"', path, {"": source})
    env = {**_defaults(claimed), **os.environ, **environment.variables, **_attempt_variables(api, claimed)}
    installed = environment.resolved["requirements"] if environment.resolved else None
    with _failing_as("environment"):
        own = folder.path / "clearml"
        env.update(_clearml.variables_of_task(api.credentials, task, installed, own, reporter.console.say))
    return Prepared(place.path, env, place)


def restore(
    api: Api, task: Record, prepared: Prepared, folder: AttemptFolder, reporter: Reporter
) -> Prepared:
    """Makes ready the task's datasets and models, `output_model`, `checkpoint_volume` and `checkpoint_dir`.

    These may be large, so the deadline for starting does not cover them.
    """
    if task["datasets"] or task["input_models"]:
        from crossdock._runner import task_data

        with _failing_as("code", outage="lost"):
            task_data.place_datasets(api, task, prepared.place, reporter.console.say)
            task_data.place_models(api, task, prepared.place, reporter.console.say)
    if task["output_model"]:
        from crossdock._runner.output_model import OutputPath

        with _failing_as("no_output"):
            prepared = prepared._replace(output=OutputPath(task, prepared.cwd))
    with _failing_as("checkpoint", outage="lost"):
        if task["checkpoint_volume"]:
            from crossdock._checkpoints.volume import Volume

            Volume(task).require()
        if task["checkpoint_dir"]:
            from crossdock._checkpoints.watching import Watcher

            watcher = Watcher(task, prepared.cwd, folder, reporter.console.say)
            watcher.restore(api, reporter.spool)
            prepared = prepared._replace(watcher=watcher)
    return prepared


@contextmanager
def _failing_as(cause: str, outage: str | None = None) -> Iterator[None]:
    try:
        yield
    except CrossdockError as error:
        cause = outage if outage and isinstance(error, Unavailable) else cause
        raise NotPrepared(failure(cause, error.message, error.remedy)) from error
    except OSError as error:
        raise NotPrepared(failure(cause, str(error), "Check the node's scratch space.")) from error


def _secrets(api: Api, attempt_id: str, task: Record) -> dict[str, str]:
    if not (task["secrets"] or task["code"]["secret"]):
        return {}
    return dict(api.get("/attempts/{attempt_id}/secrets", attempt_id=attempt_id)["values"])


def _folder_that_is_there(cwd: str) -> LastingFolder:
    name, _, path = cwd.partition("/")
    if not name:
        return LastingFolder.at(Path(cwd))
    return LastingFolder.at(VOLUMES.place_of(name) / path, VOLUMES.place_of(name))


def _fetch_code(
    api: Api, code: Record, folder: AttemptFolder, secrets: dict[str, str], reporter: Reporter
) -> Path:
    if code["snapshot"]:
        from crossdock._code.archive import unpack
        from crossdock._files.transfer import download_file

        archive = folder.path / "code.tar.gz"
        download_file(api, code["snapshot"], archive)
        unpack(archive, folder.code)
        archive.unlink()
    elif code["repository"]:
        from crossdock._code.checkout import clone

        reporter.found(
            code={"commit": clone(code, folder.code, secrets.get(code["secret"]), reporter.console.say)}
        )
    else:
        folder.code.mkdir(exist_ok=True)
    cwd: Path = folder.code / code["working_dir"]
    if not cwd.is_dir():
        raise Invalid(
            f'the code has no folder "{code["working_dir"]}"', "Check the task's working directory."
        )
    return cwd


def _defaults(claimed: Record) -> dict[str, str]:
    """Variables that the cluster or the task may set otherwise."""
    defaults = {"PYTHONUNBUFFERED": "1", "HF_HOME": str(cache_dir() / "huggingface")}
    # In a pod, libraries would start a thread for each of the node's cores.
    if "KUBERNETES_SERVICE_HOST" in os.environ:
        defaults["OMP_NUM_THREADS"] = str(math.ceil(claimed["resources"]["cpu"]))
    return defaults


def _attempt_variables(api: Api, claimed: Record) -> dict[str, str]:
    package = Path(crossdock.__file__).parent
    path = [str(package / "_runner" / "site"), str(package.parent), os.environ.get("PYTHONPATH")]
    return {
        "PYTHONPATH": os.pathsep.join(filter(None, path)),
        "CROSSDOCK_TOKEN": api.credentials.token,
        "CROSSDOCK_TASK_ID": claimed["task"]["id"],
        "CROSSDOCK_GPUS": f"{claimed['resources']['gpu'] or 0:g}",
        "CROSSDOCK_CPUS": f"{claimed['resources']['cpu']:g}",
        "CROSSDOCK_NODE_ADDRESS": os.environ.get("CROSSDOCK_NODE_ADDRESS") or os.uname().nodename,
        "TRACEPARENT": claimed["traceparent"],
    }
