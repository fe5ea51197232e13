"""Begins a run on the user's own machine: at Crossdock if it answers, and else offline."""

from __future__ import annotations

import os
import time
from contextlib import suppress

from crossdock import _credentials
from crossdock._api import Api, Record, new_id, patience_or
from crossdock._credentials import Credentials
from crossdock._offline import destination, setting
from crossdock._offline.folder import RunFolder
from crossdock._offline.run_api import RunApi, because, say
from crossdock._task_record import TaskTypes
from crossdock._tracking.batches import Batches
from crossdock._tracking.records import check_name
from crossdock.errors import Invalid, NotLoggedIn, Unavailable

_PATIENCE = 1
_CONNECT_TIMEOUT = 3
_ANSWER_TIMEOUT = 15
_MOST_TAGS = 100


def begin(fields: Record) -> tuple[Record, RunApi]:
    """From the fields of a new task, its record and what it talks through."""
    facts = {"task": fields, "attempt_id": new_id(), "node": os.uname().nodename, "began": time.time()}
    wanted, credentials = setting.wanted(), None
    if wanted:
        with suppress(NotLoggedIn):
            credentials = _credentials.load()
        return _offline(facts, credentials, "")
    user = Api(_credentials.load(), patience_or(_PATIENCE))
    user.transport.connect_timeout = _CONNECT_TIMEOUT
    try:
        started = _start(user, facts)
    except Unavailable as error:
        if wanted is False:
            raise
        return _offline(facts, user.credentials, because(error))
    task = started["task"]
    run = RunFolder.create(
        {**facts, "offline": False, **destination.described(user.credentials, task["team"])}
    )
    say(f"tracking this run as task {run.id}")
    return task, RunApi(run, task, user.credentials._replace(token=started["token"]), user)


def _start(user: Api, facts: Record) -> Record:
    fields, attempt = facts["task"], {"id": facts["attempt_id"], "node": facts["node"]}
    if fields["output_uri"] is not None:
        user.post("/stores/checks", query={"output_uri": fields["output_uri"]}, timeout=_ANSWER_TIMEOUT)
    user.post("/tasks", fields, timeout=_ANSWER_TIMEOUT)
    return dict(
        user.post("/tasks/{task_id}/local-runs", attempt, task_id=fields["id"], timeout=_ANSWER_TIMEOUT)
    )


def _offline(facts: Record, credentials: Credentials | None, why: str) -> tuple[Record, RunApi]:
    from crossdock._offline.recorder import first_record

    _check(facts["task"])
    run = RunFolder.create({**facts, "offline": True, **destination.described(credentials)})
    # This names the spool's run of batches, so that the folder and every copy of it count as one.
    Batches(run.spool).cut(ending=True)
    say(f"{why}this run is recorded offline as task {run.id}")
    task = first_record(run)
    return task, RunApi(run, task, credentials, credentials and Api(credentials))


def _check(fields: Record) -> None:
    """What Crossdock would refuse is better said before the training than at the upload."""
    if fields.get("type", "training") not in list(TaskTypes):
        raise Invalid(f"{fields['type']!r} is not a type of task", f"Give one of {', '.join(TaskTypes)}.")
    if len(fields["tags"]) > _MOST_TAGS:
        raise Invalid(f"a task can have {_MOST_TAGS} tags, not {len(fields['tags'])}")
    named = [("name", fields["name"]), ("project", fields.get("project", "Default"))]
    for what, text in (*named, *(("tag", tag) for tag in fields["tags"])):
        if not isinstance(text, str):
            raise Invalid(f"a task's {what} must be text, not {text!r:.50}")
        try:
            check_name(text)
        except ValueError as error:
            raise Invalid(f"{text!r:.50} cannot be a task's {what}: {error}") from None
