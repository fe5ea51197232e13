"""`crossdock doctor`."""

import json
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timezone
from typing import Annotated, Optional

import typer
from rich.text import Text

from crossdock._api import Api, Record, default_api, new_id
from crossdock._cli import output
from crossdock._cli.joining import LAUNCHERS
from crossdock._cli.output import JsonFlag
from crossdock._runner.probe import MARK, Finding
from crossdock._task_record import ENDED, next_state
from crossdock._tracking.console_reading import console_lines
from crossdock.errors import CrossdockError, Invalid

_SILENT = 45
_PROBE_PATIENCE = 10


def doctor(
    cluster: Annotated[Optional[str], typer.Option(help="Only this one.")] = None,
    timeout: Annotated[float, typer.Option(min=1, help="Seconds to wait for each probe.")] = 180,
    as_json: JsonFlag = False,
) -> None:
    """Send a probe job to each cluster, and say how to mend what is wrong."""
    api = default_api()
    known, queues = list(api.pages("/clusters")), list(api.pages("/queues"))
    clusters = [each for each in known if cluster in (None, each["name"])]
    if not clusters:
        names = ", ".join(each["name"] for each in known)
        raise Invalid(
            "there is no such cluster",
            f"Yours: {names}." if names else "Your team has been granted no queue.",
        )
    output.note(f"Probing {', '.join(each['name'] for each in clusters)}")
    with ThreadPoolExecutor(16) as pool:
        reports = list(pool.map(lambda each: _examine(api, each, queues, timeout), clusters))
    found = [
        {"cluster": each["name"], **finding._asdict()}
        for each, report in zip(clusters, reports)
        for finding in report
    ]
    if as_json:
        output.print_json(found)
    else:
        output.print_table(("cluster", "check", "result", "detail"), map(_row, found))
    if not all(finding["ok"] for finding in found):
        raise typer.Exit(1)


def _row(finding: Record) -> tuple[object, ...]:
    result = Text("ok", style="green") if finding["ok"] else Text("FAULT", style="red")
    return (
        finding["cluster"],
        finding["check"],
        result,
        "\n".join(filter(None, (finding["detail"], finding["remedy"]))),
    )


def _examine(api: Api, cluster: Record, queues: list[Record], timeout: float) -> list[Finding]:
    if cluster["problem"]:
        return [
            Finding(
                "launcher",
                False,
                cluster["problem"],
                "Mend the cluster's entry in the set-up file, or the cluster.",
            )
        ]
    serving = [queue for queue in queues if cluster["name"] in queue["clusters"]]
    if not serving:
        return [
            Finding(
                "queue",
                False,
                "none of your team's queues uses it",
                "Grant the team a queue with this target.",
            )
        ]
    # The smallest that gives a GPU, so that the driver is checked at the least cost.
    queue = min(serving, key=lambda each: each["resources"]["gpu"] or float("inf"))
    probe = {
        "id": new_id(),
        "name": f"Probe of {cluster['name']}",
        "project": "Doctor",
        "type": "qc",
        "command": ["python", "-m", "crossdock._runner.probe"],
        "patience": _PROBE_PATIENCE,
        "requeue": False,
        "enqueue": {"queue": queue["name"], "cluster": cluster["name"]},
    }
    try:
        return _findings(api, _outcome(api, api.post("/tasks", probe), timeout), cluster)
    except CrossdockError as error:
        return [Finding("probe job", False, error.message, error.remedy)]


def _outcome(api: Api, state: Record, timeout: float) -> Record:
    deadline = time.monotonic() + timeout
    while state["status"] not in ENDED and (left := deadline - time.monotonic()) > 0:
        state = next_state(api, state["id"], state["version"], min(left, 5), left)
    if state["status"] not in ENDED:
        api.post("/tasks/{task_id}/abort", {"reason": "the doctor stopped waiting"}, task_id=state["id"])
    return state


def _findings(api: Api, state: Record, cluster: Record) -> list[Finding]:
    if failure := state["failure"]:
        evidence = failure["last_lines"][-1:] if failure["cause"] != "rejected" else []
        return [Finding("probe job", False, "\n".join([failure["message"], *evidence]), failure["remedy"])]
    for line in console_lines(api, state["id"]):
        if line["text"].startswith(MARK):
            api.delete("/tasks/{task_id}", task_id=state["id"])
            return [
                Finding(*(each[field] for field in Finding._fields))
                for each in json.loads(line["text"][len(MARK) :])
            ]
    heard = (
        cluster["seen_at"]
        and (datetime.now(timezone.utc) - output.moment(cluster["seen_at"])).total_seconds()
    )
    if "launcher" in (state["reason"] or "") and (heard is None or heard > _SILENT):
        start = f"Start it with `crossdock service {LAUNCHERS[cluster['kind']]}`, and read its log."
        return [Finding("launcher", False, f"last heard: {output.ago(cluster['seen_at']) or 'never'}", start)]
    detail = f"still {state['status']}: {state['reason'] or state['stage']}"
    return [
        Finding("probe job", False, detail, "If the cluster is only busy, try again with a longer --timeout.")
    ]
