"""Someone who runs scripts with the real client."""

import json
import os
import socket
import subprocess
import sys
import textwrap

from crossdock import _clearml
from crossdock._api import Api
from crossdock._credentials import Credentials

_SAY = "import json as _json\ndef say(value): print('\\n=' + _json.dumps(value, default=str), flush=True)\n"


class Person:
    def __init__(self, stack, folder, team="red", user="ada", role="member"):
        assert [name for _, name in socket.if_nameindex()] == ["lo"], "the client must have no route out"
        self.stack, self.team = stack, team
        self.home, self.folder = folder / "home", folder / "work"
        for each in (self.home, self.folder):
            each.mkdir(parents=True)
        self.token = stack.api.post("/tokens", {"team": team, "user": user, "role": role})["token"]
        self.api = Api(Credentials(stack.url, self.token, stack.ca_file), patience=30)
        own = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith(("CLEARML_", "CROSSDOCK_"))
        }
        self.env = own | {"HOME": str(self.home), "TMPDIR": str(folder)} | self._settings()

    def _settings(self):
        settings = self.home / "settings.conf"
        settings.write_text("sdk.development.report_use_subprocess: false\n")
        return _clearml.variables(self.api.credentials) | {"CLEARML_CONFIG_FILE": str(settings)}

    def start(self, source, *arguments, name="script.py", env=None):
        """Write the script into the person's folder and start it. It has `say`, for `said`."""
        (self.folder / name).write_text(_SAY + textwrap.dedent(source))
        return subprocess.Popen(
            [sys.executable, name, *map(str, arguments)],
            cwd=self.folder,
            env=self.env | (env or {}),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )

    def run(self, source, *arguments, check=True, timeout=150, **options):
        """All that the script printed."""
        with self.start(source, *arguments, **options) as process:
            try:
                printed = process.communicate(timeout=timeout)[0]
            except subprocess.TimeoutExpired:
                process.kill()
                raise AssertionError(f"the script did not end:\n{process.communicate()[0]}") from None
        assert not (check and process.returncode), f"exit status {process.returncode}\n{printed}"
        assert not (check and "Exception in thread" in printed), printed
        return printed

    def ask(self, source, *arguments, **options):
        """The last value that the script gave to `say`."""
        printed = self.run(source, *arguments, **options)
        assert said(printed), printed
        return said(printed)[-1]


def said(printed):
    return [
        json.loads(line[1:]) for line in printed.splitlines() if line.startswith("=") and line[1:2] != "="
    ]
