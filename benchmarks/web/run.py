"""Opens each page in Chromium, at the two sizes in turn."""

import json
import re
import statistics
import tempfile
import time
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import psutil
from playwright.sync_api import Browser, Page, Request

import crossdock_gateway
from benchmarks.load import Options, Table, own_seconds, say
from benchmarks.web import site
from benchmarks.web.views import LARGE, OTHERS, View
from deploy.lab import browser as chromium

_ROUNDS = 5
_QUIET = 0.3
_PATIENCE = 60
_WATCHER = Path(__file__).with_name("watcher.js").read_text()
_STAYS_OPEN = re.compile(r"/api/v1/changes|[?&]wait=[1-9]")


class Visits:
    """A user who is signed in to one site, and whose browser has nothing in its cache at any visit."""

    def __init__(self, browser: Browser, visited: site.Site) -> None:
        self._browser, self._site = browser, visited
        with browser.new_context() as context:
            page = context.new_page()
            page.goto(visited.api.post("/sign-in-links", {})["url"])
            page.wait_for_url("**/projects")
            self._signed_in = context.storage_state()

    def milliseconds(self, view: View) -> float:
        points = self._site.points
        path = view.path.format(**self._site.ids, tenth=points // 10, middle=points // 2)
        with self._browser.new_context(
            storage_state=self._signed_in, viewport={"width": 1440, "height": 1000}
        ) as context:
            context.add_init_script(f"({_WATCHER})({json.dumps(view._asdict())})")
            page = context.new_page()
            _until_idle()
            return _until_settled(page, self._site.url + path)


def _until_idle() -> None:
    """A new window takes half a second of a core to build its own toolbar, which is no part of the page."""
    for _ in range(50):
        before = _processor_seconds()
        time.sleep(0.2)
        if abs(_processor_seconds() - before) < 0.015:
            return


def _processor_seconds() -> float:
    return sum(map(own_seconds, psutil.Process().children(recursive=True)))


def _until_settled(page: Page, url: str) -> float:
    """By the page's own clock. Waiting until all is quiet shows that nothing was still to come."""
    loading: set[Request] = set()
    began = active_at = time.monotonic()

    def on_request(request: Request) -> None:
        if not _STAYS_OPEN.search(request.url):
            loading.add(request)

    def on_end(request: Request) -> None:
        nonlocal active_at
        active_at = time.monotonic()
        loading.discard(request)

    page.on("request", on_request)
    page.on("requestfinished", on_end)
    page.on("requestfailed", on_end)
    page.goto(url, wait_until="commit")
    while time.monotonic() < began + _PATIENCE:
        page.wait_for_timeout(100)
        if not loading and time.monotonic() > active_at + _QUIET:
            usable_at = page.evaluate(
                "new Promise((give) => requestAnimationFrame(() => setTimeout(() => give(usableAt), 10)))"
            )
            if usable_at and not loading:
                return float(usable_at)
    raise RuntimeError(f"{url} never showed what it should. It says:\n{page.inner_text('body')[:2000]}")


def measure(options: Options) -> Table:
    if not Path(crossdock_gateway.__file__).with_name("static").joinpath("index.html").exists():
        raise SystemExit("The web UI is not built. Run `make web` first.")
    with ExitStack() as exits:
        folder = options.keep or Path(
            exits.enter_context(tempfile.TemporaryDirectory(prefix="crossdock-bench-"))
        )
        sizes = replace(options, scale=options.scale / 10), options
        sites = [exits.enter_context(site.running(folder, size)) for size in sizes]
        browser = exits.enter_context(chromium.running())
        tenth, full = (Visits(browser, each) for each in sites)
        rows: Table = [("Page", "A tenth, ms", "Full size, ms", "Ratio", "Slowest at full size, ms")]
        for view in LARGE:
            pairs = [(tenth.milliseconds(view), full.milliseconds(view)) for _ in range(_ROUNDS)]
            rows.append(_row(view.name, pairs))
            say(" ".join(rows[-1]))
        others = [(tenth.milliseconds(view), full.milliseconds(view)) for view in OTHERS]
        for view, (small, large) in zip(OTHERS, others, strict=True):
            say(f"{view.name} {small:.0f} {large:.0f}")
        return [*rows, _row(f"{len(OTHERS)} other pages, once each", others)]


def _row(name: str, pairs: list[tuple[float, float]]) -> tuple[str, ...]:
    small, large = (statistics.median(times) for times in zip(*pairs, strict=True))
    return (
        name,
        f"{small:,.0f}",
        f"{large:,.0f}",
        f"{large / small:.2f}",
        f"{max(each for _, each in pairs):,.0f}",
    )
