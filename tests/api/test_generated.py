"""No request makes a service fail. `make fuzz-api` is the long run."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.api.generated import UNSHARE

pytestmark = [pytest.mark.slow, pytest.mark.timeout(1800)]


def test_no_generated_request_and_no_known_bad_value_gets_a_500():
    if not shutil.which("unshare") or subprocess.call([*UNSHARE, "true"]):
        pytest.skip("generated URLs need a network namespace")
    command = [sys.executable, "-m", "tests.api.generated"]
    done = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr[-2000:]
