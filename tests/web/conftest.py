"""Playwright holds this thread's event loop while Chromium is open, so no test in this folder may be async."""

import shutil
from pathlib import Path

import pytest

import crossdock_gateway
from tests.harness.browser import chromium
from tests.web.visitor import Visitor

_VISITORS = pytest.StashKey[list]()


@pytest.fixture(scope="package")
def browser():
    if not Path(crossdock_gateway.__file__).with_name("static").joinpath("index.html").exists():
        stop = pytest.fail if shutil.which("npm") else pytest.skip
        stop("the web UI is not built, which takes Node: run `npm run build` in web/")
    from playwright.sync_api import expect

    expect.set_options(timeout=30_000)
    with chromium() as opened:
        yield opened


@pytest.fixture
def visit(browser, request, tmp_path):
    """Makes a `Visitor`, signed in if given an `api`. A picture of its last state is left if the test fails."""
    visitors = request.node.stash[_VISITORS] = []

    def arrive(url, api=None, **options):
        visitors.append(Visitor(browser, url, **options))
        return visitors[-1].sign_in(api) if api else visitors[-1]

    failures = request.session.testsfailed
    yield arrive
    for number, each in enumerate(visitors):
        if request.session.testsfailed > failures and not each.page.is_closed():
            each.page.screenshot(path=tmp_path / f"last-{number}.png")
            print(f"It ended at {each.page.url}: {tmp_path}/last-{number}.png", *each.errors, sep="\n")
        each.context.close()


@pytest.fixture
def visitor(visit, stack):
    """The shared stack's operator, who is `admin` of the team `default`, as `stack.api` is."""
    return visit(stack.url, stack.api)


@pytest.fixture
def page(visitor):
    return visitor.page


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    """A fault in a browser fails the test, and is shown first, since it is often why an element never came."""
    try:
        return (yield)
    finally:
        faults = [fault for each in item.stash.get(_VISITORS, []) for fault in each.faults]
        assert not faults, "\n".join(faults)
