"""Requirements files in pip's format. Only their structure is read here; uv reads each requirement."""

from __future__ import annotations

import codecs
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from crossdock.errors import Invalid

SIZE_LIMIT = 1024**2
INCLUDE_LIMIT = 200

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_OPTION = re.compile(r"(?:--([a-z-]+)[\s=]*|-([a-z])\s*)(.*)")
_SHORT = {"r": "requirement", "c": "constraint", "e": "editable", "i": "index-url", "f": "find-links"}
_NAME = re.compile(r"([A-Za-z0-9][\w.-]*)\s*(?:$|[\[(<>=!~;@]|--)")
_VARIABLE = re.compile(r"\$\{([A-Z0-9_]+)\}")


@dataclass
class Requirements:
    """A file with all that it includes. Variables are not yet expanded."""

    lines: list[str] = field(default_factory=list)
    constraints: list[str] = field(default_factory=list)
    options: list[tuple[str, str]] = field(default_factory=list)
    """By their long names, which are also pip's settings: `index-url`, `find-links`, `pre`."""


def read_requirements(path: Path | str) -> str:
    """The file as text that can travel without it: what it includes with `-r` is written out in place."""
    lines = []
    for line, _ in _flatten(read_text(Path(path)), Path(path).parent, [], inline_constraints=False):
        lines.append(line + "\n")
    return "".join(lines)


def read_text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            data = file.read(SIZE_LIMIT + 1)
    except OSError as error:
        raise Invalid(
            f"cannot read the requirements file {path}: {error.strerror}",
            "Check its name, and that git does not ignore it.",
        ) from error
    encoding = next((name for mark, name in _MARKS if data.startswith(mark)), "utf-8-sig")
    if encoding == "utf-8-sig" and b"\0" in data[:2]:
        encoding = "utf-16-le" if data[0] else "utf-16-be"
    text = data.decode(encoding, errors="replace")  # Outside comments, requirements are ASCII.
    if len(data) > SIZE_LIMIT or "\0" in text:
        raise Invalid(f"{path} is not a text file of at most 1 MiB", "Name a requirements file.")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def parse(text: str, folder: Path) -> Requirements:
    parsed = Requirements()
    for line, constrains in _flatten(text, folder, [], inline_constraints=True):
        name, value = _option(line)
        if name in (None, "editable", "requirement", "constraint"):
            (parsed.constraints if constrains else parsed.lines).append(line)
        elif name:
            parsed.options.append((name, value))
    return parsed


def canonical(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


def name_of(line: str) -> str | None:
    """None for a path or URL that does not say what it holds."""
    match = _NAME.match(line) or re.search(r"[#&]egg=([\w.-]+)", line)
    return canonical(match[1]) if match else None


def expanded(text: str) -> str:
    return _VARIABLE.sub(lambda match: os.environ.get(match[1], match[0]), text)


def without_logins(text: str) -> str:
    return re.sub(r"(https?://)[^/\s]*@", r"\1", text)


def redacted(text: str) -> str:
    """Without the user, password and query of any URL."""
    return re.sub(r"(https?://[^\s?]*)\?[^\s#`)]*", r"\1", without_logins(text))


def _option(line: str) -> tuple[str | None, str]:
    match = _OPTION.fullmatch(line)
    if not match:
        return None, line
    return match[1] or _SHORT.get(match[2], match[2]), match[3].strip("\"'")


def _flatten(
    text: str, folder: Path, read: list[tuple[Path, bool]], inline_constraints: bool, constrains: bool = False
) -> Iterator[tuple[str, bool]]:
    """Each logical line, and whether it is a constraint. A file that is included twice is read once."""
    uncommented = (re.sub(r"(^|\s)#.*", "", line).strip() for line in text.lstrip("\ufeff").splitlines())
    for line in filter(
        None, map(str.strip, ("\n".join(uncommented) + "\n").replace("\\\n", " ").split("\n"))
    ):
        name, value = _option(line)
        if name not in ("requirement", "constraint") or "://" in value:
            yield line, constrains
            continue
        path = (folder / expanded(value)).resolve()
        included = (path, constrains or name == "constraint")
        if name == "constraint" and not inline_constraints:
            yield f"-c {os.path.relpath(path)}", True
        elif included not in read:
            read.append(included)
            if len(read) > INCLUDE_LIMIT:
                raise Invalid(f"the requirements include over {INCLUDE_LIMIT} files", "Merge some of them.")
            yield from _flatten(read_text(path), path.parent, read, inline_constraints, included[1])
