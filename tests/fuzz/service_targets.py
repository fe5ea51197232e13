"""The parsers of the services, and of the contracts that they share."""

import io
import json
import zlib
from datetime import UTC, datetime
from ipaddress import ip_address, ip_network

from pydantic import TypeAdapter, ValidationError

from crossdock import errors
from crossdock_chassis import task_edits
from crossdock_chassis.bounds import JsonShape
from crossdock_chassis.problems import Invalid, Refusal
from crossdock_embedded import keeping
from crossdock_embedded.backups import archive
from crossdock_gateway import request_reading
from crossdock_gateway.audit import actions, sources
from crossdock_gateway.sso import claims
from crossdock_inference_router import errors as router_errors
from crossdock_inference_router.answers import EventStream, WholeAnswer
from crossdock_inference_router.bodies import Body
from crossdock_inference_router.calls import MOST_TOKENS, Call
from crossdock_launching.backend import Site
from crossdock_metrics_ingest.batch import read_batch
from crossdock_model_registry import bundles, parts
from crossdock_pipeline_controller.pipelines import references
from crossdock_proto import sbatch
from crossdock_proto.aliases import Reference
from crossdock_proto.requests import REQUEST_TYPES
from crossdock_proto.resources import Duration, Size, describe_duration
from crossdock_proto.tasks import TaskEdit, TaskSpec
from crossdock_scheduler import setup_file
from crossdock_scheduler.store.selection import Filters, Selection
from crossdock_slurm_submitter import failures, gpus, nodes, parsing, timing
from crossdock_slurm_submitter.commands import END_OF_FILES, END_OF_JOBS
from crossdock_slurm_submitter.relay import requests as relayed
from crossdock_slurm_submitter.shell import SlurmError
from crossdock_webhook_dispatcher import destinations, retrying
from tests.fuzz.sdk_targets import RECORDS, UNSEALED, sealed
from tests.fuzz.target import as_file, target

_SIZE, _DURATION = TypeAdapter(Size), TypeAdapter(Duration)
_CLAIMS = TypeAdapter(dict)
_SITE = Site("0123abcd", "hpc", print)
_JOB = _SITE.job_name("a" * 32)
_AT = datetime(2027, 1, 1, tzinfo=UTC)
_CHAT = "chat/completions"


@target(zlib.compress(b"".join(RECORDS)), refusals=Refusal)
def batch(data):
    read_batch(data, 1)


@target(b"|||".join(UNSEALED), refusals=Refusal)
def batch_of_sound_records(data):
    read_batch(zlib.compress(b"".join(map(sealed, data.split(b"|||"))), 1), 1)


@target(bundles.pack({"a" * 64: b"one", "b" * 64: b""}), refusals=Refusal)
def bundle(data):
    contents = bundles.unpack(data)
    assert bundles.unpack(bundles.pack(contents)) == contents


@target("bytes=2-5", "bytes=-3", refusals=Invalid, text=True)
def byte_range(text):
    wanted = parts.byte_range(text, 100)
    assert 0 <= wanted.start < wanted.stop <= 100


@target("6Gi", "1.5 GB", refusals=ValidationError, text=True)
def size(text):
    assert 2**20 <= _SIZE.validate_python(text) <= 2**60


@target("1h30m", "2-01:30:00", refusals=ValidationError, text=True)
def duration(text):
    seconds = _DURATION.validate_python(text)
    assert seconds < 1 or _DURATION.validate_python(describe_duration(seconds)) == round(seconds)


@target("chat@champion", "a@b@v2", text=True)
def model_reference(text):
    if reference := Reference.parse(text):
        assert Reference.parse(str(reference)) == reference
        assert not (reference.is_alias and reference.version)


_SETUP = """\
clusters:
  hpc: {kind: slurm, capacity: {gpu: 4}, ssh: {host: login.example.org, user: ml}, workdir: /scratch}
  k8s: {kind: kubernetes, capacity: {gpu: 2, gpu_types: {a100: 2}}, namespace: ml}
queues:
  half: &half
    resources: {gpu: 0.5, cpu: 2, memory: 6Gi}
    time_limit: 1h
    targets:
      - {cluster: hpc, sbatch: {partition: gpu, gres: "shard:2"}}
      - {cluster: k8s, image: "pytorch/pytorch:2"}
  other: {<<: *half, description: !!str 1}
teams:
  research: {queues: [half, other], guaranteed: {gpu: 2}, limit: {gpu: 5}, weight: 1}
"""


