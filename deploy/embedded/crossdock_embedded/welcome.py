"""Tells whoever started Crossdock how to get in."""

import os
import shlex
import sys

from crossdock._api import Api
from crossdock._cli import ui
from crossdock._credentials import Credentials
from crossdock.errors import CrossdockError
from crossdock_embedded.home import Home


def announce(home: Home, url: str) -> None:
    print(f"Crossdock is up at {url}")
    print(f"To use it from a shell:  source {shlex.quote(str(home.env_file))}", flush=True)
    print_link(home)


def print_link(home: Home) -> None:
    """As the first operator. Crossdock is of use with no link, so a refusal is only mentioned."""
    if "JOURNAL_STREAM" in os.environ and "INVOCATION_ID" in os.environ and not sys.stdout.isatty():
        print("To use it in a browser:  crossdock ui", flush=True)  # This line goes to systemd's log.
        return
    try:
        exports = dict(word.split("=", 1) for word in shlex.split(home.env_file.read_text()) if "=" in word)
        url, token = exports["CROSSDOCK_URL"], exports["CROSSDOCK_TOKEN"]
        api = Api(Credentials(url, token, exports.get("CROSSDOCK_CA_FILE")), patience=0)
        lines = f"To use it in a browser:  {ui.sign_in_link(api)['url']}\n{ui.LINK_NOTE}"
    except (CrossdockError, OSError, KeyError, ValueError) as error:
        cause = error.message if isinstance(error, CrossdockError) else f"{home.env_file} cannot be read"
        lines = f"There is no link for a browser: {cause}. With a token of your own, run: crossdock ui"
    print(lines, flush=True)
