"""Speaks to a gateway as a browser does."""

import json

import urllib3


def request(method, url, body=None, headers=None, **options):
    return urllib3.request(
        method, url, json=body, headers=headers or {}, retries=False, redirect=False, timeout=30, **options
    )


def error_of(answer):
    return answer.status, answer.json()["error"]["message"]


def link_for(api):
    return api.post("/sign-in-links")["url"].partition("#link=")[2]


class Browser:
    def __init__(self, stack, api=None, *, token=None, headers=None):
        self.url = stack.url
        self.own = {"Origin": stack.url, "Sec-Fetch-Site": "same-origin"} if headers is None else headers
        body = {"token": token} if token else {"link": link_for(api or stack.api)}
        self.answer = request("POST", f"{self.url}/api/v1/sign-in", body, self.own)
        assert self.answer.status == 200, self.answer.data
        self.cookie = self.answer.headers["Set-Cookie"].partition(";")[0]
        self.proof = self.answer.json()["proof"]

    def ask(self, method, path, body=None, headers=None, **options):
        """A header whose value is None is left out."""
        sent = self.own | {"Cookie": self.cookie, "X-Crossdock-Proof": self.proof} | (headers or {})
        sent = {name: value for name, value in sent.items() if value is not None}
        return request(method, f"{self.url}/api/v1{path}", body, sent, **options)

    def ticket(self, path, **fields):
        made = self.ask("POST", "/sign-in/tickets", {"path": f"/api/v1{path}", **fields})
        assert made.status == 201, made.data
        return self.url + made.json()["url"]

    def open(self, url, method="GET", **headers):
        return request(method, url, headers={"Cookie": self.cookie} | headers)

    def changes(self):
        """Each message as {kind: ids}, until the stream ends. A comment is an empty one."""
        with self.ask("GET", "/changes", preload_content=False) as answer:
            assert answer.status == 200
            for chunk in answer.read_chunked():
                for message in chunk.decode().split("\n\n")[:-1]:
                    changes = json.loads(message[5:])["changes"] if message.startswith("data:") else []
                    yield {change["kind"]: change["ids"] for change in changes}