@target(
    _SETUP, '{"clusters": {"here": {"kind": "host", "capacity": {"cpu": 8}}}}', refusals=Invalid, text=True
)
def setup(text):
    setup_file.review(text, None)[0].model_dump_json()


_SORTED = ["-min:loss", "name"]
_CURSOR = Selection("red", Filters(sort=_SORTED))


@target(_CURSOR.cursor(["1"] * len(_CURSOR.keys)), refusals=(Invalid, ValidationError), text=True)
def task_cursor(text):
    Selection("red", Filters(sort=_SORTED, cursor=text)).matching(lambda _: "$1")


@target(
    "param:Args/lr<1e-3",
    "created_at>2027-01-01",
    "duration>1h",
    refusals=(Invalid, ValidationError),
    text=True,
)
def task_filter(text):
    Selection("red", Filters(where=[text])).matching(lambda _: "$1")


@target(
    '{"patch": {"resources": {"cpu": 2}, "tags": ["a"]}, "parameters": {"Args/lr": "0.1", "n": [1]}}',
    refusals=(Invalid, ValidationError),
)
def task_edit(data):
    task = TaskSpec(name="a", parameters={"Args": {"lr": {"value": "1", "type": "float"}}})
    task_edits.edited(task, TaskEdit.model_validate_json(data)).model_dump_json()


@target("${train.models.output.-1.id} $${ ${pipeline.lr} ${a.metrics.b}", refusals=Invalid, text=True)
def step_reference(text):
    asked = []
    references.filled(text, asked.append)
    assert asked == list(references.within(text))


@target('{"name": "a", "command": ["true"], "enqueue": {"queue": "q"}}', refusals=Refusal)
def nats_request(data):
    headers = {"Authorization": "Bearer a", "Idempotency-Key": "b"}
    assert request_reading.read(REQUEST_TYPES[0].subject, headers, data).body in data


@target(
    "https://u:p@example.org:8443/hooks/abcdefghij?k=v", "http://[2001:db8::1]/", refusals=Invalid, text=True
)
def webhook_url(text):
    """Only read: nothing here looks a name up or dials."""
    destinations.may_dial(destinations.host_of(text), ())
    destinations.redacted(text)
    destinations.without_url(text, text)


@target("120", "Fri, 01 Jan 2027 08:00:00 GMT", text=True)
def retry_after(text):
    later = retrying.retry_after(text, _AT)
    assert later is None or 0 < (later - _AT).total_seconds() <= retrying.LONGEST_RETRY_AFTER


@target('# note\nexport A="b c"\nD=e\n', refusals=errors.Invalid)
def env_file(data):
    assert all("\0" not in value for value in keeping._read(as_file("env", data)).values())


def _backup():
    file = io.BytesIO()
    with archive.writing(file) as writer:
        with writer.member("keys/a") as write:
            write(b"key" * 9)
        parts = dict.fromkeys(("files", "addresses")) | {"schemas": {}, "members": writer.members}
        writer.finish(archive.Manifest(kind="crossdock-backup", format=1, release="1", taken_at=_AT, **parts))
    return file.getvalue()


@target(_backup(), refusals=errors.Invalid)
def backup(data):
    archive.Reader(io.BytesIO(data), "it").verify()


@target("203.0.113.7, ::ffff:10.0.0.1%eth0", text=True)
def forwarded_for(text):
    scope = {"client": ("10.0.0.2", 1), "headers": [(b"x-forwarded-for", text.encode())]}
    ip_address(sources.address_of(scope, [ip_network("10.0.0.0/8")]))


@target("tasks/0a1b/checkpoints/parts", "aliases/chat@best", text=True)
def audited_path(text):
    actions.Change.asked("POST", f"/api/v1/{text}")


@target(
    '{"groups": ["a", 1], "email": "a@b", "_claim_names": {"roles": "x"}}',
    refusals=(Refusal, ValidationError),
)
def provider_claims(data):
    read = _CLAIMS.validate_json(data)
    assert all(group.isprintable() for group in claims.groups_in(read, "groups"))
    claims.name_in(read, "email")


