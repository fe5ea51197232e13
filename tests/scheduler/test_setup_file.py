"""Reading the platform team's file."""

import json
import re

import jsonschema
import pytest
import yaml

from crossdock._cli.setup import read_setup_file
from crossdock_chassis.problems import Invalid
from crossdock_proto.clusters import HostCluster
from crossdock_scheduler.setup_file import parse, with_built_ins

FILE = """\
clusters:
  hpc: {kind: slurm, capacity: {gpu: 4}, ssh: {host: login.example.org, user: ml}, workdir: /scratch/crossdock}
  k8s: {kind: kubernetes, capacity: {gpu: 2}, namespace: ml}
  here: {kind: host, capacity: {cpu: 8}}
queues:
  Half GPU (train, K8s):
    resources: {gpu: 0.5, cpu: 2, memory: 6Gi}
    time_limit: 1h
    targets:
      - {cluster: hpc, sbatch: {partition: gpu, gres: "shard:2"}}
      - {cluster: k8s, image: "pytorch/pytorch:2.7.1-cuda12.6-cudnn9-runtime"}
  cpu: {resources: {cpu: 1}, targets: [{cluster: here}]}
teams:
  research: {queues: ["Half GPU (train, K8s)", cpu], guaranteed: {gpu: 2}, limit: {gpu: 5}, weight: 1}
"""


@pytest.mark.parametrize(
    "saved",
    [
        FILE.replace("\n", "\r\n").encode("utf-8-sig"),
        FILE.encode("utf-16"),
        FILE.replace("clusters:", "Clusters:")
        .replace("kind: slurm", "Kind: Slurm")
        .replace("gpu:", "GPU:")
        .replace("6Gi", "6gi")
        .encode(),
        FILE.replace("1h", "1:00:00").encode(),
        json.dumps(yaml.safe_load(FILE), indent="\t").encode(),
    ],
    ids=["bom-crlf", "utf-16", "letter-case", "clock", "json-with-tabs"],
)
def test_a_file_reads_the_same_however_it_was_saved(saved, tmp_path):
    (tmp_path / "setup.yaml").write_bytes(saved)
    assert parse(read_setup_file(tmp_path / "setup.yaml"), None) == parse(FILE, None)


def test_the_example_fits_the_schema_for_editors(pytestconfig):
    schema = json.loads((pytestconfig.rootpath / "proto/setup.schema.json").read_text())
    jsonschema.validate(yaml.safe_load(FILE), schema)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(yaml.safe_load(FILE.replace("namespace", "namespac")), schema)


@pytest.mark.parametrize(
    ("right", "wrong", "message"),
    [
        (
            "time_limit",
            "time_limt",
            'line 8: queues.Half GPU (train, K8s).time_limt: there is no such setting here; did you mean "time_limit"?',
        ),
        (
            "time_limit: 1h",
            "time_limit: soon",
            'line 8: queues.Half GPU (train, K8s).time_limit: "soon" is not a duration',
        ),
        (
            "6Gi",
            "6",
            "line 7: queues.Half GPU (train, K8s).resources.memory: 6 bytes is less than 1Mi; give a unit, like 6Gi",
        ),
        (
            "cluster: here",
            "cluster: hear",
            'line 12: queues.cpu.targets.0.cluster: cluster "hear" does not exist; did you mean "here"?',
        ),
        (
            ", cpu],",
            ", cpus],",
            'line 14: teams.research.queues.1: queue "cpus" does not exist; did you mean "cpu"?',
        ),
        ('"Half GPU (train, K8s)"', "Half GPU (train, K8s)", "in quotes"),
        ("kind: host", "kind: docker", "line 4: clusters.here: its kind must be slurm, kubernetes or host"),
        (", workdir: /scratch/crossdock", "", "line 2: clusters.hpc.workdir: Field required"),
        (
            "{cluster: here}",
            "{cluster: here, image: x}",
            'line 12: queues.cpu.targets.0.image: "here" is a host cluster',
        ),
        (
            "{cpu: 1}",
            "{cpu: 9}",
            'line 12: queues.cpu.resources: 9 CPU can never fit on queue "cpu": "here" has 8 CPU',
        ),
        ("  here:", "  k8s:", 'line 4: "k8s" is already set on line 3'),
        ("  research:", "  Research Team:", "line 14: teams.Research Team: a team's or cluster's name is"),
        ("    time_limit", "\ttime_limit", "line 8: this is not valid YAML"),
    ],
)
def test_a_mistake_is_named_with_its_line(right, wrong, message):
    with pytest.raises(Invalid, match=re.escape(message)):
        parse(FILE.replace(right, wrong), None)


@pytest.mark.parametrize(
    "hostile",
    [
        "[" * 100_000,
        "a: &a [*a]",
        "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 30)),
        "a: &a {<<: *a}",
        "!!python/object/apply:os.getcwd []",
        "just words",
    ],
    ids=["deep", "cycle", "alias-bomb", "merge-cycle", "python-tag", "text"],
)
def test_a_file_that_is_no_set_up_is_refused(hostile):
    with pytest.raises(Invalid):
        parse(hostile, None)


def test_anchors_and_merges_work():
    text = "clusters:\n  a: &host {kind: host, capacity: {cpu: 2}}\n  b: {<<: *host, python: python3.12}\n"
    second = parse(text, None).clusters["b"]
    assert (second.capacity.cpu, second.python) == (2, "python3.12")


def test_an_embedded_installation_always_has_its_local_queue_and_a_team_with_every_queue():
    local = HostCluster(kind="host")
    setup = with_built_ins(parse(FILE.replace(", cpu],", ", local],"), local), local)
    assert setup.teams["default"].queues == ["local", "Half GPU (train, K8s)", "cpu"]
