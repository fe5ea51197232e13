"""Plays a cluster's launcher and runners by hand, for orders of events that real ones cannot be made to show."""

from crossdock._api import Api, new_id
from crossdock._credentials import Credentials
from tests.harness.waiting import wait_until


class Puppet:
    """One `external` host cluster. It sends a heartbeat only when it reports."""

    def __init__(self, stack, cluster):
        self.cluster = cluster
        self._stack = stack
        self._api = Api(
            Credentials(stack.url, stack.api.post("/tokens", {"cluster": cluster})["token"]), patience=30
        )

    def assignments(self):
        return self._api.get("/launchers/work", query={"kind": "host"})["clusters"][0]["assignments"]

    def leased_to(self, launcher):
        """Fetches the list as the launcher of that name, and says whether it serves the cluster."""
        return bool(
            self._api.get("/launchers/work", query={"kind": "host", "launcher": launcher})["clusters"]
        )

    def assignment(self, task_id):
        """Waits for the task's live attempt to be listed."""
        return wait_until(
            lambda: next(
                (each for each in self.assignments() if each["task_id"] == task_id and not each["outcome"]),
                None,
            )
        )

    def send(self, *jobs, **fields):
        report = {"jobs": jobs, "most_nodes": 4} | fields
        self._api.post("/clusters/{name}/reports", report, name=self.cluster)

    def report(self, assignment, state, **fields):
        self.send({"attempt_id": assignment["attempt_id"], "state": state, "job": "1"} | fields)

    def runner(self, assignment, action, body=None):
        api, path = (
            Api(Credentials(self._stack.url, assignment["token"]), patience=30),
            f"/attempts/{{id}}/{action}",
        )
        if action == "wanted":
            return api.get(path, id=assignment["attempt_id"], query={"wait": 20})
        return api.post(path, body, id=assignment["attempt_id"])

    def start(self, task_id):
        assignment = self.assignment(task_id)
        self.runner(assignment, "claim", {"claimant": new_id(), "node": "node"})
        return assignment

    def vanish(self, assignment, cause="node_lost"):
        """Returns once its room is free."""
        self.report(assignment, "ended", failure={"cause": cause, "message": "the node went away"})
        wait_until(lambda: all(each["attempt_id"] != assignment["attempt_id"] for each in self.assignments()))
