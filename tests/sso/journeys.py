"""Goes through single sign-on as the web UI does."""

from http.cookies import SimpleCookie
from urllib.parse import parse_qsl, urlencode, urljoin, urlsplit

import urllib3

from tests.gateway.browsers import Browser, request


def start(url):
    started = request("POST", f"{url}/api/v1/sso/starts")
    assert started.status == 200, started.data
    return started.json()


def at_provider(url, subject):
    """The query that the provider sends the browser back with."""
    cookies, form = SimpleCookie(), None
    while "/sign-in/return?" not in url:
        headers = {"Cookie": "; ".join(f"{name}={each.value}" for name, each in cookies.items())}
        form = urlencode({"subject": subject}) if "/interaction/" in url else None
        answer = urllib3.request("POST" if form else "GET", url, body=form, headers=headers, redirect=False)
        assert answer.status == 303, answer.data
        for line in answer.headers.getlist("Set-Cookie"):
            cookies.load(line.partition(";")[0])
        url = urljoin(url, answer.headers["Location"])
    return dict(parse_qsl(urlsplit(url).query))


def come_back(url, flow, query, **headers):
    return request("POST", f"{url}/api/v1/sso/returns", {"flow": flow, **query}, headers)


def attempt(url, subject):
    started = start(url)
    return come_back(url, started["flow"], at_provider(started["url"], subject))


class SignedOn(Browser):
    def __init__(self, stack, subject=None, answer=None):
        self.url, self.own = stack.url, {"Sec-Fetch-Site": "same-origin"}
        self._take(answer or attempt(stack.url, subject))

    def _take(self, answer):
        assert answer.status == 200, answer.data
        self.answer, self.proof = answer, answer.json()["proof"]
        self.cookie = answer.headers["Set-Cookie"].partition(";")[0]

    def switch(self, team):
        self._take(self.ask("POST", "/sso/switches", {"team": team}))
        return self

    def who(self):
        """None once the sign-in has ended."""
        return _who(self.ask("GET", "/whoami"))

    def token(self, **fields):
        made = self.ask("POST", "/tokens", fields)
        assert made.status == 201, made.data
        return made.json()["token"]


def holder_of(stack, token):
    return _who(request("GET", f"{stack.url}/api/v1/whoami", headers={"Authorization": f"Bearer {token}"}))


def _who(answer):
    assert answer.status in (200, 401), answer.data
    me = answer.json()
    return (
        (me["name"], me["team"], "operator" if me["operator"] else me["role"])
        if answer.status == 200
        else None
    )
