"""Runs one of web/'s scripts for the Makefile, having fetched Node.js and the packages if need be."""

import argparse
import fcntl
import hashlib
import os
import subprocess
import sys
from pathlib import Path

from deploy.lab import programs
from deploy.packaging import ui_hook

ROOT = Path(__file__).parents[2]
WEB = ROOT / "web"


def with_node() -> dict[str, str]:
    """This process's environment, with conda-forge's Node.js if the machine's will not do."""
    env = dict(os.environ)
    try:
        ui_hook.find_npm(env)
    except ui_hook.CannotBuild:
        env["PATH"] = f"{programs.conda('node', 'nodejs=24')}{os.pathsep}{env['PATH']}"
    return env


def run(script: str, needed: bool) -> None:
    if script == "build" and ui_hook.is_built(ROOT):
        return
    env = with_node() if needed else dict(os.environ)
    npm, sources = ui_hook.find_npm(env), ui_hook.digest(ROOT)
    _install(npm, env, patient=needed)
    subprocess.run([npm, "run", "--silent", script], cwd=WEB, env=env, check=True)
    if script == "build":
        ui_hook.stamp(ROOT, sources)


def _install(npm: str, env: dict[str, str], patient: bool) -> None:
    marker = WEB / "node_modules" / ".crossdock-lock"
    with (WEB / "package-lock.json").open("rb") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # The Makefile runs scripts side by side.
        wanted = hashlib.sha256(lock.read()).hexdigest()
        if not marker.exists() or marker.read_text() != wanted:
            if not patient:
                ui_hook.require_an_answer(npm, WEB)
            command = [npm, *ui_hook.INSTALL, *(() if patient else ui_hook.IMPATIENT)]
            subprocess.run(command, cwd=WEB, env=env, check=True)
            marker.write_text(wanted)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("script", choices=("build", "lint", "format", "test"))
    parser.add_argument(
        "--if-possible", action="store_true", help="Fetch no Node.js, and only warn of a failure."
    )
    given = parser.parse_args()
    try:
        run(given.script, needed=not given.if_possible)
    except (ui_hook.CannotBuild, subprocess.CalledProcessError) as error:
        if not given.if_possible:
            sys.exit(f"web/: {error}")
        print(f"Going on without the web UI, which `make web` adds: {error}", file=sys.stderr)


if __name__ == "__main__":
    main()
