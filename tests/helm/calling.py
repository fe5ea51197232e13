"""Callers that never pause, keep their connections, and repeat nothing."""

import json
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import urllib3

from crossdock._api import new_id

ANSWER = "Brindlemark it is"


def chat(prompt, stream=False):
    return {"model": "any", "messages": [{"role": "user", "content": prompt}], "stream": stream}


def words_in(lines):
    events = (line.removeprefix(b"data: ") for line in lines if line.startswith(b"data: {"))
    return (json.loads(event)["choices"][0]["delta"]["content"] for event in events)


@contextmanager
def calling(release, endpoint):
    """Yields the counts of answers and the list of failures, both of which grow until the block ends."""
    answered, failures, stop = Counter(), [], threading.Event()
    completions, tasks = f"{endpoint.url}/chat/completions", f"{release.url}/api/v1/tasks"

    def plain(send):
        assert json.loads(send(completions, chat("Hello")))["choices"][0]["message"]["content"] == ANSWER

    def stream(send):
        assert list(words_in(send(completions, chat("slow", stream=True)).splitlines())) == ANSWER.split()

    def api(send):
        task_id = new_id()
        send(tasks, {"id": task_id, "name": "draft"})
        assert json.loads(send(f"{tasks}/{task_id}"))["status"] == "draft"

    def repeat(call):
        def send(url, body=None):
            answer = pool.request("POST" if body else "GET", url, json=body)
            assert answer.status < 300, (answer.status, answer.data)
            return answer.data

        headers = {"Authorization": f"Bearer {release.token}"}
        with urllib3.PoolManager(
            ca_certs=release.ca_file, headers=headers, retries=False, timeout=60
        ) as pool:
            while not stop.is_set():
                try:
                    call(send)
                    answered[call.__name__] += 1
                except Exception as error:
                    failures.append(f"{call.__name__}: {error!r}")

    with ThreadPoolExecutor(3) as threads:
        callers = [threads.submit(repeat, call) for call in (plain, stream, api)]
        try:
            yield answered, failures
        finally:
            stop.set()
        for caller in callers:
            caller.result()
