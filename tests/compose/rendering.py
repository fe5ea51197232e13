"""docker-compose.yml, as Compose itself reads it."""

import json
import os
import subprocess

from deploy.lab.images import ROOT
from deploy.lab.programs import conda


def rendered(**variables):
    """With every profile, and with no .env file or override of the developer's."""
    program = conda("compose", "docker-compose=5") / "docker-compose"
    options = [f"--file={ROOT}/docker-compose.yml", f"--env-file={os.devnull}", "--profile=*"]
    done = subprocess.run(
        [program, *options, "config", "--format=json"],
        env={"PATH": os.defpath, **variables},
        capture_output=True,
        text=True,
    )
    assert (done.returncode, done.stderr) == (0, "")
    return json.loads(done.stdout)
