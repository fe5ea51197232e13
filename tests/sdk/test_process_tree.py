"""The way of listing processes that macOS needs."""

import os
import subprocess

from crossdock._runner import process_tree


def test_ps_shows_a_child_as_proc_does():
    with subprocess.Popen(["sleep", "60"], start_new_session=True) as child:
        expected = (child.pid, os.getpid(), child.pid)
        seen = [expected in listing() for listing in (process_tree._from_ps, process_tree._living)]
        child.kill()
    assert seen == [True, True]
