"""Runs the benchmarks, and writes their tables between the marks in docs/benchmarks.md."""

import os
import platform
import re
from pathlib import Path

import psutil

from benchmarks import first_line, footprint, installation

PAGE = Path(__file__).parents[1] / "docs" / "benchmarks.md"


def _machine() -> str:
    info = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    memory = psutil.virtual_memory().total / 2**30
    return (
        f"Measured on {os.cpu_count()} cores ({model[1] if model else platform.machine()}) and {memory:.0f} GiB, "
        f"with {platform.system()} and Python {platform.python_version()}."
    )


def _table(rows: list[tuple[str, ...]]) -> str:
    lines = [f"| {' | '.join(row)} |" for row in rows]
    return "\n".join([lines[0], "|---" * len(rows[0]) + "|", *lines[1:]])


def _publish(name: str, text: str) -> None:
    print(text, end="\n\n", flush=True)
    marked = re.compile(rf"(<!-- {name} -->\n).*?(<!-- end -->)", re.DOTALL)
    PAGE.write_text(marked.sub(lambda found: f"{found[1]}{text}\n{found[2]}", PAGE.read_text()))


def main() -> None:
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # Warm means with bytecode, as any installed package has.
    with installation.running() as measured:
        _publish("machine", _machine())
        _publish("first-line", _table(first_line.measure(measured)))
        _publish("footprint", _table(footprint.measure(measured)))


if __name__ == "__main__":
    main()
