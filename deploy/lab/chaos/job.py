"""Every task's program. It notes all that it does in a file of the ledger, which Crossdock knows nothing of."""

import hashlib
import json
import os
import signal
import sys
import time
from pathlib import Path

from crossdock import OutputModel, Task

JOB = json.loads(os.environ["CHAOS_JOB"])
LEDGER = Path(os.environ["CHAOS_LEDGER"])
RUN = os.urandom(6).hex()
FAILURE = 3

_book = os.open(LEDGER / f"{JOB['name']}.{RUN}", os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o644)


def note(**facts: object) -> None:
    os.write(_book, json.dumps({"at": time.time(), **facts}).encode() + b"\n")


def leave(status: int) -> None:
    note(status=status)
    sys.exit(status)


def main() -> None:
    env = os.environ
    note(
        task_id=env["CROSSDOCK_TASK_ID"], attempt_id=env["CROSSDOCK_ATTEMPT_ID"], cluster=env["CHAOS_CLUSTER"]
    )
    first = len(list(LEDGER.glob(f"{JOB['name']}.*"))) == 1
    task = Task.init()
    signal.signal(signal.SIGTERM, lambda number, _: leave(128 + number))
    for step in range(JOB["lines"]):
        line, value = f"chaos {RUN} {step} {os.urandom(8).hex()}", int.from_bytes(os.urandom(4), "big") / 8
        print(line, flush=True)
        task.get_logger().report_scalar("chaos", RUN, value, step)
        note(line=line, value=value)
        time.sleep(JOB["seconds"] / JOB["lines"])
    if JOB["model_bytes"]:
        weights = os.urandom(JOB["model_bytes"])
        Path("weights").write_bytes(weights)
        model = OutputModel(task=task, name=JOB["name"])
        note(offered=hashlib.sha256(weights).hexdigest())
        model.update_weights("weights")
        note(model_id=model.id)
    while JOB["fate"] == "be aborted":
        time.sleep(0.5)
        note()
    leave(FAILURE if JOB["fate"] == "fail" or (JOB["fate"] == "fail once" and first) else 0)


if __name__ == "__main__":
    main()
