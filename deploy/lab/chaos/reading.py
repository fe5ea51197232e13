"""Reads back, through the public API, all that Crossdock has stored of a run."""

import hashlib
import tempfile
from collections.abc import Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from crossdock._api import Api, Record
from crossdock._files.transfer import download_file
from crossdock._tracking.console_reading import console_lines
from crossdock._tracking.reading import reported_scalars
from crossdock.errors import CrossdockError
from crossdock_proto.routes import API_SERVICES
from deploy.lab.chaos.clients import PROJECT
from deploy.lab.chaos.evidence import Event, Stored, StoredModel, StoredTask
from deploy.lab.chaos.installation import Installation


def stored(installation: Installation, teams: Collection[Api], serving: Api) -> Stored:
    found, operator = Stored(calls_counted=calls_counted(serving)), installation.operator
    with ThreadPoolExecutor(4) as pool:
        for api in teams:
            found.tasks += pool.map(partial(_task, api), api.pages("/tasks", {"project": PROJECT}))
            found.models += pool.map(partial(_model, api), api.pages("/models"))
            found.pipelines |= {each["id"]: each["status"] for each in api.pages("/pipelines")}
            found.feed += _feed(api)
    found.cpus_in_use = cpus_in_use(operator)
    for service in API_SERVICES:
        letters = operator.pages("/services/{name}/dead-letters", name=service)
        found.dead_letters += [f"{service}: {each['message']['type']}: {each['error']}" for each in letters]
    return found


def cpus_in_use(operator: Api) -> dict[str, float]:
    return {each["name"]: each["used"]["cpu"] or 0 for each in operator.pages("/clusters")}


def calls_counted(serving: Api) -> int:
    return int(serving.get("/traffic")["total"]["requests"])


def _task(api: Api, task: Record) -> StoredTask:
    curves = reported_scalars(api, task["id"]).get("chaos", {})
    return StoredTask(
        **{name: task[name] for name in ("id", "name", "status", "attempts")},
        reason=task["failure"]["message"] if task["failure"] else task["reason"],
        lines=[line["text"] for line in console_lines(api, task["id"]) if line["text"].startswith("chaos ")],
        scalars={name: list(zip(curve["x"], curve["y"], strict=True)) for name, curve in curves.items()},
    )


def _model(api: Api, model: Record) -> StoredModel:
    with tempfile.TemporaryDirectory() as folder:
        try:
            download_file(api, api.get("/models/{id}", id=model["id"])["files"][0], Path(folder, "weights"))
            digest = hashlib.sha256(Path(folder, "weights").read_bytes()).hexdigest()
        except CrossdockError as error:
            digest = error.message
    return StoredModel(id=model["id"], task_id=model["task_id"], digest=digest)


def _feed(api: Api) -> Iterator[Event]:
    page: Record = {"next_cursor": "oldest", "more": True}
    while page["more"]:
        page = api.get("/events", query={"cursor": page["next_cursor"], "limit": 500})
        yield from map(Event.model_validate, page["items"])
