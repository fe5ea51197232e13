"""The programs that a workbench can run. Each listens on a Unix socket, and opens no port to the node's other users."""

from __future__ import annotations

import json
import os
import shutil
import sys
from collections.abc import Callable
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from crossdock._credentials import cache_dir
from crossdock.errors import Invalid

COMMAND_LINE = ("rich>=13", "typer>=0.15", "pip")
"""What `crossdock` and `pip` need in a workbench's terminal."""

_CODE_SERVER = "code-server>=4.90"
_NOT_IN_JUPYTER = ("@jupyterlab/apputils-extension:announcements", "@jupyterlab/debugger-extension")
"""The debugger would take orders from anyone on the node, at a TCP port."""
_FIRST_VSCODE_SETTINGS = {
    "telemetry.telemetryLevel": "off",
    "update.mode": "none",
    "extensions.autoCheckUpdates": False,
    "extensions.autoUpdate": False,
    "workbench.enableExperiments": False,
    "chat.disableAIFeatures": True,
    "remote.autoForwardPorts": False,
    "workbench.secondarySideBar.defaultVisibility": "hidden",
}


class Setting(NamedTuple):
    home: Path
    python: Path
    """The user's own."""
    private: Path
    """A short path that only this Unix user can enter."""
    logdir: str
    say: Callable[[str], None]

    @property
    def socket(self) -> str:
        return str(self.private / "program")


Start = tuple[list[str], dict[str, str]]
"""A command, and its further variables."""


class Program(NamedTuple):
    title: str
    requirements: tuple[str, ...]
    start: Callable[[Setting], Start]
    ready_path: str
    kernels_path: str | None = None
    description: str = ""


def _write_once(path: Path, settings: object) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with suppress(FileExistsError), path.open("x") as file:
        json.dump(settings, file, indent=2)


def _jupyter(setting: Setting) -> Start:
    own = setting.private / "jupyter"
    argv = [str(setting.python), "-m", "ipykernel_launcher", "-f", "{connection_file}"]
    _write_once(
        own / "kernels/python3/kernel.json", {"argv": argv, "display_name": "Python 3", "language": "python"}
    )
    _write_once(
        own / "labconfig/page_config.json", {"disabledExtensions": dict.fromkeys(_NOT_IN_JUPYTER, True)}
    )
    options = {
        "ServerApp.sock": setting.socket,
        "ServerApp.root_dir": setting.home,
        "ServerApp.allow_root": True,
        "ServerApp.open_browser": False,
        "ServerApp.log_level": "ERROR",
        "LabApp.log_level": "ERROR",
        # Only requests that the gateway has checked reach the socket, and it passes no cookies.
        "IdentityProvider.token": "",
        "ServerApp.disable_check_xsrf": True,
        "ServerApp.allow_remote_access": True,
        # Anyone on the node could read a kernel's output from its TCP ports.
        "KernelManager.transport": "ipc",
        "LabApp.news_url": None,
        "LabApp.check_for_updates_class": "jupyterlab.NeverCheckForUpdate",
        "LabApp.extension_manager": "readonly",
    }
    prefix = _jupyter_prefix()
    env = {
        "JUPYTER_RUNTIME_DIR": str(setting.private),
        "JUPYTER_PATH": f"{own}{os.pathsep}{prefix / 'share/jupyter'}",
        "JUPYTER_CONFIG_PATH": f"{own}{os.pathsep}{prefix / 'etc/jupyter'}",
        "JUPYTERLAB_DIR": str(prefix / "share/jupyter/lab"),
    }
    return [
        sys.executable,
        "-m",
        "jupyterlab",
        *(f"--{name}={value}" for name, value in options.items()),
    ], env


def _jupyter_prefix() -> Path:
    """The environment's or, if the image ships JupyterLab, the image's."""
    spec = find_spec("jupyterlab")
    parents = Path(spec.origin).parents if spec and spec.origin else ()
    return next((each for each in parents if (each / "share/jupyter/lab").is_dir()), Path(sys.prefix))


def _tensorboard(setting: Setting) -> Start:
    logdir = setting.home / setting.logdir
    if not logdir.is_dir():
        setting.say(f"warning: there is no folder {logdir} yet")
    return [sys.executable, "-m", "crossdock._workbench.tensorboard_server", setting.socket, str(logdir)], {}


def _vscode(setting: Setting) -> Start:
    _write_once(setting.home / ".local/share/code-server/User/settings.json", _FIRST_VSCODE_SETTINGS)
    options = [
        *("--socket", setting.socket, "--session-socket", str(setting.private / "sessions")),
        *("--auth", "none", "--config", os.devnull, "--log", "warn"),
        *("--disable-telemetry", "--disable-update-check", "--disable-proxy"),
        *("--disable-getting-started-override", "--ignore-last-opened"),
    ]
    return [*_code_server(setting.say), *options, str(setting.home)], {
        "XDG_RUNTIME_DIR": str(setting.private)
    }


def _code_server(say: Callable[[str], None]) -> list[str]:
    if found := shutil.which("code-server"):
        return [found]
    from crossdock._environment import machine
    from crossdock._workbench import conda

    prefix = cache_dir() / "programs" / f"code-server-{sys.platform}-{machine.architecture()}"
    if not prefix.exists():
        say("fetching code-server from conda-forge")
    try:
        # The package's own script would take any Node.js from PATH, and keep extensions outside the home.
        node = conda.install(prefix, _CODE_SERVER) / "node"
        return [str(node), str(prefix / "share/code-server/out/node/entry.js")]
    except Exception as error:  # rattler's errors have no common base.
        raise Invalid(
            f"code-server is not on PATH, and could not be fetched from conda-forge: {error}",
            "Use an image or a module that has it, or set CONDA_CHANNEL_ALIAS to the site's mirror.",
        ) from None


PROGRAMS = {
    "jupyter": Program(
        "JupyterLab",
        ("jupyterlab>=4.2", "jupyter-server>=2.15"),
        _jupyter,
        "/api/status",
        "/api/kernels",
        description="Notebooks, terminals and a file browser.",
    ),
    "tensorboard": Program(
        "TensorBoard",
        ("tensorboard>=2.17", "setuptools<81"),  # TensorBoard 2.20 still imports pkg_resources.
        _tensorboard,
        "/data/runs",
        description="Shows the event files in a volume, or in your home.",
    ),
    "vscode": Program(
        "VS Code",
        ("py-rattler>=0.15",),
        _vscode,
        "/healthz",
        description="An editor with terminals and extensions, by code-server.",
    ),
}
