import os
import subprocess
import sys

import pytest


@pytest.fixture(scope="session")
def wheel(tmp_path_factory, pytestconfig):
    """With no web UI, which would take npm."""
    folder = tmp_path_factory.mktemp("dist")
    build = [sys.executable, "-m", "hatchling", "build", "--target=wheel", f"--directory={folder}"]
    subprocess.run(
        build,
        cwd=pytestconfig.rootpath,
        env=os.environ | {"CROSSDOCK_BUILD_UI": "skip"},
        check=True,
        capture_output=True,
    )
    [built] = folder.iterdir()
    return built
