"""Every module of tests/harness is a plugin, so that its fixtures are at hand everywhere."""

from pathlib import Path

import pytest

pytest.register_assert_rewrite("tests.harness")

pytest_plugins = [
    f"tests.harness.{path.stem}" for path in sorted(Path(__file__).parent.glob("tests/harness/[!_]*.py"))
]
