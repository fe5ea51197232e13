"""Tells serving-manager how far the replica has come, without ever holding the replica up."""

from __future__ import annotations

import os
import threading
import time
from typing import Any

from crossdock import errors
from crossdock._api import Api, Record


class Reporter:
    """Only the latest report counts, so one that is overtaken is not sent."""

    def __init__(self, api: Api, endpoint_id: str) -> None:
        self.refusal: errors.CrossdockError | None = None
        """Set once Crossdock has said that it has no use for this replica."""
        self._api = api
        self._endpoint_id = endpoint_id
        self._latest: Record = {}
        self._unsent = threading.Event()
        threading.Thread(target=self._send_all, daemon=True).start()

    def report(self, stage: str, **facts: Any) -> None:
        self._latest = {"stage": stage, **facts}
        self._unsent.set()

    def certificate(self) -> str | None:
        """With its key, if the routers are to reach this replica over TLS."""
        answer = self._api.post(
            "/endpoints/{endpoint_id}/replicas/{task_id}/tls",
            endpoint_id=self._endpoint_id,
            task_id=os.environ["CROSSDOCK_TASK_ID"],
        )
        pem: str | None = answer["pem"]
        return pem

    def _send_all(self) -> None:
        while self.refusal is None:
            self._unsent.wait()
            self._unsent.clear()
            try:
                self._api.put(
                    "/endpoints/{endpoint_id}/replicas/{task_id}",
                    self._latest,
                    endpoint_id=self._endpoint_id,
                    task_id=os.environ["CROSSDOCK_TASK_ID"],
                )
            except (errors.NotFound, errors.Forbidden, errors.NotLoggedIn, errors.Invalid) as refusal:
                self.refusal = refusal
            except errors.CrossdockError:
                self._unsent.set()
                time.sleep(1)
