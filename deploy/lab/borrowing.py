"""`make lab-borrowing`: examples/borrowing on the labs. Arguments go to its script."""

import subprocess
import sys
from pathlib import Path
from typing import Any

import yaml

from crossdock_embedded import tour
from deploy.lab import demo

EXAMPLE = Path(__file__).parents[2] / "examples" / "borrowing"


def main() -> None:
    with demo.installation(_setup):
        tour.step("Running examples/borrowing/borrow.py")
        status = subprocess.run([sys.executable, EXAMPLE / "borrow.py", *sys.argv[1:]]).returncode
    sys.exit(status)


def _setup(clusters: dict[str, Any]) -> dict[str, Any]:
    """The example's own, with the labs in place of its clusters."""
    setup: dict[str, Any] = yaml.safe_load((EXAMPLE / "setup.yaml").read_text())
    for name, stated in setup["clusters"].items():
        setup["clusters"][name] = clusters[name] | {"capacity": stated["capacity"]}
    setup["queues"]["anywhere"]["targets"][1] |= demo.OFFLINE_HUB
    return setup


if __name__ == "__main__":
    main()
