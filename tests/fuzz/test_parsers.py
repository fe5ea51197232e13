"""A quick, seeded run over each parser. `make fuzz` is the long one."""

import json
import re
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from crossdock._tracking import records
from crossdock._tracking.batches import Batches
from crossdock._tracking.spool import Spool
from crossdock_chassis.bounds import JsonShape
from crossdock_metrics_ingest.batch import read_batch
from tests.fuzz import sdk_targets, service_targets  # noqa: F401 - they fill TARGETS
from tests.fuzz.target import SPLICES, TARGETS, as_file

QUICK = settings(max_examples=25, derandomize=True, deadline=None, database=None)
FOUND = Path(__file__).with_name("found")
PLACES = st.integers(0, 2**16)
EDITS = st.lists(
    st.tuples(PLACES, st.integers(0, 8), st.sampled_from(SPLICES) | st.binary(max_size=4)), max_size=4
)

NAMES = st.text(st.characters(codec="utf-8", exclude_characters="\0"), min_size=1, max_size=8)
LONGS = st.integers(-(2**63), 2**63 - 1)
AWKWARD = st.text('"\\[]{},a', max_size=5)
JSON = st.recursive(
    st.none() | AWKWARD, lambda inner: st.lists(inner) | st.dictionaries(AWKWARD, inner), max_leaves=8
)
SPOOLED = st.one_of(
    st.builds(records.Lines, st.sampled_from(records.STREAMS), NAMES, st.sampled_from(records.ENDS), LONGS),
    st.builds(records.SingleValue, NAMES, st.floats(allow_nan=False), LONGS),
    st.builds(records.Resumed, LONGS),
    st.builds(
        lambda title, series, points: records.Scalars(title, series, *map(list, zip(*points, strict=True))),
        NAMES,
        NAMES,
        st.lists(st.tuples(LONGS, st.floats(allow_nan=False), LONGS), min_size=1, max_size=3),
    ),
)


@pytest.mark.parametrize("name", TARGETS)
def test_a_parser_reads_or_refuses_whatever_it_is_given(name):
    target = TARGETS[name]
    for sample in target.samples:
        target.read(sample)
    for path in FOUND.glob(f"{name}.*"):
        target(path.read_bytes())

    @QUICK
    @given(st.sampled_from(target.samples), EDITS)
    def spoil(data, edits):
        for place, dropped, splice in edits:
            at = place % (len(data) + 1)
            data = data[:at] + splice + data[at + dropped :]
        target(data)

    spoil()


@pytest.mark.slow
@pytest.mark.parametrize("name", TARGETS)
def test_a_parser_reads_or_refuses_each_splice_in_the_place_of_each_value(name):
    """Chance seldom puts 5,000 digits just where a number was."""
    for sample in TARGETS[name].samples:
        values = list(re.finditer(rb"[0-9]+|[A-Za-z]+", sample))
        for value in values[:: 1 + len(values) // 30]:
            for splice in SPLICES:
                TARGETS[name](sample[: value.start()] + splice + sample[value.end() :])


@QUICK
@given(SPOOLED)
def test_a_record_is_read_as_it_was_written(record):
    read = records.decode(records.encode(record))
    assert [
        list(part) if isinstance(written, list) else part for part, written in zip(read, record, strict=True)
    ] == list(record)


@settings(QUICK, max_examples=60)
@given(st.lists(NAMES, min_size=1, max_size=6), PLACES, st.none() | st.binary(min_size=1, max_size=20))
def test_a_torn_or_damaged_spool_loses_only_the_records_that_were_hit(lines, place, rubbish):
    folder = as_file("unrelated", b"").parent
    written = [records.Lines("stdout", text, "\n", time) for time, text in enumerate(lines)]
    Spool(folder).add(*written)
    [segment] = folder.glob("*.spool1")
    data = segment.read_bytes()
    start = place % len(data)
    end = len(data) if rubbish is None else start + len(rubbish)
    segment.write_bytes(data[:start] + (rubbish or b"") + data[end:])

    shipped = read_batch(Batches(folder).cut(ending=True).body, 1).console

    at, untouched = 0, []
    for record in written:
        size = len(records.encode(record))
        untouched += [record] * (at + size <= start or at >= end)
        at += size
    assert [record for record in shipped if record in untouched] == untouched
    assert set(shipped) <= set(written)


@settings(QUICK, max_examples=60)
@given(JSON, st.integers(1, 9))
def test_the_shape_of_json_is_measured_however_it_is_cut(value, step):
    data, shape = json.dumps(value).encode(), JsonShape()
    for at in range(0, len(data), step):
        shape.feed(data[at : at + step])
    assert (shape.values, shape.levels) == shape_of(value)


def shape_of(value):
    if not isinstance(value, dict | list):
        return 1, 0
    inner = [shape_of(each) for each in (value.values() if isinstance(value, dict) else value)] or [(1, 0)]
    return 1 + sum(values for values, _ in inner), 1 + max(levels for _, levels in inner)
