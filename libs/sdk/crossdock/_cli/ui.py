"""`crossdock ui`, and the ways from other commands into a browser."""

import os
import sys
from typing import Annotated
from urllib.parse import urlsplit

import typer

from crossdock._api import Api, Record, default_api
from crossdock._cli import output
from crossdock._cli.output import JsonFlag
from crossdock._credentials import cache_dir

LINK_NOTE = "The link works once, within 15 minutes. For another: crossdock ui"
_LOOPBACK = ("localhost", "127.0.0.1", "::1")


def ui(
    browser: Annotated[bool, typer.Option(help="Open the link, if this machine has a desktop.")] = True,
    as_json: JsonFlag = False,
) -> None:
    """Print a link that signs you in to the web UI, and open it."""
    link = sign_in_link(default_api())
    if as_json:
        return output.print_json(link)
    print(link["url"], flush=True)
    output.note(LINK_NOTE)
    return open_in_browser(link["url"], "sign-in.html") if browser else None


def sign_in_link(api: Api) -> Record:
    """A gateway that knows only its loopback address may be at the far end of a tunnel, so ours is used."""
    link: Record = api.post("/sign-in-links")
    if (public := urlsplit(link["url"])).hostname in _LOOPBACK:
        link["url"] = f"{api.credentials.url.rstrip('/')}/sign-in#{public.fragment}"
    return link


def note_page(api: Api, noun: str, record_id: str) -> None:
    output.note(f"Its page: {api.ui_address(noun, record_id)}")


def open_in_browser(url: str, file_name: str) -> None:
    """Through a file, since other users of this machine can read a browser's command line."""
    desktop = sys.platform == "darwin" or os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")
    if not (desktop and sys.stdout.isatty()):
        return
    import webbrowser
    from html import escape

    page = cache_dir() / file_name
    page.parent.mkdir(parents=True, exist_ok=True)
    with open(os.open(page, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "w") as file:
        file.write(f'<!doctype html><meta http-equiv="refresh" content="0; url={escape(url)}">')
    webbrowser.open(page.absolute().as_uri())
