"""Someone with a browser of their own, and all that goes wrong in it."""

import re
import time
from urllib.parse import urlsplit

_TELL_VIOLATIONS = """addEventListener("securitypolicyviolation", (event) => console.error(
    `Content Security Policy: ${event.effectiveDirective} refused ${event.blockedURI}`,
    `at ${event.sourceFile}:${event.lineNumber}`))"""
_STAYS_OPEN = re.compile(r"/api/v1/changes|/stream\b|/sessions/|[?&]wait=[1-9]")
_QUIET = 0.3


class Visitor:
    """`faults` are uncaught errors, breaches of a page's policy and requests to other hosts.

    `errors` is the rest of the console's errors, which a refused request is among.
    """

    def __init__(self, browser, url, scheme="light", width=1280, height=800):
        self.url, self.faults, self.errors = url, [], []
        self._loading, self._active_at = set(), 0.0
        self.context = browser.new_context(
            base_url=url,
            viewport={"width": width, "height": height},
            color_scheme=scheme,
            reduced_motion="reduce",
            locale="en-US",
        )
        self.context.set_default_timeout(30_000)
        self.context.add_init_script(_TELL_VIOLATIONS)
        self.context.on(
            "weberror", lambda each: self.faults.append(f"uncaught: {each.error.stack or each.error}")
        )
        self.context.on("console", self._on_console)
        self.context.on("request", self._on_request)
        self.context.on("requestfinished", self._on_answer)
        self.context.on("requestfailed", self._on_answer)
        self.page = self.context.new_page()

    def sign_in(self, api):
        """As whoever holds the token of `api`."""
        self.page.goto(api.post("/sign-in-links", {})["url"])
        self.page.wait_for_url(lambda url: urlsplit(url).path != "/sign-in")
        return self

    def look_at(self, path):
        """Opens it, and returns once it has stopped loading."""
        self._loading.clear()
        self.page.goto(path)
        deadline = time.monotonic() + 30
        while self._loading or time.monotonic() < self._active_at + _QUIET:
            assert time.monotonic() < deadline, (
                f"{path} keeps loading: {[each.url for each in self._loading]}"
            )
            self.page.wait_for_timeout(50)
            self.page.evaluate("new Promise(requestAnimationFrame)")
        return self.page

    def _on_console(self, message):
        if "Content Security Policy" in message.text:
            self.faults.append(message.text)
        elif message.type == "error":
            self.errors.append(f"{message.text} ({message.location['url']})")

    def _on_request(self, request):
        host = urlsplit(request.url).hostname
        if host and host != urlsplit(self.url).hostname and not host.endswith(".localhost"):
            self.faults.append(f"a request to another host: {request.url}")
        if not _STAYS_OPEN.search(request.url):
            self._loading.add(request)
            self._active_at = time.monotonic()

    def _on_answer(self, request):
        if request in self._loading:
            self._loading.remove(request)
            self._active_at = time.monotonic()
