"""The trial of each row that is about a server."""

import gzip
import json
import secrets
import zlib

from crossdock._api import new_id
from tests.api.records import QUEUE
from tests.limits.page import Trial
from tests.limits.sized import (
    alias,
    aliased_text,
    aliased_values,
    among,
    as_blue,
    asked,
    at_the_router,
    batch_bytes,
    bundle,
    draft,
    fields,
    filler,
    head,
    hosted_path,
    json_levels,
    json_values,
    links,
    manifest,
    names,
    nested,
    over_nats,
    padded,
    pipeline,
    send,
    send_batch,
    series,
    session,
    setup,
    sign_ins,
    slurm_queue,
    sweep,
    up_to,
    webhook_url,
    whole_file,
)

HOST = {"kind": "host", "capacity": {"cpu": 1}, "external": True}
TARGET = {"cluster": QUEUE}
UNKNOWN = ["no such setting"]
EDIT = "PATCH /tasks/{task_id}"
CONSOLE = "GET /tasks/{task_id}/console"

TRIALS = {
    "A request's line and headers": Trial(head),
    "A request's body": fields("POST /projects", lambda size: padded({"name": "large"}, size)),
    "The body of a request to sign in": fields(
        "POST /logins", lambda size: padded({"secret": secrets.token_hex(32)}, size)
    ),
    "Values in a JSON body": Trial(json_values),
    "Nesting of a JSON body": Trial(json_levels),
    "Items in a page": asked("GET /tasks", lambda size: {"limit": size}),
    "A long poll": asked("GET /events", lambda size: {"wait": size, "last": 1}),
    "A request over NATS": Trial(over_nats),
    "An `Idempotency-Key`": Trial(
        lambda records, size: send(records, "POST /tasks", headers={"Idempotency-Key": "k" * size})
    ),
    "A duration": draft(lambda size: {"time_limit": size}),
    "A name or tag": draft(lambda size: {"name": "é" * size, "tags": ["é" * size]}),
    "A line of text": fields("POST /tokens", lambda size: {"label": "é" * size}),
    "A comment, variable or parameter's value": draft(
        lambda size: {"comment": "a" * size, "env": {"A": "a" * size}}
    ),
    "Tags": draft(lambda size: {"tags": names(size)}),
    "Words in a command": draft(lambda size: {"command": names(size)}),
    "Variables": draft(lambda size: {"env": dict.fromkeys(names(size), "a")}),
    "Secrets of a task": draft(lambda size: {"secrets": names(size)}),
    "A secret": fields("PUT /secrets/{name}", lambda size: {"value": "é" * size}),
    "Sections of parameters": draft(lambda size: {"parameters": {name: {} for name in names(size)}}),
    "Parameters in a section": draft(
        lambda size: {"parameters": {"a": {name: {"value": "1"} for name in names(size)}}}
    ),
    "Configuration objects": draft(
        lambda size: {"configuration": {name: {"value": "1"} for name in names(size)}}
    ),
    "Artifacts of a task": fields(
        EDIT, lambda size: {"patch": {"artifacts": {name: {"uri": "a"} for name in names(size)}}}
    ),
    "Metadata of an artifact": fields(
        EDIT, lambda size: {"patch": {"artifacts": {"a": {"metadata": dict.fromkeys(names(size), "a")}}}}
    ),
    "Datasets that a task declares": draft(
        lambda size: {"datasets": [{"name": name} for name in names(size)]}
    ),
    "Volumes of a task": draft(lambda size: {"volumes": [{"name": name} for name in names(size)]}),
    "Nodes of a task": draft(lambda size: {"nodes": size}),
    "Processes on a node": draft(lambda size: {"launcher": "torchrun", "processes": size}),
    "Retries": draft(lambda size: {"retries": size}),
    "Nesting of a patch": fields(EDIT, lambda size: {"patch": {"runtime": nested(size)}}),
    "Conditions in a list": asked(
        "GET /tasks", lambda size: {"where": [f"param:a/{name}=1" for name in names(size)]}
    ),
    "Sorts in a list": asked(
        "GET /tasks", lambda size: {"sort": [f"param:a/{name}" for name in names(size)]}
    ),
    "Columns in `/tasks/rows`": asked(
        "GET /tasks/rows", lambda size: {"column": [f"param:a/{name}" for name in names(size)]}
    ),
    "A batch": Trial(batch_bytes),
    "Records in a batch": Trial(lambda records, size: send_batch(records, zlib.compress(filler(11) * size))),
    "A record": Trial(lambda records, size: send_batch(records, zlib.compress(filler(size + 11)))),
    "Series and single values of a task": Trial(series),
    "Points of a series in one answer": asked(
        "GET /tasks/{task_id}/scalars", lambda size: {"max_samples": size}
    ),
    "The text of a search": asked(CONSOLE, lambda size: {"search": "a" * size}),
    "A file": fields("POST /files/uploads", lambda size: {"size": size}),
    "A file in one request": Trial(whole_file),
    "A path on the ClearML file host": Trial(hosted_path),
    "Files in a bundle": Trial(bundle),
    "Files in a model or checkpoint": manifest("POST /models", names),
    "Files in a dataset": manifest("POST /datasets", names),
    "The request that makes a dataset": Trial(
        lambda records, size: send(
            records, "POST /datasets", padded({"name": "a", "files": records.files}, size)
        )
    ),
    "A file's path": manifest("POST /models", lambda size: [("a" * 99 + "/") * 10 + "a" * (size - 1000)]),
    "A dataset's name": fields("POST /datasets", lambda size: {"name": "é" * 64 + "a" * (size - 128)}),
    "Aliases of a name": up_to(lambda records, number: alias(records, number) if number else records.alias),
    "Checkpoints that a task keeps": fields("POST /tasks/{task_id}/checkpoints", lambda size: {"keep": size}),
    "Replicas of an endpoint": fields("POST /endpoints", lambda size: {"replica_count": size}),
    "Arguments of an engine": fields("POST /endpoints", lambda size: {"args": names(size)}),
    "Keys of a team": as_blue("POST /keys", lambda _, number: {"name": f"k{number}", "all_endpoints": True}),
    "Messages in a chat through the gateway": fields(
        "POST /endpoints/{endpoint_id}/chat",
        lambda size: {"messages": [{"role": "user", "content": "a"}] * size},
        taken=['"unavailable"'],
    ),
    "A body at the router": Trial(
        lambda records, size: at_the_router(
            records, gzip.compress(padded({"model": "none"}, size), 1), **{"Content-Encoding": "gzip"}
        )
    ),
    "Fields at the top of such a body": Trial(
        lambda records, size: at_the_router(records, {"model": "none"} | dict.fromkeys(names(size - 1)))
    ),
    "Steps": Trial(lambda records, size: pipeline(records, [(name, ["one"]) for name in names(size - 1)])),
    "Parents and references, over all steps": Trial(links),
    "Parameters of a pipeline": Trial(
        lambda records, size: pipeline(records, [], parameters=dict.fromkeys(names(size), 1))
    ),
    "A pipeline's parameter or argument": Trial(
        lambda records, size: pipeline(records, [], parameters={"a": "a" * (size - 2)})
    ),
    "Nesting of such a value": Trial(
        lambda records, size: pipeline(records, [], parameters={"a": nested(size)})
    ),
    "Trials of a sweep": sweep(lambda size: {"max_trials": size}),
    "Trials at once": sweep(lambda size: {"parallel": size}),
    "Values of a dimension": sweep(lambda size: {"values": list(range(size)), "method": "random"}),
    "Webhooks of a team": as_blue("POST /webhooks", lambda records, _: records.webhook),
    "A webhook's URL": Trial(webhook_url),
    "Projects in a webhook or feed": asked("GET /events", lambda size: {"project": names(size)}),
    "Sessions on one node of a task": up_to(session),
    "A session's batch": fields("PUT /sessions/{session_id}/batches/{number}", bytes),
    "Sign-ins of a token": Trial(sign_ins, "sign-in has ended"),
    "The set-up file": Trial(
        lambda records, size: send(records, "PUT /setup", {"text": records.setup_text.ljust(size)})
    ),
    "Nesting of the file": setup(lambda size: json.dumps(nested(size)), taken=UNKNOWN),
    "Values in the file": setup(aliased_values, taken=UNKNOWN),
    "Text in the file": setup(aliased_text, taken=UNKNOWN),
    "Clusters": among("clusters", HOST, 1),
    "Queues": among("queues", {"targets": [TARGET]}, 1),
    "Teams": among("teams", {}, 3),
    "Targets of a queue": setup(
        lambda size: {
            "clusters": dict.fromkeys(names(size), HOST),
            "queues": {"wide": {"targets": [{"cluster": name} for name in names(size)]}},
        }
    ),
    "A team's or cluster's name": setup(lambda size: {"teams": {"a" * size: {}}}),
    "Jobs in a launcher's report": fields(
        "POST /clusters/{name}/reports",
        lambda size: {"jobs": [{"attempt_id": new_id(), "state": "running"} for _ in range(size)]},
    ),
    "Directives of sbatch": setup(lambda size: slurm_queue({f"option-{name}": "a" for name in names(size)})),
    "A directive's value": setup(lambda size: slurm_queue({"comment": "a" * size})),
}
