"""Reads and checks the set-up file. Every refusal names its line."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

from pydantic import ValidationError

from crossdock_chassis.problems import Invalid, describe_error, suggestion
from crossdock_proto.clusters import HostCluster, TargetBase
from crossdock_proto.identity import DEFAULT_TEAM
from crossdock_proto.kubernetes import KubernetesTarget
from crossdock_proto.resources import Quota, Resources
from crossdock_proto.setup import Queue, Setup, Target, Team
from crossdock_proto.slurm import SlurmTarget
from crossdock_proto.volumes import Volume
from crossdock_scheduler.policy.rules import Rules
from crossdock_scheduler.policy.snapshot import Ask
from crossdock_scheduler.setup_checks import Finding, doubts, target_faults, team_faults, volume_faults
from crossdock_scheduler.yaml_document import Place, YamlDocument

LOCAL = "local"

_KIND_FIELDS = {"slurm": SlurmTarget.model_fields, "kubernetes": KubernetesTarget.model_fields, "host": {}}
_MOST_TOLD = 20
_SHAPES = {
    "kubeflow": "{runtime: NAME, kind: ClusterTrainingRuntime}",
    "kueue": "{local_queue: NAME, priority_class: NAME}",
    "extra_resources": "{rdma/ib: 8}",
    "capabilities": "[IPC_LOCK]",
}
_REMEDY = "Nothing was changed. docs/setup.md describes the file."


def parse(text: str, local: HostCluster | None) -> Setup:
    """The file's own content, checked as it will stand with the built-in parts."""
    return review(text, local)[0]


def review(text: str, local: HostCluster | None) -> tuple[Setup, list[str]]:
    """As `parse`, with warnings."""
    document = YamlDocument(text)
    setup, faults = _validate(document.data)
    if setup is None:
        raise Invalid("\n".join(_located(document, faults)), _REMEDY)
    if not setup.model_fields_set & {"clusters", "queues", "teams"}:
        raise Invalid(
            "line 1: the file has no clusters, queues or teams, and applying it would remove them all",
            "Nothing was changed. If that is meant, write `clusters: {}`.",
        )
    whole = with_built_ins(setup, local)
    if faults := [*_broken_references(whole), *team_faults(whole), *volume_faults(whole)]:
        raise Invalid("\n".join(_located(document, faults)), _REMEDY)
    return setup, _located(document, doubts(whole, setup.teams))


def with_built_ins(setup: Setup, local: HostCluster | None) -> Setup:
    """`crossdock up` adds its own machine as a cluster and a queue, and a team that may use every queue."""
    if local is None:
        return setup
    queue = Queue(
        description="The machine that runs `crossdock up`",
        resources=Resources(cpu=1, gpu=1 if local.capacity.gpu else None),
        targets=[Target(cluster=LOCAL)],
    )
    queues = {LOCAL: queue} | setup.queues
    teams = {DEFAULT_TEAM: Team(queues=list(queues))} | setup.teams
    return setup.model_copy(
        update={"clusters": {LOCAL: local} | setup.clusters, "queues": queues, "teams": teams}
    )


def _located(document: YamlDocument, findings: Iterable[Finding]) -> list[str]:
    ordered = sorted(findings, key=lambda finding: document.line_of(finding[0]))
    lines = [
        f"line {document.line_of(place)}: {'.'.join(map(str, place)) or 'the file'}: {words}"
        for place, words in ordered[:_MOST_TOLD]
    ]
    return lines + [f"and {len(ordered) - _MOST_TOLD} more"] * (len(ordered) > _MOST_TOLD)


def _validate(data: Any) -> tuple[Setup | None, list[tuple[Place, str]]]:
    """Field names and kinds are taken in any letter case, which only validation can tell from users' names."""
    while True:
        try:
            return Setup.model_validate({} if data is None else data), []
        except ValidationError as error:
            errors = [(_place(item["loc"]), item) for item in error.errors()]
        if not any([_lower_case(data, place, item["type"]) for place, item in errors]):  # noqa: C419 - mend them all
            return None, [(place, _describe(place, item)) for place, item in errors]


def _place(location: tuple[int | str, ...]) -> Place:
    """Pydantic puts a cluster's kind into the path, and marks an error in a key."""
    without_kind = location[:2] + location[3:] if location[:1] == ("clusters",) else location
    return tuple(part for part in without_kind if part != "[key]")


def _lower_case(data: Any, place: Place, error_type: str) -> bool:
    try:
        for part in place[:-1] if error_type == "extra_forbidden" else place:
            data = data[part]
    except (KeyError, IndexError, TypeError):
        return False
    if error_type == "union_tag_invalid" and str(data["kind"]) != str(data["kind"]).lower():
        data["kind"] = str(data["kind"]).lower()
        return True
    wanted = {"extra_forbidden": str(place[-1]).lower() if place else "", "union_tag_not_found": "kind"}.get(
        error_type
    )
    if isinstance(data, dict) and wanted not in data:
        for key in [key for key in data if key.lower() == wanted][:1]:
            data[wanted] = data.pop(key)
            return True
    return False


