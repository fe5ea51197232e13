"""An engine for tests, shipped inside the model that it serves. Usage: HOST PORT MODEL_DIR NAME [ADAPTER=DIR...]

It answers with the answer.txt of the model or adapter, a word a token, and counts every prompt as 7 tokens. With
ENGINE_KEY set it asks for that key. The routes under /test/, which the router must never reach, show and steer its
state. These prompts make it misbehave, as does every prompt once STATE["mode"] names one:

hold    waits for /test/release before the answer, or after each word of a stream
slow    takes 250 ms over each word
mute    as `hold`, but a stream waits before its first word
cut     closes the connection after a stream's first word, or half of an answer
drop    closes it with no answer
refuse  answers 400; a prompt of three digits is answered with that status
fail    sends an error within a stream
flood   streams without end
long    streams only the usage, in an event of `max_tokens` bytes with no blank line after it
"""

import argparse
import json
import os
import select
import sys
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

PROMPT_TOKENS = 7


class Engine(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, host, port, answers, key=None):
        super().__init__((host, port), Handler)
        self.answers, self.key, self.address = answers, key, f"{host}:{self.server_port}"
        self.released = threading.Semaphore(0)
        self.connections = set()
        self.state = {
            "pid": os.getpid(),
            "token": os.environ.get("CROSSDOCK_TOKEN"),
            "requests": [],
            "held": 0,
            "flooded": 0,
            "checks": 0,
            "sick": False,
            "busy": False,
            "picky": False,
            "mode": None,
        }


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        self.state = self.server.state
        self.server.connections.add(self.connection)
        with suppress(ConnectionError):
            super().handle()
        self.server.connections.discard(self.connection)

    def do_GET(self):
        if self.path == "/health":
            self.state["checks"] += 1
            while self.state["busy"] and not self.caller_left(0.02):
                pass
            return self.send_json(503 if self.state["sick"] else 200, {})
        if self.path == "/test/release":
            self.server.released.release()
        elif self.path == "/test/sicken":
            self.state["sick"] = True
        elif self.path != "/test/state":
            self.record("")
        return self.send_json(200, self.state)

    def do_POST(self):
        text = self.rfile.read(int(self.headers["Content-Length"])).decode()
        self.record(text)
        body = json.loads(text)
        prompt = body.get("prompt") or body.get("input") or body.get("messages", [{}])[-1].get("content")
        self.prompt = self.state["mode"] or str(prompt)
        self.model, self.operation = body["model"], self.path.removeprefix("/v1/")
        if self.server.key and self.headers["Authorization"] != f"Bearer {self.server.key}":
            return self.send_json(401, {"error": "Unauthorized"})
        if self.model not in self.server.answers or self.prompt == "refuse":
            return self.send_json(400, {"detail": "the engine refuses"})
        if "stream_options" in body and (self.state["picky"] or not body.get("stream")):
            return self.send_json(400, {"detail": "unexpected field: stream_options"})
        if self.prompt.isdigit():
            error = {"message": "as asked", "type": "BadRequestError", "param": "n", "code": int(self.prompt)}
            return self.send_json(int(self.prompt), {"error": error})
        self.words = self.server.answers[self.model].split()
        self.close_connection |= self.prompt in ("drop", "cut")
        if self.prompt == "drop":
            return None
        if body.get("stream"):
            return self.stream(
                (body.get("stream_options") or {}).get("include_usage"), body.get("max_tokens")
            )
        if self.prompt in ("hold", "mute") and not self.hold():
            return None
        time.sleep(0.25 * len(self.words) * (self.prompt == "slow"))
        return self.send_json(200, self.whole(body), cut=self.prompt == "cut")

    def whole(self, body):
        answer = self.server.answers[self.model]
        common = {"model": self.model, "system_fingerprint": self.server.address}
        if self.operation == "embeddings":
            data = [{"index": 0, "object": "embedding", "embedding": [0.5] * body.get("dimensions", 3)}]
            return common | {"data": data, "usage": {"prompt_tokens": PROMPT_TOKENS}}
        if self.operation == "responses":
            output = [{"type": "message", "content": [{"type": "output_text", "text": answer}]}]
            usage = {"input_tokens": PROMPT_TOKENS, "output_tokens": len(self.words)}
            return common | {
                "output": output,
                "usage": usage | {"input_tokens_details": {"cached_tokens": 0}},
            }
        said = {"text": answer, "message": {"role": "assistant", "content": answer}}
        return common | {"choices": [{"index": 0, "finish_reason": "stop", **said}], "usage": self.usage()}

    def usage(self):
        made = len(self.words)
        return {
            "prompt_tokens": PROMPT_TOKENS,
            "completion_tokens": made,
            "total_tokens": PROMPT_TOKENS + made,
        }

    def stream(self, with_usage, size):
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream; charset=utf-8")
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        if self.prompt == "mute" and not self.hold():
            return
        if self.prompt == "long":
            event = f"data: {json.dumps({'choices': [], 'usage': self.usage()})}".encode().ljust(size)
            self.wfile.write(b"%x\r\n%s\r\n0\r\n\r\n" % (len(event), event))
            return
        while self.prompt == "flood":
            self.send_word("x" * 2**16)
            self.state["flooded"] += 2**16
        for word in self.words:
            self.send_word(word)
            if self.prompt == "fail":
                self.send_event({"error": "out of memory"})
                break
            if self.prompt == "cut" or (self.prompt == "hold" and not self.hold()):
                return
            time.sleep(0.25 * (self.prompt == "slow"))
        if self.operation == "responses":
            self.send_event({"type": "response.completed", "response": self.whole({})})
        else:
            if with_usage:
                self.send_event({"choices": [], "usage": self.usage()})
            self.send_event("[DONE]")
        self.wfile.write(b"0\r\n\r\n")

    def send_word(self, word):
        if self.operation == "responses":
            return self.send_event({"type": "response.output_text.delta", "delta": word})
        said = {"text": word} if self.operation == "completions" else {"delta": {"content": word}}
        return self.send_event({"choices": [{"index": 0, **said}], "system_fingerprint": self.server.address})

    def hold(self):
        """Wait to be released. False if the other side closes first."""
        self.state["held"] += 1
        try:
            while not self.server.released.acquire(timeout=0.02):
                if self.caller_left(0):
                    return False
            return True
        finally:
            self.state["held"] -= 1

    def caller_left(self, patience):
        return bool(select.select([self.connection], [], [], patience)[0])

    def record(self, text):
        request = {"path": self.path, "headers": dict(self.headers), "port": self.client_address[1]}
        self.state["requests"].append(request | {"body": text[:2000]})

    def send_event(self, data):
        name = f"event: {data['type']}\n" if self.operation == "responses" and "type" in data else ""
        event = f"{name}data: {data if isinstance(data, str) else json.dumps(data)}\n\n".encode()
        self.wfile.write(b"%x\r\n%s\r\n" % (len(event), event))

    def send_json(self, status, value, cut=False):
        body = json.dumps(value).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body[: len(body) // 2] if cut else body)


def main():
    # Through argparse, as vLLM does: a task's processes have a hook there.
    parser = argparse.ArgumentParser()
    parser.add_argument("words", nargs="+")
    host, port, model_dir, name, *adapters = parser.parse_args().words
    folders = {name: model_dir, **dict(each.split("=", 1) for each in adapters)}
    if not all(Path(folder, "answer.txt").exists() for folder in folders.values()):
        sys.exit("OSError: the model has no answer.txt")
    answers = {model: Path(folder, "answer.txt").read_text() for model, folder in folders.items()}
    Engine(host, int(port), answers, os.environ.get("ENGINE_KEY")).serve_forever()


if __name__ == "__main__":
    main()
