"""`Task`, and being one."""

from __future__ import annotations

import argparse
import os
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar, TypeVar

from crossdock import _drafts, _hooks, _launched, _sending
from crossdock._api import Api, Record, default_api
from crossdock._automatic import asking
from crossdock._automatic.asking import Switch
from crossdock._checkpoints.warning import Listener
from crossdock._offline import setting
from crossdock._offline.run_api import RunApi, api_of_worker
from crossdock._parameters.ledger import LEDGER
from crossdock._runner.folder import AttemptFolder
from crossdock._task_making import TaskMaking
from crossdock._task_record import TaskStatusEnum, TaskTypes
from crossdock._tracking.logger import Logger
from crossdock._tracking.spool import Spool
from crossdock.errors import Invalid, Unavailable

if TYPE_CHECKING:
    from crossdock._local_run import LocalRun

Settings = TypeVar("Settings")

# From the import on, since scripts often parse their arguments before they call `Task.init`.
_hooks.install()


class Task(TaskMaking):
    """One recorded run of some code. Get one from `init`, `create`, `from_function`, `clone` or `get_task`."""

    TaskTypes = TaskTypes
    TaskStatusEnum = TaskStatusEnum

    _current: ClassVar[Task | None] = None

    def __init__(self, api: Api, record: Record) -> None:
        super().__init__(api, record)
        self._logger: Logger | None = None
        self._local_run: LocalRun | None = None
        self._folder: AttemptFolder | None = None
        self._spool: Spool | None = None
        self._listener: Listener | None = None

    @classmethod
    def init(
        cls,
        project_name: str | None = None,
        task_name: str | None = None,
        task_type: str = TaskTypes.training,
        tags: Sequence[str] | None = None,
        reuse_last_task_id: bool = False,
        output_uri: str | bool | None = None,
        *,
        auto_connect_arg_parser: Switch = True,
        auto_connect_frameworks: Switch = True,
        auto_resource_monitoring: Switch = True,
    ) -> Task:
        """Track this script. On a node, and when called again, it returns the task that is already running.

        Each run is a new task, so `reuse_last_task_id` is taken and not used. The `auto_*` arguments leave things
        out of automatic tracking: all with False, or some with a dict.
        """
        switches = auto_connect_frameworks, auto_connect_arg_parser, auto_resource_monitoring
        task = cls.current_task()
        if task is None:
            from crossdock._local_run import LocalRun

            script = _sending.this_script()
            fields = _drafts.naming(
                project_name, task_name or (script.stem if script else "interactive"), task_type
            )
            fields |= {"tags": list(tags or ()), "system_tags": ["development"]}
            run = LocalRun({**fields, "output_uri": output_uri if isinstance(output_uri, str) else None})
            task = cls._become(run.api, run.folder, run.reporter.spool)
            task._local_run = run
            asking.choose(run.folder, *switches)
            run.start()
        else:
            asking.choose(task._own_folder("be tracked"), *switches)
            if task._local_run is None:
                task._take_names(project_name, task_name)
        task.output_uri = output_uri
        return task

    @classmethod
    def current_task(cls) -> Task | None:
        if Task._current is None and (folder := AttemptFolder.of_this_process()):
            cls._become(api_of_worker(folder), folder, Spool(folder.spool))
        return Task._current

    @classmethod
    def set_offline(cls, offline_mode: bool = False) -> None:
        """Have the next `init` record to a folder, for `import_offline_session`. On a node it does nothing."""
        setting.ask_for(offline_mode)

    @classmethod
    def is_offline(cls) -> bool:
        """Whether the running task is recorded to a folder or, with none, whether the next is asked to be."""
        task = cls.current_task()
        return bool(setting.wanted()) if task is None else task.get_offline_mode_folder() is not None

    @classmethod
    def import_offline_session(
        cls, session_folder_zip: str | os.PathLike[str], *, force: bool = False
    ) -> str:
        """Upload a recorded run, given its folder or its id, as `crossdock offline upload` does. Returns the id."""
        from crossdock._offline import folder, uploading

        run = folder.find(os.fspath(session_folder_zip))
        uploading.upload(default_api(), run, force)
        return run.id

    def get_offline_mode_folder(self) -> Path | None:
        """None unless this task began offline."""
        return self._api.run.path if isinstance(self._api, RunApi) and self._api.run.offline else None

    @classmethod
    def running_locally(cls) -> bool:
        """False on a node."""
        task = cls.current_task()
        return task is None or task._record["attempts"][-1]["cluster"] is None

    def connect(self, mutable: Settings, name: str | None = None) -> Settings:
        """Record a dict's or dataclass's values under the section `name`. A clone's edits replace them in place."""
        from crossdock._parameters.connecting import connect

        self._require_current("connect settings")
        if not isinstance(mutable, argparse.ArgumentParser):  # That is recorded when it parses.
            connect(mutable, name or ("Args" if isinstance(mutable, argparse.Namespace) else "General"))
        return mutable

    def get_logger(self) -> Logger:
        self._require_current("report")
        assert self._logger is not None, "the current task has one"
        return self._logger

    def watch_metrics(self, folder: str | os.PathLike[str]) -> None:
        """Record the scalars of the TensorBoard event files and `metrics.csv` files under `folder`, as they grow."""
        asking.watch_metrics(self._own_folder("watch a folder"), folder)

    def execute_remotely(self, queue_name: str | None = None, exit_process: bool = True) -> None:
        """Send this script to a queue, and exit. With no queue it is left as a draft. On a node it does nothing.

        Under torchrun or mpirun only rank 0 sends it, and the task gets the same launcher and processes.
        """
        self._require_current("be sent")
        if self._local_run is None:
            return
        if _launched.rank():
            self.close()
            self.delete()  # Each rank made a task of its own, and rank 0's stands for them all.
        else:
            self._hand_over(self._local_run, queue_name)
        if exit_process:
            sys.exit(0)

    def save_checkpoint(self, path: str | os.PathLike[str], step: int, keep: int | None = None) -> None:
        """Copy a folder or a file, and store the copy in the background. `path` is yours again on return.

        The last `keep` checkpoints stay; by default the task's `keep_checkpoints`.
        """
        from crossdock._checkpoints import own

        own.save(self._own_folder("save checkpoints"), self._record, path, step, keep)

    def latest_checkpoint(self) -> str | None:
        """A folder with the files of the newest whole checkpoint, or None. Treat it as read-only."""
        from crossdock._checkpoints import own

        if self is Task._current:
            assert self._spool is not None, "the current task has one"
            return own.latest(self._api, self._own_folder("resume"), self._spool, self._record)
        return own.latest_of_another(self._api, self.id)

    def should_stop(self) -> bool:
        """True once the task is warned: save, and exit with 0 to be resumed. Cheap enough for every step."""
        return self._listening().should_stop()

    def on_stop(self, callback: Callable[[], object]) -> None:
        """When the task is warned, call `callback()` once, from another thread."""
        if not callable(callback):
            raise Invalid(f"on_stop takes a function, not {callback!r:.50}", "Pass it without calling it.")
        self._listening().on_stop(callback)

    def mark_finished(self) -> None:
        """The work is done, so an exit with 0 completes the task even if it has heard a warning."""
        self._own_folder("finish").notice.finished.set()

    def flush(self, wait_for_uploads: bool = False) -> bool:
        if wait_for_uploads and self._folder:
            from crossdock._checkpoints import own

            own.await_saves(self._folder)
        return self._logger is None or self._logger.flush()

    def close(self) -> None:
        """End a run on your own machine, so that `init` can start another. On a node it only flushes."""
        self.flush()
        if self._local_run is not None:
            self._local_run.close()
            if self._listener:
                self._listener.close()
            self._local_run = self._logger = self._folder = self._spool = Task._current = None
            if self.get_offline_mode_folder() is None:
                self._api = default_api()

    @classmethod
    def _become(cls, api: Api, folder: AttemptFolder, spool: Spool) -> Task:
        task = Task._current = cls(api, folder.task())
        task._logger, task._folder, task._spool = Logger(spool), folder, spool
        LEDGER.attach(folder)
        return task

    def _hand_over(self, run: LocalRun, queue_name: str | None) -> None:
        if _launched.by_a_launcher():
            self._edit(_launched.unstated(self.export_task()))
        run.hand_over()
        self.close()
        if queue_name:
            Task.enqueue(self, queue_name)
        state = (
            f'is queued on "{queue_name}". Follow it: crossdock task logs -f {self.id[:8]}'
            if queue_name
            else "is a draft"
        )
        print(f"crossdock: task {self.id} {state}", file=sys.stderr)
        if (
            not _launched.by_a_launcher()
        ):  # A node may know the gateway by an address that no browser reaches.
            print(f"crossdock: its page is {self._api.ui_address('task', self.id)}", file=sys.stderr)

    def _take_names(self, project: str | None, name: str | None) -> None:
        """The script's own names replace the ones that `crossdock run` made up, but never a user's choice."""
        made_up = {"project": "Default", "name": _sending.name_for(self._record["command"])}
        given = _sending.stated({"project": project, "name": name})
        patch = {
            field: value for field, value in given.items() if self._record[field] == made_up[field] != value
        }
        if patch:
            with suppress(Unavailable):  # A name is not worth making the training wait.
                self._record = self._api.patch(
                    "/tasks/{task_id}", {"patch": patch}, task_id=self.id, patience=0, timeout=5
                )

    def _require_current(self, action: str) -> None:
        if self is not Task._current:
            raise Invalid(f"only the task that this process runs can {action}", "Get it from `Task.init`.")

    def _own_folder(self, action: str) -> AttemptFolder:
        self._require_current(action)
        assert self._folder is not None, "the current task has one"
        return self._folder

    def _listening(self) -> Listener:
        folder = self._own_folder("be warned")
        if self._listener is None or self._listener.pid != os.getpid():
            self._listener = Listener(folder.notice)
        return self._listener

    def _parameters(self) -> Record:
        if self is not Task._current:
            return super()._parameters()
        stated, read = self._record["parameters"], LEDGER.read()
        return {
            section: {**stated.get(section, {}), **read.get(section, {})} for section in {**stated, **read}
        }

    def _takes_configuration(self) -> bool:
        """The line that configured the task runs again on its node, where a clone's edits must stand."""
        return self is not Task._current or self._local_run is not None
