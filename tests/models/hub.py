"""As much of the Hugging Face Hub's HTTP API as an import uses, on loopback."""

import hashlib
import json
import re
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

TOKEN = "hf_only-for-this-stand-in"


class Hub(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Answers)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.revisions = {}
        """(repository, branch or commit) -> (commit, files)"""
        self.damaged = set()
        self.downloads = []

    def commit(self, repository, files, branch="main"):
        commit = hashlib.sha1(repr((repository, files)).encode()).hexdigest()
        self.revisions[repository, branch] = self.revisions[repository, commit] = (commit, files)
        return commit


class _Answers(BaseHTTPRequestHandler):
    def do_GET(self):
        path = urlsplit(self.path).path
        info = re.fullmatch("/api/models/([^/]+/[^/]+)(?:/revision/([^/]+))?", path)
        asked = info or re.fullmatch("/([^/]+/[^/]+)/resolve/([^/]+)/(.+)", path)
        if not asked:
            return self._send(404)
        repository, revision = asked[1], unquote(asked[2] or "main")
        if repository == "org/gated":
            return self._send(403, {"X-Error-Code": "GatedRepo"})
        if repository == "org/echo":
            return self._send(418, {"X-Error-Message": self.headers["Authorization"]})
        if (
            self.headers["Authorization"] != f"Bearer {TOKEN}"
            or (repository, "main") not in self.server.revisions
        ):
            return self._send(401, {"X-Error-Code": "RepoNotFound"})
        if (repository, revision) not in self.server.revisions:
            return self._send(404, {"X-Error-Code": "RevisionNotFound"})
        commit, files = self.server.revisions[repository, revision]
        if info:
            siblings = [{"rfilename": name, "lfs": _lfs(content)} for name, content in files.items()]
            record = {
                "id": repository,
                "sha": commit,
                "siblings": siblings,
                "cardData": {"license": "apache-2.0"},
            }
            return self._send(200, body=json.dumps(record).encode())
        content = files[unquote(asked[3])]
        if self.command == "GET":
            self.server.downloads.append((revision, unquote(asked[3])))
        headers = {"X-Repo-Commit": commit, "ETag": f'"{_lfs(content)["sha256"]}"'}
        return self._send(200, headers, content[::-1] if repository in self.server.damaged else content)

    do_HEAD = do_GET

    def _send(self, status, headers=None, body=b""):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **(headers or {})}.items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    def log_message(self, *_):
        pass


def _lfs(content):
    return {"sha256": hashlib.sha256(content).hexdigest(), "size": len(content), "pointerSize": 130}
