"""Tells serving-manager how far the replica has come, without ever holding the replica up."""

from __future__ import annotations

import os
import queue
import threading
import time

from crossdock import errors
from crossdock._api import Api, Record


class Reporter:
    def __init__(self, api: Api, endpoint_id: str) -> None:
        self.refusal: errors.CrossdockError | None = None
        """Set once Crossdock has said that it has no use for this replica."""
        self._api = api
        self._endpoint_id = endpoint_id
        self._reports: queue.SimpleQueue[Record] = queue.SimpleQueue()
        threading.Thread(target=self._send_all, daemon=True).start()

    def report(self, stage: str, address: Record | None = None) -> None:
        self._reports.put({"stage": stage, "address": address})

    def _send_all(self) -> None:
        while self.refusal is None:
            self._send(self._reports.get())

    def _send(self, report: Record) -> None:
        while True:
            try:
                self._api.put(
                    "/endpoints/{endpoint_id}/replicas/{task_id}",
                    report,
                    endpoint_id=self._endpoint_id,
                    task_id=os.environ["CROSSDOCK_TASK_ID"],
                )
                return
            except (errors.NotFound, errors.Forbidden, errors.NotLoggedIn, errors.Invalid) as refusal:
                self.refusal = refusal
                return
            except errors.CrossdockError:
                time.sleep(1)
