"""Reading the console backwards, from a line, and in pages of a given length."""

import random

import pytest

from crossdock._tracking.console_text import render
from crossdock._tracking.records import Lines
from crossdock_metrics_ingest.console_search import Search, vocabulary
from tests.metrics.test_service import Attempt, lines

PIECES = ["out", " of ", "Memory", "Straße", "\x1b[31m", "12", "é", "_", "step 3"]


@pytest.fixture
def attempt(stack):
    return Attempt.of_new_task(stack)


def numbers(page):
    return [line["number"] for line in page["lines"]]


def test_a_page_ends_before_a_line_or_at_a_limit(attempt):
    for _ in range(3):
        attempt.send(lines(*"abc"), Lines("stderr", "d", "\n", 0))

    assert numbers(attempt.read("console", before=7, tail=4)) == [3, 4, 5, 6]
    assert numbers(attempt.read("console", before=3, tail=9)) == [1, 2]
    assert numbers(attempt.read("console", before=11, tail=3, stream="stdout")) == [7, 9, 10]
    assert numbers(attempt.read("console", before=12, tail=1, stream="stderr")) == [8]
    assert numbers(attempt.read("console", before=1, wait=50)) == []
    page = attempt.read("console", after=2, limit=3)
    assert (numbers(page), page["after"], page["first"], page["total"]) == ([3, 4, 5], 5, 1, 12)
    page = attempt.read("console", search="b", limit=2)
    assert (numbers(page), page["after"]) == ([2, 6], 6)
    page = attempt.read("console", search="b", after=6, before=10)
    assert (numbers(page), page["after"]) == ([], 9)


def test_a_search_that_passes_over_runs_finds_what_reading_every_entry_does(attempt):
    chance = random.Random(2)
    for _ in range(40):
        ends = chance.choices(["\n", "", "\r"], [8, 2, 1], k=chance.randint(1, 3))
        texts = ["".join(chance.choices(PIECES, k=chance.randrange(4))) for _ in ends]
        sent = [Lines("stdout", text, end, 0) for text, end in zip(texts, ends, strict=True)]
        attempt.send(*sent, node=chance.randrange(2))
    everything = attempt.read("console")["lines"]

    matches = 0
    for text in ["out", "f mem", "STRASSE", "12", "ut of", "éS", "ßeout", "3out", "_", "absent"]:
        for ignore_case in (False, True):
            search = Search(text, ignore_case)
            expected = [hit for entry in everything for hit in search.take(entry)]
            query = {"search": text, "ignore_case": str(ignore_case).lower(), "limit": 5}
            pages = [attempt.read("console", **query)]
            while pages[-1]["after"] < len(everything):
                pages.append(attempt.read("console", after=pages[-1]["after"], **query))
            assert [line for page in pages for line in page["lines"]] == expected, text
            matches += len(list(render(expected, False)))
    assert matches > 50


def test_a_runs_vocabulary_is_its_words_as_shown():
    words = vocabulary(["step 1: Lo\x1b[1mss=0.5", "step 2: loss=0.4"], ["\n", "\r"])
    assert sorted(words.split()) == [b"loss", b"step"]
    assert vocabulary(["lo", "ss"], ["", "\n"]) is None
