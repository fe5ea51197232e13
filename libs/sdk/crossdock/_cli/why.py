"""`crossdock task why`."""

from datetime import datetime, timezone

from crossdock._api import Record, default_api
from crossdock._cli import output
from crossdock._cli.output import JsonFlag
from crossdock._cli.task_output import TaskId


def why(task_id: TaskId, as_json: JsonFlag = False) -> None:
    """Say what a task waits for, its place in line and when it may start; or why it ended."""
    answer = default_api().get("/tasks/{task_id}/why", task_id=task_id)
    if as_json:
        return output.print_json(answer)
    failure = answer["failure"] or {}
    waits = answer["status"] in ("queued", "pending")
    output.print_fields(
        {
            "Status": output.status(answer["status"]),
            "Reason": answer["reason"],
            "Cause": answer["failure"] and f"{failure['cause']}: {failure['message']}",
            "Next step": failure.get("remedy"),
            "Place in line": answer["place"] and _place(answer),
            "Cluster": answer["cluster"],
            "Cluster says": answer["cluster_reason"],
            "Stage": answer["stage"],
            "Estimated start": _start(answer) if waits else None,
        }
    )
    return None


def _place(answer: Record) -> str:
    own, others = f"{answer['place']} of your team's {answer['queued']} in its queue", answer["teams_ahead"]
    return f"{own}, after {others} other team{'s' * (others > 1)}" if others else own


def _start(answer: Record) -> str:
    if answer["estimated_start"] is None:
        if answer["status"] == "pending":
            return "unknown: it is up to its cluster"
        if {"budget", "cluster", "setup"} & set(answer["obstacles"]):
            return "unknown"
        return "unknown: a task ahead of it has no time limit, or too many are ahead"
    start = output.moment(answer["estimated_start"])
    seconds = round((start - datetime.now(timezone.utc)).total_seconds())
    if seconds < 1:
        return "now"
    return f"{start.astimezone():%Y-%m-%d %H:%M}, in {output.duration(seconds)}, if each task runs to its time limit"
