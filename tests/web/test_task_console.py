"""A task's console in the browser."""

import itertools
import re
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.web.checks import axe

_PRINTS_AS_TOLD = """
import os, sys, time
printed = 0
while True:
    wanted = int(os.readlink(sys.argv[1]))
    for printed in range(printed + 1, wanted + 1):
        print(f"line {printed}.")
    sys.stdout.flush()
    time.sleep(0.05)
"""
_TOP_ROW = """(log) => [...log.querySelectorAll("[data-line]")]
    .find((row) => row.getBoundingClientRect().top >= log.getBoundingClientRect().top).textContent"""


class Printer:
    """A running task that prints numbered lines up to the number that it is told."""

    def __init__(self, stack, folder):
        self._link = folder / "wanted"
        self.print_to(1)
        self.id = stack.submit(["python", "-c", _PRINTS_AS_TOLD, str(self._link)])

    def print_to(self, number):
        self._link.with_name("next").symlink_to(str(number))
        self._link.with_name("next").replace(self._link)


def line(page, number):
    return page.get_by_role("log").get_by_text(f"line {number}.", exact=True)


def numbers_drawn(page):
    texts = page.get_by_role("log").locator("[data-stream=stdout]").all_text_contents()
    return [int(text.split()[1].rstrip(".")) for text in texts]


def test_a_long_console_is_searched_on_the_server_and_paged_backwards(stack, page):
    task = stack.submit("for n in range(1, 20_001): print(f'line {n}.')")
    stack.wait(task, "completed")
    page.goto(f"/tasks/{task}/console")
    log = page.get_by_role("log")
    expect(line(page, 20_000)).to_be_in_viewport()
    assert len(numbers_drawn(page)) < 100

    height = log.evaluate("(log) => { log.scrollTop = 0; return log.scrollHeight }")
    page.wait_for_function("([log, was]) => log.scrollHeight > was", arg=[log.element_handle(), height])
    expect(line(page, 19_610)).to_be_in_viewport()
    drawn = numbers_drawn(page)
    assert drawn[0] < 19_595
    assert all(b - a == 1 for a, b in itertools.pairwise(drawn))

    page.get_by_label("Search the console").fill("LINE 7777.")
    page.get_by_role("region", name="Matches").get_by_role("button", name="line 7777.").click()
    expect(log.locator("[aria-current]")).to_have_text("line 7777.")
    expect(line(page, 7774)).to_be_in_viewport()
    page.reload()
    expect(line(page, 7777)).to_be_in_viewport()
    page.get_by_label("Match letter case").click()
    expect(page.get_by_text("No line matches")).to_be_visible()

    page.get_by_role("button", name="Go to the start").click()
    expect(line(page, 1)).to_be_in_viewport()
    page.get_by_role("button", name="Go to the end").click()
    expect(line(page, 20_000)).to_be_in_viewport()
    with page.expect_download() as saved:
        page.get_by_label("Download the console").click()
    assert Path(saved.value.path()).read_text().count("line ") == 20_000


@pytest.mark.slow
@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_colours_and_progress_bars_are_drawn_as_readable_text(stack, visit, scheme):
    task = stack.submit(r"""
import sys, time
for tens in (30, 40, 90):
    print(*(f"\033[{tens + n}mcolour {tens + n}\033[0m" for n in range(8)))
print("<b>as written</b>", flush=True)
for share in (10, 50, 100):
    print(f"\rprogress {share}%", end="", file=sys.stderr, flush=True)
    time.sleep(0.6)
print(file=sys.stderr)
""")
    stack.wait(task, "completed")
    page = visit(stack.url, stack.api, scheme=scheme).look_at(f"/tasks/{task}/console")
    log = page.get_by_role("log")
    expect(log.get_by_text("<b>as written</b>")).to_be_visible()
    expect(log.get_by_text("progress")).to_have_text(["progress 100%"])
    red, green = (
        log.get_by_text(f"colour {code}").evaluate("(span) => getComputedStyle(span).color")
        for code in (31, 32)
    )
    assert red != green
    axe(page)

    page.get_by_label("Stream").select_option("stderr")
    expect(log.locator("[data-line]")).to_have_text(["progress 100%"])


@pytest.mark.slow
def test_it_follows_in_bounded_memory_until_the_reader_scrolls(stack, page, tmp_path):
    printer = Printer(stack, tmp_path)
    page.goto(f"/tasks/{printer.id}/console")
    log = page.get_by_role("log")
    for number in (1, 3000, 6000, 9000, 60_000, 64_000):
        printer.print_to(number)
        expect(line(page, number)).to_be_in_viewport()
        assert log.evaluate("(log) => log.scrollHeight") < 5100 * 20

    log.hover()
    page.mouse.wheel(0, -300)
    expect(page.get_by_text("not following")).to_be_visible()
    top = log.evaluate(_TOP_ROW)
    total = page.get_by_text(re.compile(r"^[\d,]+ lines in all"))
    before = total.text_content()
    printer.print_to(66_000)
    expect(total).not_to_have_text(before)
    assert 64_000 < int(re.sub(r"\D", "", total.text_content())) < 67_000
    assert log.evaluate(_TOP_ROW) == top

    page.get_by_role("button", name="Go to the end").click()
    expect(line(page, 66_000)).to_be_in_viewport()
    stack.api.post("/tasks/{task_id}/abort", {}, task_id=printer.id)


@pytest.mark.slow
def test_no_line_is_lost_or_repeated_when_the_gateway_dies(start_stack, visit, tmp_path):
    stack = start_stack(split=True)
    printer = Printer(stack, tmp_path)
    page = visit(stack.url, stack.api).look_at(f"/tasks/{printer.id}/console")
    printer.print_to(5)
    expect(line(page, 5)).to_be_visible()

    stack.kill("gateway")
    printer.print_to(15)
    expect(page.get_by_text("reconnecting", exact=True)).to_be_visible()
    expect(line(page, 15)).to_be_visible(timeout=90_000)
    assert numbers_drawn(page) == list(range(1, 16))
    expect(page.get_by_text("following", exact=True)).to_be_visible()