@target('{"id": "a", "items": [1, {"name": "b"}]}')
def json_body(data):
    actions.fields_of(data)
    whole, in_pieces = JsonShape(), JsonShape()
    whole.feed(data)
    for at in range(0, len(data), step := 1 + len(data) // 50):
        in_pieces.feed(data[at : at + step])
    assert (whole.values, whole.levels) == (in_pieces.values, in_pieces.levels)


# Slurm


@target(
    f"{_JOB}@ml\n{END_OF_FILES}\n{_JOB}|7|FAILED|256|gpu|n[1-2]|30:00|1-00:00:10|cpu=1,mem=1.5G|N/A|None|\n"
    f"{_JOB}|8|PENDING|0:9|gpu||UNLIMITED|0:00|cpu=1|N/A|PartitionTimeLimit|\n{END_OF_JOBS}\n",
    refusals=SlurmError,
    text=True,
)
def squeue(text):
    parsing.observation(_SITE, text)


@target("sbatch: error: Batch job submission failed: Invalid partition name specified\n12;main\n", text=True)
def sbatch_answer(text):
    parsing.job_id(text)
    failures.refusal(1, text)


@target(
    "gpu[08-10,12],r[1-2]n\nsrun: error: gpu09: task 1: Exited with exit code 3",
    "a,b\nsrun: error: Node failure on b\nsrun: error: a: task 0: Out Of Memory",
    text=True,
)
def srun_log(text):
    hostlist, _, log = text.partition("\n")
    nodes.first_trouble(log, hostlist)
    failures.unready(1, log)


@target(
    "#!/bin/bash\n#SBATCH -p gpu --gres=gpu:a100:2 -t 1-2:30 # c\n{{command}}\n",
    refusals=ValueError,
    text=True,
)
def sbatch_template(text):
    directives = sbatch.read_template(text).directives
    timing.seconds(str(directives.get("time")))
    gpus.requested(directives)


@target(
    '{"method": "GET", "target": "/api/v1/tasks?a=%2e", "headers": {"Authorization": "b"}, "timeout": 5}\nbody',
    refusals=Refusal,
)
def relayed_request(data):
    request = relayed.read(data, len(data))
    assert request.target.startswith("/api/v1/")
    assert request.body_at + request.body_size == len(data)
    assert 0 < request.timeout <= 600


# The router


@target(
    '{"model": "a", "stream": true, "stream_options": {}, "messages": [{"content": "x;base64,AA"}]}',
    refusals=router_errors.ApiError,
)
def inference_body(data):
    body = Body(data, _CHAT)
    assert body.estimate_tokens() >= 0
    assert Body(body.addressed_to("ours", ask_usage=False), _CHAT).model == "ours"


_USAGE = '"usage": {"prompt_tokens": 11, "completion_tokens": 5}'


@target(
    f'data: {{"choices": [{{"delta": {{"content": "a"}}}}]}}\n\ndata: {{{_USAGE}}}\r\n\r\ndata: [DONE]\n\n',
    f'event: a\ndata: {{"type": "response.completed", "response": {{{_USAGE}}}}}\n\ndata: {{"error": "a "b""}}\n\n',
)
def engine_stream(data):
    for step in (len(data) or 1, 7):
        call = Call(None, None, _CHAT, "chat", 0)
        stream = EventStream(call, hide_usage=False)
        passed = (
            b"".join(stream.feed(data[at : at + step]) for at in range(0, len(data), step)) + stream.flush()
        )
        assert b"error" in data or passed.rstrip() == data.rstrip()
        assert 0 <= call.input_tokens <= MOST_TOKENS


@target(
    f'{{"choices": [], {_USAGE}}}',
    '{"error": {"message": "a", "code": 400, "param": "b"}, "detail": [{"msg": "c"}]}',
)
def engine_answer(data):
    call = Call(None, None, _CHAT, "chat", 0)
    WholeAnswer(call).feed(data)
    assert 0 <= call.output_tokens <= MOST_TOKENS
    assert json.loads(router_errors.engine_error(400, data, _CHAT).response().body)["error"]["message"]
