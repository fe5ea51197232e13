"""The parsers of the SDK, the CLI and the runner."""

import asyncio
import errno
import gzip
import io
import json
import os
import struct
import tarfile
import zlib
from contextlib import suppress

from crossdock import _columns, _limits, _volumes
from crossdock._access import streams
from crossdock._answers import prompts
from crossdock._automatic import csv_files, event_files
from crossdock._automatic.places import Place, Unreadable
from crossdock._code import archive, ignoring
from crossdock._environment import pins, requirements
from crossdock._files import bundles
from crossdock._parameters import values
from crossdock._plots import tables
from crossdock._serving import last_words
from crossdock._tracking import console_text, masking, records
from crossdock._tracking.batches import Batches
from crossdock._workbench.heads import Head
from crossdock.errors import Invalid
from tests.fuzz.target import as_file, target

RECORDS = [
    records.encode(record)
    for record in (
        records.Scalars("loss", "train", [1, 2], [0.5, 0.25], [3, 4]),
        records.SingleValue("score", 1.5, 5),
        records.Lines("stdout", "one\ntwo", "\n", 6),
        records.Resumed(7),
        records.PlotPiece("ab" * 16, "table", "json", "title", "series", 1, 8, 0, 2, 0, b"{}"),
    )
]
UNSEALED = [record[10:] for record in RECORDS]
"""From the kind on."""


def sealed(unsealed):
    """With the header that no fuzzer would guess."""
    kind, payload = (unsealed or b"\0")[0], unsealed[1:]
    return struct.pack("<2sIIB", b"\xcd\xd0", len(payload), zlib.crc32(payload, kind), kind) + payload


@target(b"".join(RECORDS))
def spool_segment(data):
    whole, growing = records.scan(data, whole=True), records.scan(data, whole=False)
    assert whole.consumed == len(data) >= growing.consumed
    assert growing.records + records.scan(data[growing.consumed :], whole=True).records == whole.records
    assert records.split(b"".join(whole.records), len(data)) == whole.records


@target(*UNSEALED, refusals=ValueError)
def spool_record(data):
    if record := records.decode(sealed(data)):
        again = records.encode(record)
        assert records.encode(records.decode(again)) == again


@target(json.dumps({"source": "a" * 32, "number": 3, "spans": {"w.1.spool1": [0, 20]}}))
def spool_ledger(data):
    folder = as_file("batches1.json", data).parent
    (folder / "w.1.spool1").write_bytes(b"".join(RECORDS))
    batches = Batches(folder)
    batches.resume()
    batch = batches.cut(ending=True)
    assert 0 < batch.number < 2**53
    assert len(bytes.fromhex(batches.source)) == 16


def _framed_event(event):
    length = struct.pack("<Q", len(event))
    return length + event_files._checksum(length) + event + event_files._checksum(event)


_SIMPLE = (
    b"\x09" + struct.pack("<d", 1) + b"\x10\x03\x2a\x0d\x0a\x0b\x0a\x04loss\x15" + struct.pack("<f", 0.5)
)
_TENSOR = b"\x10\x03\x2a\x12\x0a\x10\x0a\x04loss\x42\x08\x08\x01\x22\x04" + struct.pack("<f", 0.5)


@target(_SIMPLE, _TENSOR)
def tensorboard_event(data):
    points, _ = event_files.read(io.BytesIO(_framed_event(data) + _framed_event(_SIMPLE)), Place(), True)
    assert points[-1][:3] == ("loss", 3, 0.5)
    assert all(point.step in records.STEP_RANGE and isinstance(point.value, float) for point in points)


@target(_framed_event(_SIMPLE) + _framed_event(_TENSOR))
def tensorboard_file(data):
    points, place = event_files.read(io.BytesIO(_framed_event(_SIMPLE) + data), Place(), True)
    assert points[0][:3] == ("loss", 3, 0.5)
    assert place.offset <= len(_framed_event(_SIMPLE) + data)


