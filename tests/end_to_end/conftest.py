import subprocess
import sys

import pytest


@pytest.fixture(scope="session")
def wheel(tmp_path_factory, pytestconfig):
    folder = tmp_path_factory.mktemp("dist")
    build = [sys.executable, "-m", "hatchling", "build", "--target=wheel", f"--directory={folder}"]
    subprocess.run(build, cwd=pytestconfig.rootpath, check=True, capture_output=True)
    [built] = folder.iterdir()
    return built
