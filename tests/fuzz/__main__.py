"""A coverage-guided run of Atheris over each parser: `make fuzz`.

What it learns stays in `.fuzz/corpus` for the next run. An input that breaks a parser, hangs it or fills its memory
goes to tests/fuzz/found, where the tests try it from then on.
"""

import argparse
import io
import os
import re
import subprocess
import sys
from contextlib import redirect_stderr
from pathlib import Path

FOLDER = Path(".fuzz")
FOUND = Path(__file__).with_name("found")
_BOUNDS = ["-timeout=20", "-rss_limit_mb=1024", "-max_len=16384"]


def fuzz_each(names, seconds):
    """Instrumenting takes seconds, so it is done once, and each target gets a fork."""
    import atheris

    packages = [
        path.name
        for pattern in ("proto", "libs/*", "services/*", "deploy/*")
        for path in Path().glob(f"{pattern}/crossdock*")
    ]
    with (
        atheris.instrument_imports(include=packages, enable_loader_override=False),
        redirect_stderr(io.StringIO()),  # It names each module.
    ):
        from tests.fuzz import sdk_targets, service_targets  # noqa: F401
    from tests.fuzz.target import SPLICES, TARGETS

    if unknown := set(names) - TARGETS.keys():
        sys.exit(f"there is no target {min(unknown)}; choose from {', '.join(TARGETS)}")
    words = FOLDER / "words"
    escaped = ("".join(f"\\x{byte:02x}" for byte in splice[:64]) for splice in SPLICES)
    words.write_text("".join(f'"{word}"\n' for word in escaped))
    broken = 0
    for name in names or TARGETS:
        corpus, log = FOLDER / "corpus" / name, FOLDER / f"{name}.log"
        corpus.mkdir(parents=True, exist_ok=True)
        for number, sample in enumerate(TARGETS[name].samples):
            (corpus / f"sample-{number}").write_bytes(sample)
        if not (child := os.fork()):
            output = os.open(log, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o644)
            for stream in (1, 2):
                os.dup2(output, stream)
            options = [f"-max_total_time={seconds}", f"-dict={words}", f"-artifact_prefix={FOUND}/{name}."]
            atheris.Setup(
                [name, str(corpus), *options, *_BOUNDS, "-print_final_stats=1"], TARGETS[name].__call__
            )
            atheris.Fuzz()
        failed = os.waitpid(child, 0)[1] != 0
        runs = re.findall(r"number_of_executed_units: (\d+)", log.read_text(errors="replace")) or [0]
        print(f"{name:24}{int(runs[-1]):>10,} inputs{f'   FAILED: see {log}' * failed}", flush=True)
        broken += failed
    return broken


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("names", nargs="*", help="of targets; default: all")
    parser.add_argument("--seconds", type=int, default=30, help="for each")
    options = parser.parse_args()
    packages = FOLDER / "packages"
    if not packages.exists():  # Apart from the locked ones: it has no build for some platforms.
        install = [
            Path(sys.executable).with_name("uv"),
            "pip",
            "install",
            "--quiet",
            "--python",
            sys.executable,
        ]
        subprocess.run([*install, "--target", packages, "atheris"], check=True)
    sys.path.append(str(packages))
    FOUND.mkdir(exist_ok=True)
    sys.exit(bool(fuzz_each(options.names, options.seconds)))


if __name__ == "__main__":
    main()
