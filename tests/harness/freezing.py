"""Stops a process for a while, as a hung machine would."""

import os
import signal
from contextlib import contextmanager


@contextmanager
def frozen(pid):
    os.kill(pid, signal.SIGSTOP)
    try:
        yield
    finally:
        os.kill(pid, signal.SIGCONT)
