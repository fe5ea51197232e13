"""The endpoints' engine, shipped inside the model. It answers with the model's word and the prompt."""

import json
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self) -> None:
        self._answer("application/json", "{}")

    def do_POST(self) -> None:
        asked = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        text = f"{Path(__file__).with_name('word').read_text()} {asked['prompt']}"
        usage = {"prompt_tokens": 1, "completion_tokens": 2, "total_tokens": 3}
        answer = json.dumps({"choices": [{"index": 0, "text": text}], "usage": usage})
        if asked["stream"]:
            self._answer("text/event-stream", f"data: {answer}\n\ndata: [DONE]\n\n")
        else:
            self._answer("application/json", answer)

    def log_message(self, format: str, *args: object) -> None:
        pass

    def _answer(self, kind: str, body: str) -> None:
        self.send_response(200)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body.encode())


if __name__ == "__main__":
    ThreadingHTTPServer((sys.argv[1], int(sys.argv[2])), Handler).serve_forever()
