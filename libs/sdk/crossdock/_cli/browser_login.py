"""Gets a token by way of a browser, which may be on another machine."""

import secrets
import time
from contextlib import suppress

from crossdock._api import Api
from crossdock._cli import output, ui
from crossdock.errors import NotLoggedIn, Unavailable

_PATIENCE = 15 * 60


def token_from(api: Api) -> str:
    poll = {"secret": secrets.token_hex(32)}
    login = api.post("/logins", poll)
    output.note(f"Open {login['url']} in a browser, and enter this code: {login['code']}")
    ui.open_in_browser(login["url"], "login.html")
    deadline = time.monotonic() + _PATIENCE
    while not login["token"]:
        if time.monotonic() > deadline:
            raise NotLoggedIn("the code was not entered within 15 minutes", "Run `crossdock login` again.")
        time.sleep(1)
        with suppress(Unavailable):
            login = api.post("/logins", poll)
    return str(login["token"])
