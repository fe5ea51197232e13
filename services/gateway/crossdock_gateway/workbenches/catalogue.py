"""The programs that a workbench can run, their options, and the task that runs one. Pure."""

from collections.abc import Mapping, Sequence

from crossdock._workbench import guard
from crossdock._workbench.programs import COMMAND_LINE, PROGRAMS
from crossdock_chassis.problems import Invalid, suggestion
from crossdock_proto.code import Packages
from crossdock_proto.resources import parse_duration
from crossdock_proto.tasks import Enqueue, NewTask, TaskType
from crossdock_proto.volumes import VolumeUse, VolumeView
from crossdock_proto.workbenches import NewWorkbench, WorkbenchOption, WorkbenchProgram

_HOME_VOLUME = "home"
_SHORTEST_IDLE = 5
_USUAL_IDLE = "1h"
_SHARED = {
    "idle": WorkbenchOption(
        type="string",
        title="Stop when idle for",
        help="A time such as 30m or 4h, or `never`. An open tab alone does not keep it running.",
        default=_USUAL_IDLE,
    ),
    "home": WorkbenchOption(
        type="volume",
        title="Home volume",
        help="Keeps your files. Default: the volume `home` if the queue has it, else the cluster's cache.",
    ),
    "requirements": WorkbenchOption(
        type="text", title="Packages", help="Installed before it starts. One on each line, as for pip."
    ),
}
_OWN = {
    "tensorboard": {
        "logdir": WorkbenchOption(
            type="string",
            title="Folder to show",
            help="From your home. Default: the volume if you give it one, else all of your home.",
        )
    }
}

CATALOGUE = {
    name: WorkbenchProgram(
        name=name, title=program.title, description=program.description, options=_OWN.get(name, {}) | _SHARED
    )
    for name, program in PROGRAMS.items()
}


def task_for(new: NewWorkbench, team_volumes: Sequence[VolumeView]) -> NewTask:
    program, options = _program(new), new.options
    home = _home({each.name: each for each in team_volumes}, options.get("home"), new.queue)
    logdir = options.get("logdir")
    if "logdir" in program.options and logdir is None and len(new.volumes) == 1:
        logdir = new.volumes[0].path or new.volumes[0].name
    flags = {"idle": f"{_seconds(options.get('idle', _USUAL_IDLE)):g}", "home": home, "logdir": logdir}
    command = ["python", "-m", "crossdock._workbench.main", program.name]
    requirements = [*PROGRAMS[program.name].requirements, *COMMAND_LINE, options.get("requirements")]
    lacks_home = home and all(use.name != home for use in new.volumes)
    return NewTask(
        id=new.id,
        name=new.name or program.title,
        project="Workbenches",
        type=TaskType.APPLICATION,
        system_tags=[guard.TAG],
        command=command + [f"--{flag}={value}" for flag, value in flags.items() if value],
        packages=Packages(requirements="\n".join(filter(None, requirements))),
        volumes=[*new.volumes, VolumeUse(name=home)] if home and lacks_home else new.volumes,
        resources=new.resources,
        time_limit=new.time_limit,
        container=new.container,
        env=new.env,
        secrets=new.secrets,
        enqueue=Enqueue(queue=new.queue, cluster=new.cluster),
    )


def _program(new: NewWorkbench) -> WorkbenchProgram:
    if (program := CATALOGUE.get(new.program)) is None:
        raise Invalid(
            f'there is no workbench program "{new.program}"{suggestion(new.program, CATALOGUE)}',
            f"Use one of {', '.join(CATALOGUE)}.",
        )
    for name in new.options:
        if name not in program.options:
            raise Invalid(
                f'{program.title} has no option "{name}"{suggestion(name, program.options)}',
                f"It has {', '.join(program.options)}.",
            )
    return program


def _seconds(idle: str) -> float:
    if idle.lower() == "never":
        return 0
    try:
        if (seconds := float(parse_duration(idle))) >= _SHORTEST_IDLE:
            return seconds
    except ValueError:
        pass
    raise Invalid(f'the idle time is `never`, or from {_SHORTEST_IDLE}s such as 30m or 2h, not "{idle[:40]}"')


def _home(known: Mapping[str, VolumeView], named: str | None, queue: str) -> str | None:
    if named is None:
        usual = known.get(_HOME_VOLUME)
        return _HOME_VOLUME if usual and queue in usual.queues and not usual.read_only else None
    if named not in known or known[named].read_only:
        raise Invalid(
            f'a home needs a volume that your team can write to, and "{named[:100]}" is not one',
            "`crossdock volume list` shows your team's volumes.",
        )
    return named
