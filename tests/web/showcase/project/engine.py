"""Serves the network over OpenAI's chat API, a word at a time. It quotes a question whose words are new to it."""

import argparse
import json
import re
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import network


def answer(question):
    words = network.words(question)
    if sum(word in known for word in words) <= len(words) / 2:
        return f"I was not taught about this: {question}"
    return answers[network.forward(weights, network.encode([question]))[1].argmax()]


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.begin("application/json")

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        question = body["messages"][-1]["content"]
        asked, words = len(question.split()), re.findall(r"\s*\S+", answer(question))
        usage = {"prompt_tokens": asked, "completion_tokens": len(words), "total_tokens": asked + len(words)}
        self.begin("text/event-stream" if body.get("stream") else "application/json")
        if not body.get("stream"):
            message = {"role": "assistant", "content": "".join(words)}
            choices = [{"index": 0, "finish_reason": "stop", "message": message}]
            self.wfile.write(json.dumps({"choices": choices, "usage": usage}).encode())
            return
        with suppress(ConnectionError):
            for word in words:
                self.send_event({"choices": [{"index": 0, "delta": {"content": word}}]})
                time.sleep(args.word_delay)
            self.send_event({"choices": [{"index": 0, "delta": {}, "finish_reason": "stop"}]})
            self.send_event({"choices": [], "usage": usage})
            self.wfile.write(b"data: [DONE]\n\n")

    def begin(self, content_type):
        self.send_response(200)
        self.send_header("Content-Type", content_type)
        self.end_headers()

    def send_event(self, data):
        self.wfile.write(f"data: {json.dumps(data)}\n\n".encode())

    def log_message(self, *_):
        pass


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("host")
parser.add_argument("port", type=int)
parser.add_argument("folder")
parser.add_argument("--word-delay", type=float, default=0.08)
args = parser.parse_args()
weights, answers = network.load(args.folder)
known = set(network.words(Path(args.folder, "questions.txt").read_text()))
print(f"Serving {len(answers)} answers on port {args.port}", flush=True)
ThreadingHTTPServer((args.host, args.port), Handler).serve_forever()
