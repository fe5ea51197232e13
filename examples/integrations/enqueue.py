"""Enqueue a task with one NATS message. It needs nats-py, and nothing of Crossdock's."""

import argparse
import asyncio
import json
import os
import sys

import nats
import nats.errors

TRIES = 5


async def enqueue(task: dict, key: str) -> dict:
    headers = {"Authorization": f"Bearer {os.environ['CROSSDOCK_TOKEN']}", "Idempotency-Key": key}
    if "TRACEPARENT" in os.environ:
        headers["traceparent"] = os.environ["TRACEPARENT"]
    body = json.dumps(task).encode()
    async with await nats.connect(os.environ["CROSSDOCK_PUBLIC_NATS_URL"], max_reconnect_attempts=2) as bus:
        for tried in range(TRIES):  # Thanks to the key, trying again never makes a second task.
            await asyncio.sleep(tried)
            try:
                reply = await bus.request("crossdock.v1.request.task.enqueue", body, 35, headers=headers)
            except (nats.errors.TimeoutError, nats.errors.NoRespondersError):
                continue
            answer = json.loads(reply.data)
            if answer.get("error", {}).get("code") != "unavailable":
                return answer
    sys.exit(f"Crossdock was unavailable {TRIES} times. Run this again with the same key.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--key", required=True, help="new for each task, and the same for each repeat")
    parser.add_argument("--queue", default="local")
    parser.add_argument("--name", default="Sent over NATS")
    parser.add_argument("command", nargs="+")
    args = parser.parse_args()
    for name in ("CROSSDOCK_PUBLIC_NATS_URL", "CROSSDOCK_TOKEN"):
        if name not in os.environ:
            parser.error(f"{name} is not set; `source ~/.crossdock/env` sets it")

    task = {"name": args.name, "command": args.command, "enqueue": {"queue": args.queue}}
    answer = asyncio.run(enqueue(task, args.key))
    if error := answer.get("error"):
        sys.exit(f"{error['code']}: {error['message']}\n{error['remedy'] or ''}".strip())
    print(json.dumps(answer))


if __name__ == "__main__":
    main()
