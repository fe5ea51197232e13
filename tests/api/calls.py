"""One request, sent as it is and never repeated."""

import json
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple
from urllib.parse import quote, urlencode

import urllib3

from crossdock_proto.routes import API
from tests.api.routes import BROWSER, LAUNCHER, OPEN, OPERATOR, OWNER, RUNNER, TASK, filled, path_parts

_POOL = urllib3.PoolManager(retries=False, maxsize=8)


class Answer(NamedTuple):
    status: int
    text: str


@dataclass(frozen=True)
class Call:
    method: str
    template: str
    parts: dict[str, Any] = field(default_factory=dict)
    query: dict[str, Any] = field(default_factory=dict)
    body: Any = None
    content_type: str = "application/json"
    root: str = API
    headers: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, name, route, records):
        parts, query = path_parts(name, route, records), filled(route.query, records)
        return cls(*name.split(), parts, query, filled(route.body, records), route.content_type)

    def but(self, **changes):
        return replace(self, **changes)

    @property
    def target(self):
        quoted = {
            name: quote(str(part), safe="", errors="surrogatepass") for name, part in self.parts.items()
        }
        query = urlencode(self.query, doseq=True, errors="surrogatepass")
        return self.root + self.template.format(**quoted) + (f"?{query}" if query else "")

    def send(self, base, headers, timeout=60):
        """Of a stream that stays open, only the status is read."""
        body = self.body if isinstance(self.body, bytes | None) else json.dumps(self.body).encode()
        sent = {"Content-Type": self.content_type} | self.headers | headers
        options = {"timeout": timeout, "redirect": False, "preload_content": False}
        answer = _POOL.request(self.method, base + self.target, body=body, headers=sent, **options)
        if self.method == "GET" and answer.headers.get("Content-Type", "").startswith("text/event-stream"):
            answer.close()
            return Answer(answer.status, "")
        return Answer(answer.status, answer.read().decode(errors="replace"))


def bearer(api):
    return {"Authorization": f"Bearer {api.credentials.token}"}


def rightful(who, records):
    """The headers of team red's least caller that may."""
    stack = records.site.stack
    if who is OPEN:
        return {}
    if who is BROWSER:
        browser = records.browser
        return browser.own | {"Cookie": browser.cookie, "X-Crossdock-Proof": browser.proof}
    if who in (TASK, RUNNER):
        return bearer(records.runner)
    if who is LAUNCHER:
        return bearer(records.site.launcher)
    if who is OPERATOR:
        return bearer(stack.api)
    role = "member" if who is OWNER else who.name.lower()
    return bearer(records.api if role == "member" else stack.api_for("red", f"a-{role}", role))
