"""Runs a command that uses clearml, beside a server that answers at once and keeps only the task's record.

The client checks for updates whatever it is told, so this is started in a network namespace with no route out.
"""

import base64
import json
import os
import subprocess
import sys
import tempfile
import threading
import time
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

_BEST_SETTING = "sdk.development.report_use_subprocess: false\n"
_PROJECT = {"id": uuid.uuid4().hex, "name": "bench"}
_STATUSES = {"tasks.started": "in_progress", "tasks.completed": "completed", "tasks.stopped": "stopped"}
_task: dict[str, Any] = {"output": {}, "execution": {}, "models": {}, "last_metrics": {}}


def _token() -> str:
    claims = {"exp": time.time() + 86400, "api_version": "2.34", "feature_set": "basic"}
    parts = json.dumps({"alg": "HS256"}), json.dumps(claims), "unsigned"
    return ".".join(base64.urlsafe_b64encode(part.encode()).decode().rstrip("=") for part in parts)


def _answer(call: str, body: bytes) -> dict[str, Any]:
    if call == "auth.login":
        return {"token": _token()}
    if call == "events.add_batch":
        return {"added": len(body.splitlines()), "errors": 0}
    if call.startswith("projects."):
        return {"projects": [_PROJECT], "project": _PROJECT}
    if call == "tasks.create":
        _task.update(json.loads(body), id=uuid.uuid4().hex, status="created")
        return {"id": _task["id"]}
    if call.startswith("tasks.get"):
        return {"task": _task, "tasks": [_task] if "id" in _task else []}
    if call == "tasks.edit":
        _task.update(json.loads(body))
    _task["status"] = _STATUSES.get(call, _task.get("status"))
    return {"updated": 1, "fields": {}}


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self) -> None:
        call = self.path.partition("?")[0].rpartition("/")[2]
        data = _answer(call, self.rfile.read(int(self.headers.get("Content-Length", 0))))
        endpoint = {"name": call, "requested_version": "2.23", "actual_version": "2.23"}
        meta = {"id": "0", "trx": "0", "endpoint": endpoint, "result_code": 200, "result_subcode": 0}
        body = json.dumps({"meta": meta | {"result_msg": "OK"}, "data": data}).encode()
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def do_POST(self) -> None:
        self.do_GET()

    def log_message(self, format: str, *args: Any) -> None:
        pass


def main() -> int:
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    with tempfile.TemporaryDirectory() as home:
        with open(f"{home}/clearml.conf", "w") as file:
            file.write(_BEST_SETTING)
        env = {
            f"CLEARML_{host}_HOST": f"http://127.0.0.1:{server.server_port}"
            for host in ("API", "WEB", "FILES")
        }
        env |= {"CLEARML_API_ACCESS_KEY": "any", "CLEARML_API_SECRET_KEY": "any", "HOME": home}
        return subprocess.run(sys.argv[1:], env=os.environ | env).returncode


if __name__ == "__main__":
    sys.exit(main())
