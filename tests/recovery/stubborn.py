"""Ignores SIGTERM, and never ends its first attempt by itself."""

import signal
import time

from crossdock import Task

if len(Task.init().export_task()["attempts"]) == 1:
    signal.signal(signal.SIGTERM, lambda *_: print("ignoring SIGTERM", flush=True))
    print("holding", flush=True)
    time.sleep(600)
