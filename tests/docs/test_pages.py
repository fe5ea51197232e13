"""What a reader clicks or copies leads somewhere."""

import ast
import re

import pytest
import typer

from crossdock._cli.main import make_app
from tests.docs import pages

each_page = pytest.mark.parametrize("page", pages.PAGES, ids=lambda page: str(page.relative_to(pages.ROOT)))


@pytest.fixture(scope="module")
def cli():
    return typer.main.get_command(make_app())


def broken_links(page):
    for link in re.findall(r"\]\((?!https?:)([^)]+)\)", pages.prose(page)):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in pages.anchors(target)):
            yield link


def unknown_words(command, words):
    words = list(words)
    while hasattr(command, "commands") and words and not words[0].startswith("-"):
        if (word := words.pop(0)) not in command.commands:
            return [word]
        command = command.commands[word]
    known = {"--help", *(name for each in command.params for name in (*each.opts, *each.secondary_opts))}
    own = words[: words.index("--")] if "--" in words else words
    return [word for word in own if re.match("--?[a-z]", word) and word.partition("=")[0] not in known]


@each_page
def test_links_commands_and_python_are_sound(page, cli):
    assert list(broken_links(page)) == []
    assert [(words, wrong) for words in pages.commands(page) if (wrong := unknown_words(cli, words))] == []
    for code in pages.blocks(page, "python"):
        ast.parse(code)


def test_the_checks_find_faults(tmp_path, cli):
    page = tmp_path / "page.md"
    page.write_text(
        "# A `b`\n[1](#a-b) [2](#c) [3](gone.md) `crossdock task lst`\n"
        "```sh\ncrossdock run --wait \\\n  --gpu 1 -- python --any\n```\n"
    )
    assert list(broken_links(page)) == ["#c", "gone.md"]
    assert [unknown_words(cli, words) for words in pages.commands(page)] == [["--gpu"], ["lst"]]


def test_the_readme_leads_to_every_page():
    readme = (pages.ROOT / "README.md").read_text()
    assert [page.name for page in pages.ROOT.glob("docs/*.md") if f"(docs/{page.name}" not in readme] == []
