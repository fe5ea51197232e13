"""The folder through which a later host-launcher knows a job."""

import os

import pytest

from crossdock_host_launcher.job_folder import JobFolder

FILES = ("token", "gpus", "lock", "log", "exit", "work/a", "work/b")


class Killed(BaseException):
    pass


@pytest.mark.parametrize("order", [False, True])
@pytest.mark.parametrize("deletions", range(1, len(FILES)))
def test_a_launcher_that_dies_while_it_removes_a_job_leaves_no_token_or_work_unknown(
    tmp_path, monkeypatch, deletions, order
):
    folder = JobFolder(tmp_path / "job")
    folder.work.mkdir(parents=True)
    for name in sorted(FILES, reverse=order):
        (folder.path / name).touch()
    unlink, left = os.unlink, iter(range(deletions))

    def unlink_or_die(*arguments, **options):
        if next(left, None) is None:
            raise Killed
        unlink(*arguments, **options)

    with monkeypatch.context() as patch:
        patch.setattr(os, "unlink", unlink_or_die)
        with pytest.raises(Killed):
            folder.remove()

    assert folder.started() or not (folder.token_file.exists() or folder.work.exists())
    folder.remove()
    assert not folder.path.exists()
