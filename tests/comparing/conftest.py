import zlib

import pytest

from crossdock._api import Api, new_id
from crossdock._tracking.records import BATCH_TYPE, encode


class Project:
    """A new project, whose tasks report as a shipper does."""

    def __init__(self, stack):
        self.stack, self.api, self.name = stack, stack.api, new_id()

    def add(self, name, parameters=None, *attempts, **fields):
        """Each attempt is a list of records."""
        recorded = {"Args": {key: {"value": value} for key, value in (parameters or {}).items()}}
        body = {"name": name, "project": self.name, "parameters": recorded, **fields}
        task_id = self.api.post("/tasks", body)["id"]
        for number, records in enumerate(attempts, 1):
            attempt = new_id()
            run = self.api.post(f"/tasks/{task_id}/local-runs", {"id": attempt, "node": "laptop"})
            own = Api(self.api.credentials._replace(token=run["token"]), patience=30)
            own.request(
                "POST",
                f"/attempts/{attempt}/batches",
                query={"source": new_id(), "number": 1, "last": True},
                headers={"Content-Type": BATCH_TYPE},
                data=zlib.compress(b"".join(map(encode, records))),
            )
            outcome = "completed" if number == len(attempts) else "handed_over"
            own.post(f"/attempts/{attempt}/end", {"outcome": outcome})
        return task_id

    def listed(self, **query):
        """Two to a page, so that every order is also one across pages."""
        return [task["name"] for task in self.api.pages("/tasks", {"project": self.name, "limit": 2} | query)]


@pytest.fixture(scope="module")
def new_project(stack):
    return lambda: Project(stack)