def _describe_pod_setting(place: Place, error: Any) -> str | None:
    """Of a Kubernetes target, where the validator would only quote a pattern or a type."""
    if place[2:3] != ("targets",) or len(place) < 5:
        return None
    field, inside = place[4], place[5:]
    if field in _SHAPES and (not inside or error["type"] in ("missing", "extra_forbidden")):
        return f"write it like {field}: {_SHAPES[str(field)]}"
    if field == "extra_resources" and "[key]" in error["loc"]:
        return "name a device plugin's resource like rdma/ib, hugepages-SIZE or ephemeral-storage"
    if field == "extra_resources":
        return "give a whole amount, like 8 or 1Gi"
    if field == "capabilities":
        return "write a capability in capitals, like IPC_LOCK"
    if field in ("kubeflow", "kueue") and error["type"] == "string_pattern_mismatch":
        return "give its name alone, in lower-case letters, digits, - and ."
    return None


def _describe(place: Place, error: Any) -> str:
    if words := _describe_pod_setting(place, error):
        return words
    match error["type"]:
        case "extra_forbidden" if ":" in str(place[-1]):
            return "put a space after the colon"
        case "extra_forbidden" if re.fullmatch(r"\d+[A-Za-z]*", str(place[-1])):
            return "write a number with no comma, like 0.5 or 1000"
        case "extra_forbidden":
            schema = Setup.model_json_schema()
            fields = {
                name for model in (schema, *schema["$defs"].values()) for name in model.get("properties", ())
            }
            if place[-2:-1] in (("capacity",), ("guaranteed",), ("limit",), ("user_limit",)):
                hint = suggestion(str(place[-1]), Quota.model_fields)
                return "there is no such setting here" + (hint or "; types of GPU go under `gpu_types`")
            if place[2:3] == ("volumes",) and len(place) == 5:
                hint = suggestion(str(place[-1]), Volume.model_fields)
                return "there is no such setting here" + (
                    hint or "; its paths and claims go under `clusters`"
                )
            return "there is no such setting here" + suggestion(str(place[-1]), fields - {place[-1]})
        case "union_tag_not_found":
            return "it needs a `kind`: slurm, kubernetes or host"
        case "union_tag_invalid":
            return f'its kind must be slurm, kubernetes or host, not "{error["ctx"]["tag"][:40]}"'
        case "string_pattern_mismatch" if place[-1] == "namespace":
            return "a namespace is up to 63 lower-case letters, digits and -"
        case "string_pattern_mismatch" if len(place) == 2:
            return "a team's or cluster's name is up to 40 lower-case letters, digits, - and _"
        case "string_pattern_mismatch" if "gpu_types" in place[-2:] or "gpu_type" in place[-1:]:
            return "a GPU type's name is up to 40 lower-case letters, digits, - and _, like a100"
        case "string_pattern_mismatch" if place[2:3] == ("volumes",) and len(place) == 4:
            return "a volume's name is up to 40 lower-case letters, digits, - and _"
        case "string_pattern_mismatch" if place[-1] == "claim":
            return "a claim's name is up to 253 lower-case letters, digits, - and ."
        case "model_type" | "missing" if place[2:3] == ("volumes",):
            return "write a volume like {clusters: {hpc: {path: /lustre/data}, k8s: {claim: data}}}"
        case "model_type" | "model_attributes_type" if place[-1:] == ("budget",):
            return "write it like {gpu_hours: 500, period: month}"
        case "string_type" if isinstance(error["input"], int | float):
            return "it must be text; put it in quotes"
        case "model_type" | "dict_type" | "model_attributes_type":
            return "it must be a mapping, like {name: value}"
    return describe_error(error)


def _broken_references(setup: Setup) -> Iterator[tuple[Place, str]]:
    rules = Rules(setup)
    for name, queue in setup.queues.items():
        faults = list(_broken_targets(setup, name, queue))
        yield from faults
        if not faults:
            try:
                rules.on_queue(Ask("", "", name))
            except Invalid as refusal:
                yield ("queues", name, "resources"), refusal.problem.message
    for name, team in setup.teams.items():
        for index, granted in enumerate(team.queues):
            if granted not in setup.queues:
                fault = f'queue "{granted}" does not exist{suggestion(granted, setup.queues)}'
                if any("," in known and known.startswith(granted) for known in setup.queues):
                    fault += " Within [ ], put a name that has a comma in quotes."
                yield ("teams", name, "queues", index), fault
    for name in setup.single_sign_on.teams.keys() - setup.teams.keys():
        yield (
            ("single_sign_on", "teams", name),
            f'team "{name}" does not exist{suggestion(name, setup.teams)}',
        )


def _broken_targets(setup: Setup, name: str, queue: Queue) -> Iterator[tuple[Place, str]]:
    for index, target in enumerate(queue.targets):
        place: Place = ("queues", name, "targets", index)
        if target.cluster not in setup.clusters:
            fault = f'cluster "{target.cluster}" does not exist{suggestion(target.cluster, setup.clusters)}'
            yield (*place, "cluster"), fault
            continue
        kind = setup.clusters[target.cluster].kind
        for field in sorted(target.model_fields_set - {*TargetBase.model_fields, *_KIND_FIELDS[kind]}):
            yield (*place, field), f'"{target.cluster}" is a {kind} cluster, which does not take this'
        yield from target_faults(setup, queue, target, place)
