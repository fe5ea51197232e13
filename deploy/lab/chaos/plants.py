"""Faults that break a promise on purpose, from outside the product, to show that the checker sees them."""

import copy
import json
import subprocess
from contextlib import suppress
from typing import Any

import psutil

from deploy.lab.chaos import ledger
from deploy.lab.chaos.clusters import Clusters
from deploy.lab.chaos.installation import Installation
from deploy.lab.chaos.waiting import until


def lift_the_quotas(installation: Installation, setup: dict[str, Any]) -> None:
    lifted = copy.deepcopy(setup)
    for name, team in setup["teams"].items():
        lifted["teams"][name] = {"queues": team["queues"]}
    for cluster in lifted["clusters"].values():
        cluster["capacity"] = {}
    installation.operator.put("/setup", {"text": json.dumps(lifted)})


def run_a_task_twice(installation: Installation, clusters: Clusters) -> None:
    """Holds a program on the host still, wipes its attempt's claim, and starts its job once more."""

    def started_again() -> bool:
        for program in clusters.processes():
            with suppress(psutil.Error):
                env, runner = program.environ(), program.parent()
                job = json.loads(env.get("CHAOS_JOB", "{}"))
                if runner and job.get("fate") == "complete" and job["name"] in ledger.begun(clusters.ledger):
                    program.suspend()  # A program that has exited meanwhile raises.
                    _start_again(installation, runner, env["CROSSDOCK_ATTEMPT_ID"])
                    with suppress(psutil.NoSuchProcess):
                        program.resume()
                    return True
        return False

    until("a task has run twice", started_again)


def _start_again(installation: Installation, runner: psutil.Process, attempt_id: str) -> None:
    installation.postgres.sql(f"UPDATE scheduler.attempts SET claimant = NULL WHERE id = '{attempt_id}'")
    work = {"CROSSDOCK_WORK": str(installation.home.folder("second-job"))}
    subprocess.run(runner.cmdline(), env=runner.environ() | work, check=True)


def lose_some_output(installation: Installation) -> None:
    """Of one completed task: its last lines, its scalars and its model."""
    installation.postgres.sql(
        """CREATE TEMPORARY TABLE victim AS
        SELECT kept.key, task.id FROM scheduler.tasks AS task JOIN metrics_ingest.tasks AS kept USING (id)
        WHERE status = 'completed' AND id IN (SELECT task_id FROM model_registry.models) LIMIT 1;
        DELETE FROM metrics_ingest.console WHERE task = (SELECT key FROM victim) AND last_line > 2;
        DELETE FROM metrics_ingest.series WHERE task = (SELECT key FROM victim);
        DELETE FROM model_registry.models WHERE task_id = (SELECT id FROM victim);"""
    )
