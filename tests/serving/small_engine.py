"""An engine for tests, shipped inside the model that it serves. Usage: HOST PORT MODEL_DIR NAME.

It answers with the model's answer.txt. The prompts `hold`, `cut` and `refuse` make it misbehave, and the
routes under /test/, which the router must never reach, show and steer its state.
"""

import argparse
import json
import os
import select
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

# Through argparse, as vLLM does: a task's processes have a hook there.
PARSER = argparse.ArgumentParser()
PARSER.add_argument("words", nargs=4)
HOST, PORT, MODEL_DIR, NAME = PARSER.parse_args().words
STATE = {
    "pid": os.getpid(),
    "token": os.environ.get("CROSSDOCK_TOKEN"),
    "requests": [],
    "held": 0,
    "sick": False,
}
RELEASED = threading.Semaphore(0)


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        if self.path == "/health":
            return self.send_json(503 if STATE["sick"] else 200, {})
        if self.path == "/test/release":
            RELEASED.release()
        elif self.path == "/test/sicken":
            STATE["sick"] = True
        elif self.path != "/test/state":
            self.record()
        return self.send_json(200, STATE)

    def do_POST(self):
        self.record()
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        prompt = body.get("messages", [{}])[-1].get("content")
        if body["model"] != NAME or prompt == "refuse":
            return self.send_json(400, {"detail": "the engine refuses"})
        if body.get("stream"):
            return self.stream(prompt)
        if prompt == "hold" and not self.hold():
            return None
        choice = {"index": 0, "finish_reason": "stop", "message": {"role": "assistant", "content": ANSWER}}
        return self.send_json(
            200, {"model": NAME, "choices": [choice], "system_fingerprint": f"{HOST}:{PORT}"}
        )

    def stream(self, prompt):
        self.protocol_version = "HTTP/1.1"
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.send_header("Transfer-Encoding", "chunked")
        self.send_header("Connection", "close")
        self.end_headers()
        for word in ANSWER.split():
            self.send_event(json.dumps({"choices": [{"index": 0, "delta": {"content": word}}]}))
            if prompt == "cut" or (prompt == "hold" and not self.hold()):
                return
        self.send_event("[DONE]")
        self.wfile.write(b"0\r\n\r\n")

    def hold(self):
        """Wait to be released. False if the other side closes first."""
        STATE["held"] += 1
        try:
            while not RELEASED.acquire(timeout=0.02):
                if select.select([self.connection], [], [], 0)[0]:
                    return False
            return True
        finally:
            STATE["held"] -= 1

    def record(self):
        STATE["requests"].append({"path": self.path, "headers": dict(self.headers)})

    def send_event(self, data):
        event = f"data: {data}\n\n".encode()
        self.wfile.write(b"%x\r\n%s\r\n" % (len(event), event))

    def send_json(self, status, value):
        body = json.dumps(value).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


if not Path(MODEL_DIR, "answer.txt").exists():
    sys.exit("OSError: the model has no answer.txt")
ANSWER = Path(MODEL_DIR, "answer.txt").read_text()
ThreadingHTTPServer((HOST, int(PORT)), Handler).serve_forever()
