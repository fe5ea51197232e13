"""The systemd user unit of a launcher. Those in deploy/systemd are this text, for a usual place of the files."""

import os
import re
import socket
import sys
from pathlib import Path

from crossdock.errors import Invalid

_UNIT = """\
[Unit]
Description=Crossdock's {launcher}
# It keeps trying for as long as it takes, as when the home folder is mounted late.
StartLimitIntervalSec=0
{condition}
[Service]
ExecStart={command}
WorkingDirectory=/
Restart=on-failure
RestartSec=5
{particulars}
[Install]
WantedBy=default.target
"""
_OF_A_HOST = """\
# Jobs run in this unit's control group. They outlive a stop or a restart, and the next launcher finds them.
KillMode=process
# A job that runs out of memory takes nothing else with it.
OOMPolicy=continue
TasksMax=infinity
"""
_OF_OTHERS = """\
# Jobs are the cluster's own, so they outlive a stop or a restart. The launcher may finish what it has begun.
KillMode=mixed
TimeoutStopSec=30
"""


def text(launcher: str, command: str, condition: str = "") -> str:
    particulars = _OF_A_HOST if launcher == "host-launcher" else _OF_OTHERS
    return _UNIT.format(launcher=launcher, command=command, condition=condition, particulars=particulars)


def install(launcher: str, cluster: str, file: Path) -> Path:
    """Writes a unit that runs this Python on that file, and returns its path."""
    if not re.fullmatch(r"[\w.-]+", cluster, re.ASCII):
        raise Invalid(f"{file} does not name its cluster", "Make it with `crossdock cluster join`.")
    words = [sys.executable, "-m", "crossdock", "launcher", "run", str(file)]
    condition = f"# Other machines may share this home folder.\nConditionHost={socket.gethostname()}\n"
    folder = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config", "systemd", "user")
    unit, written = folder / f"crossdock-{cluster}.service", text(launcher, _command_line(words), condition)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        unit.write_text(written)
    except OSError as error:
        raise Invalid(f"cannot write {unit}: {error.strerror}") from None
    return unit


def _command_line(words: list[str]) -> str:
    if odd := [word for word in words if not word.isprintable() or re.search(r"""["'\\$]""", word)]:
        raise Invalid(f"systemd cannot be given the path {odd[0]!r}", "Use one with no quote, \\ or $ in it.")
    return " ".join(f'"{word}"' if " " in word else word for word in words).replace("%", "%%")
