"""Builds the batch script."""

import re
import shlex
from collections.abc import Mapping
from dataclasses import dataclass

from crossdock_launching.backend import Launch, Rejected
from crossdock_proto.attempts import Cause, Failure
from crossdock_proto.sbatch import PLACEHOLDER, Directives, read_template
from crossdock_proto.slurm import SlurmCluster
from crossdock_slurm_submitter import gpus
from crossdock_slurm_submitter.directives import decide
from crossdock_slurm_submitter.layout import Layout

_PASS_ON_SIGTERM = """trap 'trap "" TERM; kill -s TERM 0; wait; exit 143' TERM
(
trap 'exit 143' TERM
BODY
) &
wait $!"""
"""Slurm warns only the batch shell, and kills the job once that has gone. So it passes the signal on, and stays."""


@dataclass(frozen=True)
class Script:
    text: str
    options: list[str]
    """For sbatch's command line, where nothing can override them."""


def build(cluster: SlurmCluster, job_name: str, launch: Launch) -> Script:
    assignment, layout = launch.assignment, Layout(cluster.workdir)
    template = read_template(assignment.target.template or "{{command}}")
    fixed: Directives = {
        "job-name": job_name,
        "chdir": layout.folder(job_name),
        "output": layout.log(job_name, "%j"),
        "open-mode": "append",
        "no-requeue": True,
    }
    chosen = decide(cluster, template.directives | assignment.target.sbatch, assignment)
    values = _Values(launch, layout, job_name)
    chosen = {option: values.in_directive(value) for option, value in chosen.items()}
    header = [f"#SBATCH {_option(option, value, quoted=True)}" for option, value in (chosen | fixed).items()]
    body = _body(template.body, launch.command, values)
    notes = []
    if assignment.image and "image" not in values.used:
        notes.append(f"This queue runs no containers, so the image {assignment.image} is not used.")
    variables = launch.env | {
        "CROSSDOCK_TOKEN_FILE": layout.token(job_name),
        "CROSSDOCK_WORK": layout.work(job_name),
        "CROSSDOCK_CACHE": layout.cache(assignment.team),
        "CROSSDOCK_PREAMBLE": "\n".join(header + notes),
    }
    if not assignment.resources.gpu and not gpus.requested(chosen):
        # Slurm leaves these unset, which shows every GPU unless the node confines devices.
        variables |= {"CUDA_VISIBLE_DEVICES": "", "NVIDIA_VISIBLE_DEVICES": "void"}
    lines = [
        template.shebang,
        *header,
        "",
        *(f"export {name}={_word(value)}" for name, value in variables.items()),
        'export CROSSDOCK_NODE="$SLURMD_NODENAME"',
        *(f"{name}={_word(value)}" for name, value in values.variables.items()),
        "",
        body,
    ]
    return Script("\n".join(lines) + "\n", [_option(option, value) for option, value in fixed.items()])


class _Values:
    """Fills in placeholders, and notes which it met."""

    def __init__(self, launch: Launch, layout: Layout, job_name: str) -> None:
        assignment = launch.assignment
        self._values: Mapping[str, str | None] = {
            "team": assignment.team,
            "user": assignment.user,
            "task_id": assignment.task_id,
            "attempt_id": assignment.attempt_id,
            "image": assignment.image,
            "gpus": f"{assignment.resources.gpu or 0:g}",
            "cpus": f"{assignment.resources.cpu or 1:g}",
            "work": layout.work(job_name),
            "cache": layout.cache(assignment.team),
        }
        self.used: set[str] = set()
        self.variables: dict[str, str] = {}

    def in_directive(self, value: str | bool) -> str | bool:
        return value if isinstance(value, bool) else PLACEHOLDER.sub(lambda found: self._get(found[1]), value)

    def in_shell(self, name: str) -> str:
        """Any but the plainest text goes through a variable, so it stays text inside the template's own quotes."""
        value = self._get(name)
        if shlex.quote(value) == value:
            return value
        self.variables[f"crossdock_{name}"] = value
        return f'"${{crossdock_{name}}}"'

    def _get(self, name: str) -> str:
        self.used.add(name)
        if (value := self._values[name]) is None:
            message = f"this queue needs the task's {name}, and the task has none"
            raise Rejected(Failure(cause=Cause.REJECTED, message=message, remedy=f"Give one with --{name}."))
        return value


def _body(body: str, command: list[str], values: _Values) -> str:
    def fill(found: re.Match[str]) -> str:
        return " ".join(map(_word, command)) if found[1] == "command" else values.in_shell(found[1])

    lines = body.split("\n")
    alone = PLACEHOLDER.fullmatch(lines[-1].strip())
    continued = len(lines) > 1 and lines[-2].endswith("\\")
    if replaces_shell := bool(alone and alone[1] == "command" and not continued):
        lines[-1] = "exec " + lines[-1].strip()
    text = "\n".join(line if line.lstrip().startswith("#") else PLACEHOLDER.sub(fill, line) for line in lines)
    return text if replaces_shell else _PASS_ON_SIGTERM.replace("BODY", text)


def _word(text: str) -> str:
    """Quote for the shell, and for sbatch, which refuses CRLF and looks for directives at each line's start."""
    return shlex.quote(text).replace("\r\n", "\r''\n").replace("\n#", "\n''#")


def _option(option: str, value: str | bool, *, quoted: bool = False) -> str:
    if isinstance(value, bool):
        return f"--{option}"
    if quoted and shlex.quote(value) != value:
        one_line = "".join(character if character.isprintable() else " " for character in value)
        value = '"' + re.sub(r'(["\\])', r"\\\1", one_line) + '"'
    return f"--{option}={value}"
