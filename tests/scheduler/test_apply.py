"""`crossdock apply`: what a file changes, told before it does."""

import json

import pytest

from crossdock_scheduler.setup_changes import between
from crossdock_scheduler.setup_file import parse
from tests.harness.sleeping import sleep

FILE = """\
clusters:
  east: {kind: host, external: true, capacity: {gpu: 2}}
queues:
  train: {resources: {gpu: 2, memory: 6Gi}, time_limit: 1h, targets: [{cluster: east}]}
teams:
  red: {queues: [train], limit: {gpu: 2}}
"""


def changes(*replacements):
    text = FILE
    for old, new in replacements:
        assert old in text
        text = text.replace(old, new)
    found = between(parse(FILE, None), parse(text, None))
    return [(".".join(map(str, each.path)), each.before, each.after) for each in found]


def test_another_spelling_is_no_change():
    assert changes(("6Gi", "6144Mi"), ("1h", "60m"), ("red: {", "# Theirs\n  red: {weight: 1, ")) == []


def test_changes_are_told_as_the_file_would_have_them():
    assert changes(
        ("6Gi", "1.5Gi"),
        ("time_limit: 1h", "grace: 90"),
        ("[{cluster: east}]", "[{cluster: east, env: {memory: 1024}}, {cluster: east}]"),
        ("  red:", "  blue: {queues: [train], limit: {memory: 2G}}\n  red:"),
    ) == [
        ("queues.train.resources.memory", "6Gi", "1536Mi"),
        ("queues.train.time_limit", "1h", None),
        ("queues.train.targets.0.env.memory", None, '"1024"'),
        ("queues.train.targets.1", None, "{cluster: east}"),
        ("queues.train.grace", "2m", "1m30s"),
        ("teams.blue", None, "{queues: [train], limit: {memory: 2G}}"),
    ]


@pytest.fixture(scope="module")
def site(start_sleeping_stack):
    return start_sleeping_stack(json.loads(parse(FILE, None).model_dump_json(exclude_unset=True)))


def test_a_dry_run_tells_what_applying_then_does(site, tmp_path):
    def apply(text, *options):
        (tmp_path / "setup.yaml").write_text(text)
        return site.cli("apply", "-f", tmp_path / "setup.yaml", *options, check=False)

    red, before = site.api_for("red"), site.api.get("/setup")
    site.wait(site.submit(sleep(), "train", red), "running", api=red)
    waiting = site.submit(sleep(), "train", red)

    harsh = apply(FILE.replace("[train], limit: {gpu: 2}", "[local], limit: {gpu: 1}"), "--dry-run")
    assert harsh.stdout == "~ teams.red.queues: [train] -> [local]\n~ teams.red.limit.gpu: 2 -> 1\n"
    assert 'team "red" has 1 task waiting on queue "train"' in harsh.stderr
    assert 'team "red" holds 2 GPU, which is above its limit of 1 GPU' in harsh.stderr
    assert 'cluster "east" still has jobs' in apply("clusters: {}", "--dry-run").stderr
    assert apply("").returncode == 1

    roomier = FILE.replace("{gpu: 2}", "{gpu: 4}")
    told = apply(roomier, "--dry-run")
    assert (site.api.get("/setup"), site.task(waiting, red)["status"]) == (before, "queued")

    done = apply(roomier)
    assert (
        done.stdout == told.stdout == "~ clusters.east.capacity.gpu: 2 -> 4\n~ teams.red.limit.gpu: 2 -> 4\n"
    )
    assert done.stderr == f"2 changes. Revision {before['revision'] + 1} is in force.\n"
    site.wait(waiting, "running", api=red)
    assert apply(roomier).stderr == f"No changes. Revision {before['revision'] + 1} is in force.\n"
