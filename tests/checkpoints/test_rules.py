"""The rules that need no stack: the handoff, when a watched folder is whole, and reading a full GPU."""

import time
from types import SimpleNamespace

import pytest

from crossdock._checkpoints import watching
from crossdock._checkpoints.handoff import Handoff, Save
from crossdock._runner.endings import diagnosed, exit_failure
from crossdock._runner.folder import AttemptFolder
from crossdock.errors import Invalid

TASK = {
    "checkpoint_dir": "out",
    "checkpoint_marker": None,
    "checkpoint_quiet": 5,
    "keep_checkpoints": 3,
    "output_uri": None,
}


def test_a_newer_save_replaces_the_one_that_waits_but_not_the_one_being_stored(tmp_path):
    handoff, state, said = Handoff(tmp_path / "handoff"), tmp_path / "state", []

    def offer(step, whole=True):
        state.write_text(str(step))
        return handoff.offer({"state": state}, Save(step, 3, None, 0), said.append, lambda: whole)

    offer(1)
    _, storing = handoff.take()
    assert [offer(2), offer(3), offer(4, whole=False)] == [True, True, False]
    assert (storing / "state").read_text() == "1"
    assert [line.split(":")[0] for line in said] == ["Skipped the checkpoint of step 2"]

    handoff.done()
    assert handoff.take()[0].step == 3
    handoff.done()
    assert list((tmp_path / "handoff").iterdir()) == []


class Watched:
    def __init__(self, folder, monkeypatch):
        self.now = 0
        monkeypatch.setattr(watching, "time", SimpleNamespace(monotonic=lambda: self.now, time=time.time))
        self.attempt = AttemptFolder(folder)
        self.out = self.attempt.code / "out"
        self.out.mkdir(parents=True)
        self.watcher = watching.Watcher(TASK, self.attempt.code, self.attempt, print)

    def saved_after(self, seconds, *written):
        """The step that is handed off within so many seconds of writing the files."""
        for name in written:
            (self.out / name).write_text("x" * self.now)
        for _ in range(seconds):
            self.watcher.look()
            self.now += 1
        taken = self.attempt.checkpoints.take()
        self.attempt.checkpoints.done()
        return taken and taken[0].step


@pytest.fixture
def watched(tmp_path, monkeypatch):
    return Watched(tmp_path, monkeypatch)


def test_a_long_pause_within_a_save_is_not_taken_for_its_end(watched):
    assert watched.saved_after(4, "weights") is None
    assert watched.saved_after(6, "optimizer") == 1
    assert watched.saved_after(50, "weights") is None
    assert watched.saved_after(6, "optimizer") == 2


def test_saves_that_are_smaller_than_the_first_are_learnt(watched):
    assert watched.saved_after(6, "config", "weights") == 1
    assert watched.saved_after(10, "weights") is None
    assert watched.saved_after(6, "weights") == 2
    assert watched.saved_after(6, "weights") == 3


def test_a_removal_or_a_log_is_no_save_and_a_name_gives_the_step(watched):
    assert watched.saved_after(6, "epoch=2-step=500.ckpt", "resnet50000.cfg") == 500
    (watched.out / "resnet50000.cfg").unlink()
    assert watched.saved_after(100, "train.log", "events.out.tfevents.17.node") is None


def test_a_folder_that_links_out_of_the_code_is_never_replaced(tmp_path):
    attempt = AttemptFolder(tmp_path)
    attempt.code.mkdir()
    (attempt.code / "out").symlink_to(tmp_path)
    with pytest.raises(Invalid, match="not a folder inside"):
        watching.Watcher(TASK, attempt.code, attempt, print)


FULL = "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 20.00 MiB."


@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        ([f"[rank1]: {FULL}", "torch.distributed.elastic.multiprocessing.errors.ChildFailedError: "], "gpu"),
        (["RuntimeError: CUDA error: out of memory", "Compile with `TORCH_USE_CUDA_DSA`"], "gpu"),
        (["RuntimeError: CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`"], "gpu"),
        (["jaxlib.xla_extension.XlaRuntimeError: RESOURCE_EXHAUSTED: Out of memory while trying"], "gpu"),
        ([FULL, "Trying a smaller batch", "KeyError: 'label'"], "exit_code"),
        (["MemoryError"], "exit_code"),
        (["RuntimeError: DefaultCPUAllocator: can't allocate memory"], "exit_code"),
    ],
)
def test_only_a_last_error_about_the_gpus_memory_is_taken_for_it(lines, cause):
    assert diagnosed(exit_failure(1), lines)["cause"].startswith(cause)
