"""Reads and checks the set-up file. Every refusal names its line."""

from collections.abc import Iterator
from typing import Any

from pydantic import ValidationError

from crossdock_chassis.problems import Invalid, describe_error, suggestion
from crossdock_proto.clusters import HostCluster, TargetBase
from crossdock_proto.identity import DEFAULT_TEAM
from crossdock_proto.kubernetes import KubernetesTarget
from crossdock_proto.resources import Resources
from crossdock_proto.setup import Queue, Setup, Target, Team
from crossdock_proto.slurm import SlurmTarget
from crossdock_scheduler import admission
from crossdock_scheduler.yaml_document import Place, YamlDocument

LOCAL = "local"

_KIND_FIELDS = {"slurm": SlurmTarget.model_fields, "kubernetes": KubernetesTarget.model_fields, "host": {}}
_REMEDY = "Nothing was changed. docs/setup.md describes the file."


def parse(text: str, local: HostCluster | None) -> Setup:
    """The file's own content, checked as it will stand with the built-in parts."""
    document = YamlDocument(text)
    setup, faults = _validate(document.data)
    if setup is not None:
        faults = list(_broken_references(with_built_ins(setup, local)))
    if setup is None or faults:
        lines = [
            f"line {document.line_of(place)}: {'.'.join(map(str, place)) or 'the file'}: {fault}"
            for place, fault in faults
        ]
        raise Invalid("\n".join(lines[:10]), _REMEDY)
    return setup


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


def warnings(setup: Setup) -> list[str]:
    return [
        f'team "{name}": guaranteed, limit and weight are recorded, but not enforced'
        for name, team in setup.teams.items()
        if team.guaranteed.amounts() or team.limit.amounts() or team.weight != 1
    ]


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


def _describe(place: Place, error: Any) -> str:
    match error["type"]:
        case "extra_forbidden":
            schema = Setup.model_json_schema()
            fields = {
                name for model in (schema, *schema["$defs"].values()) for name in model.get("properties", ())
            }
            return "there is no such setting here" + suggestion(str(place[-1]), fields - {place[-1]})
        case "union_tag_not_found" | "union_tag_invalid":
            return "its kind must be slurm, kubernetes or host"
        case "string_pattern_mismatch" if len(place) == 2:
            return "a team's or cluster's name is up to 40 lower-case letters, digits, - and _"
        case "model_type" | "dict_type" | "model_attributes_type":
            return "it must be a mapping, like {name: value}"
    return describe_error(error)


def _broken_references(setup: Setup) -> Iterator[tuple[Place, str]]:
    for name, queue in setup.queues.items():
        faults = list(_broken_targets(setup, name, queue))
        yield from faults
        if not faults:
            try:
                admission.request(setup, name, Resources(), None, None)
            except Invalid as refusal:
                yield ("queues", name, "resources"), refusal.problem.message
    for name, team in setup.teams.items():
        for index, granted in enumerate(team.queues):
            if granted not in setup.queues:
                fault = f'queue "{granted}" does not exist{suggestion(granted, setup.queues)}'
                if any("," in known and known.startswith(granted) for known in setup.queues):
                    fault += " Within [ ], put a name that has a comma in quotes."
                yield ("teams", name, "queues", index), fault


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