@target('epoch,step,loss,"a,b"\r\n0,1,0.5,\r\n0,2,,7\r\n', refusals=Unreadable)
def metrics_csv(data):
    place = Place()
    for content in (data[: len(data) // 2], data, b"new," + data):  # It grows, and is written anew.
        with as_file("metrics.csv", content).open("rb") as file:
            points, place = csv_files.read(file, place, content is data)
        assert all(point.step in records.STEP_RANGE for point in points)


@target("param:Args/lr<1e-3", 'metric:"top>5" = "a\\"b"', "name~chat", refusals=Invalid, text=True)
def condition(text):
    read = _columns.read_condition(text)
    assert _columns.read_condition(str(read))[1:] == read[1:]


@target("-min:loss/eval", refusals=Invalid, text=True)
def sort(text):
    _columns.read_sort(text)


@target("1e3", "[1, 2.5]", "{'a': (1, None)}", "yes", "a, b", text=True)
def parameter_value(text):
    for kind in ("str", "int", "float", "bool", "list", "dict", "list[int]", "list[str]"):
        with suppress(ValueError):
            values.to_text(values.from_text(text, kind))
    values.kind_of(values.guess(text))


@target("512MiB", "1.5G", refusals=Invalid, text=True)
def amount(text):
    os.environ["CROSSDOCK_FUZZED_AMOUNT"] = text.replace("\0", "")
    assert _limits.limit("CROSSDOCK_FUZZED_AMOUNT", 0) >= 0


@target("corpus:data/in", refusals=Invalid, text=True)
def volume_option(text):
    _volumes.wanted(text)


@target(
    "torch==2.1+cpu \\\n --hash=sha256:ab # c\n-i https://u:p@x/simple\n-r requirements.txt\n",
    refusals=Invalid,
)
def requirements_file(data):
    if b"/" in data.replace(b"://", b"").replace(b"/simple", b"") or b"$" in data:
        return  # It could include a file outside its folder.
    path = as_file("requirements.txt", data)
    text = requirements.read_requirements(path)
    requirements.parse(text, path.parent)
    pins.differences(text, requirements.redacted(text), True)


@target("*.py[cod]\n!keep/\n/a/**/b?\n\\#c\\ \n", text=True)
def gitignore(text):
    ignoring.ignored(ignoring.parse(text), "a/" + "ab" * 20 + "/b1", is_folder=False)


@target(
    '{"prompt": "Hi", "completion": "Yes"}\n{"messages": [{"role": "user", "content": "Hi"}]}',
    refusals=Invalid,
)
def prompts_file(data):
    assert all(prompt.messages for prompt in prompts.read_prompts(as_file("prompts.txt", data)))


def _tar():
    content = io.BytesIO()
    with tarfile.open(fileobj=content, mode="w", format=tarfile.PAX_FORMAT) as tar:
        link = tarfile.TarInfo("a/é")
        link.type, link.linkname = tarfile.SYMTYPE, "b"
        for member in (link, tarfile.TarInfo("a/b")):
            tar.addfile(member)
    return content.getvalue()[:2560]


def _with_checksums(data):
    blocks = [data[at : at + 512] for at in range(0, len(data), 512)]
    for number, block in enumerate(blocks):
        if block[257:262] == b"ustar":
            blocks[number] = (
                block[:148] + b"%06o\0 " % (sum(block[:148]) + 256 + sum(block[156:])) + block[156:]
            )
    return b"".join(blocks)


@target(_tar(), refusals=Invalid)
def code_snapshot(data):
    path = as_file("code.tgz", gzip.compress(_with_checksums(data), 1))
    try:
        archive.unpack(path, path.parent / "code")
    except OSError as error:
        if error.errno != errno.ENAMETOOLONG:  # Which names fit is for the node's file system to say.
            raise
    finally:
        assert sorted(os.listdir(path.parent)) == ["code", "code.tgz"]


@target(tables.encode([["a", "b"], [1, float("nan")], [2**70, None]]), refusals=Invalid)
def table(data):
    tables.decode(data)


@target("a,b\r\n1,x\r\n", refusals=Invalid)
def table_csv(data):
    tables.decode(tables.encode_csv(as_file("table.csv", data)))


@target(bundles.pack([("a" * 64, memoryview(b"one")), ("b" * 64, memoryview(b""))]))
def received_bundle(data):
    assert sum(map(len, bundles.unpack(data).values())) <= len(data)


@target(b"\x01" + struct.pack(">BII", 0, 1, 0) + struct.pack(">BII", 1, 1, 2) + b"hi", refusals=Invalid)
def session_frames(data):
    stream = streams.Stream(streams.Streams(None), 1)
    for kind, _, content in streams._frames(data):
        stream.take(kind, content)


@target(b"GET /a HTTP/1.1\r\nHost: b\r\nCookie: c=d\r\n\r\n", refusals=ConnectionError)
def http_head(data):
    async def read():
        reader = asyncio.StreamReader()
        reader.feed_data(data)
        reader.feed_eof()
        return await Head.read(reader)

    assert bytes(asyncio.run(read())).count(b"\r\n\r\n") == 1


@target("\x1b[31mred\x1b[0m \x1b]0;title\x07\x1b[2K", text=True)
def console_codes(text):
    assert "\x1b" not in console_text.without_codes(text)


@target("before hunter2-secret after hunter2-", text=True)
def masked_output(text):
    secrets = masking.Secrets()
    secrets.add(["hunter2-secret"])
    stream = masking.MaskedStream(secrets)
    shown = "".join(stream.feed(text[at : at + 5]) for at in range(0, len(text), 5)) + stream.finish()
    assert "hunter2-secret" not in shown


@target(
    "Traceback (most recent call last):\n  File x\n(APIServer pid=1) ValueError: no room\n│ a │", text=True
)
def engine_output(text):
    last_words.own_error(text.split("\n"))
    last_words.last_line(text.split("\n"))
