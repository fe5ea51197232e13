"""Reads what a spool folder holds, and runs scripts that write to one."""

import os
import subprocess
import sys
import textwrap

from crossdock._tracking import records
from crossdock._tracking.spool import SUFFIX

PRELUDE = """
import os, sys
from crossdock._tracking.console import Console, capture_output
from crossdock._tracking.logger import Logger
from crossdock._tracking.spool import Spool
spool = Spool(sys.argv[1])
log = Logger(spool)
"""


def spooled(folder, kind):
    found = [
        records.decode(record)
        for path in sorted(folder.glob(f"*{SUFFIX}"))
        for record in records.scan(path.read_bytes(), whole=True).records
    ]
    return [record for record in found if isinstance(record, kind)]


def points(folder):
    """`{series: [(step, value)]}`."""
    found = {}
    for record in spooled(folder, records.Scalars):
        found.setdefault(record.series, []).extend(zip(record.steps, record.values, strict=True))
    return found


def printed(folder, stream=None):
    lines = spooled(folder, records.Lines)
    return "".join(record.text + record.end for record in lines if stream in (None, record.stream))


def start_script(folder, source, **options):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONUNBUFFERED"}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    command = [sys.executable, "-c", PRELUDE + textwrap.dedent(source), folder]
    return subprocess.Popen(command, text=True, env=environment, **pipes | options)


def run_script(folder, source, status=0, **options):
    with start_script(folder, source, **options) as process:
        out, err = process.communicate(timeout=60)
    assert process.returncode == status, err
    return out, err
