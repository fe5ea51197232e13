"""Debian's Chromium, through Playwright. It can reach nothing but one of this machine's addresses."""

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
]


def unavailable() -> str | None:
    if shutil.which("chromium") or (os.geteuid() == 0 and shutil.which("apt-get")):
        return None
    return "Chromium is not on PATH, and only root on Debian can install it"


def install() -> None:
    """The Makefile does this before the tests' lanes start, since a new package can upset a running lab."""
    if not shutil.which("chromium"):
        programs.debian("chromium")


@contextmanager
def running(address: str = "127.0.0.1") -> Iterator["Browser"]:
    from playwright.sync_api import sync_playwright

    install()
    hosts = f"--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE *.localhost, EXCLUDE {address}"
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=[*_OFFLINE, hosts]
        )
        yield browser
        browser.close()


if __name__ == "__main__" and not unavailable():
    install()
