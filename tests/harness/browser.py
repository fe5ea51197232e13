"""Chromium for tests, which skip where it cannot be had."""

import pytest

from deploy.lab import browser


def chromium(address="127.0.0.1"):
    if reason := browser.unavailable():
        pytest.skip(reason)
    return browser.running(address)


@pytest.fixture
def page(tmp_path):
    """In a browser of its own. A picture of its last state is left in the test's folder."""
    with chromium() as started:
        opened = started.new_context(viewport={"width": 1280, "height": 800}).new_page()
        opened.set_default_timeout(90_000)
        yield opened
        opened.screenshot(path=tmp_path / "last.png")
