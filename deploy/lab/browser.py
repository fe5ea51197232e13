"""Debian's Chromium, through Playwright. It can reach nothing but this machine's loopback."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from deploy.lab import programs

if TYPE_CHECKING:
    from playwright.sync_api import Browser

_OFFLINE = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-quic",
    "--disable-sync",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE *.localhost, EXCLUDE 127.0.0.1",
]


def unavailable() -> str | None:
    if shutil.which("chromium") or (os.geteuid() == 0 and shutil.which("apt-get")):
        return None
    return "Chromium is not on PATH, and only root on Debian can install it"


@contextmanager
def running() -> Iterator["Browser"]:
    from playwright.sync_api import sync_playwright

    if not shutil.which("chromium"):
        programs.debian("chromium")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=_OFFLINE)
        yield browser
        browser.close()
