"""The project's pages, and what they hold."""

import re
import shlex
from pathlib import Path

ROOT = Path(__file__).parents[2]
PAGES = sorted(
    page
    for pattern in ("README.md", "docs/**/*.md", "examples/*/*.md", "services/*/*.md", "web/README.md")
    for page in ROOT.glob(pattern)
)

_BLOCK = re.compile(r"^( *)```(\w*)\n(.*?)^ *```", re.DOTALL | re.MULTILINE)
_COMMAND = re.compile(r"(?:^(?:\$ )?(?:\w+=\S+ )*(?:\S*bin/)?|[|&] )crossdock (.+)", re.MULTILINE)


def blocks(page, *languages):
    found = _BLOCK.findall(page.read_text())
    return [re.sub(rf"(?m)^{indent}", "", text) for indent, language, text in found if language in languages]


def prose(page):
    return _BLOCK.sub("", page.read_text())


def anchors(page):
    """As GitHub makes them."""
    headings = re.findall(r"(?m)^#+ (.*)", prose(page))
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def commands(page):
    """The words after each `crossdock`, without a synopsis's brackets."""
    text = "\n".join([*blocks(page, "sh", "console", ""), *re.findall(r"`([^`]+)`", prose(page))])
    text = re.sub(r'"\$\((.*)\)"', r"\n\1\n", re.sub(r"\\\n *", "", text))
    for found in _COMMAND.findall(text):
        line = re.split(r" {2,}| \| | && ", found)[0]
        yield shlex.split(re.sub(r"[][]|\.\.\.", " ", line), comments=True)
