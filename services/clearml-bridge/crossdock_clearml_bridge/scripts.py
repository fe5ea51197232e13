"""The client's `script`, which stands for a task's command, code and packages."""

import hashlib
import posixpath
import re
import shlex

from crossdock_chassis.problems import Invalid
from crossdock_clearml_bridge.calls import Body, Call
from crossdock_clearml_bridge.envelope import Json
from crossdock_proto.base import Page
from crossdock_proto.code import Code, Packages
from crossdock_proto.identity import Secret
from crossdock_proto.tasks import Task

_SOURCE = {"repository", "branch", "tag", "version_num", "diff"}
_PATCH = re.compile(r"\s*(diff |Submodule |--- |# WARNING! git diff)")
"""The last stands in for one that was too large. It must fail on the node, and not be run as the script."""
_SCRIPT_AND_ARGUMENTS = re.compile(r"(.+?\.(?:py|sh))\s+(.*)", re.DOTALL)
_HOST = r"(?P<host>[A-Za-z0-9]+(?:(?:\.|-+)[A-Za-z0-9]+)*)"
_BY_HTTP = re.compile(rf"https?://{_HOST}(?::[0-9]+)?/")
_BY_SSH = re.compile(rf"(?:ssh://)?(?:[\w.+-]+@)?{_HOST}(?::(?!//)|/)")


class _Requirements(Body):
    pip: str | list[str] | None = None
    conda: str | list[str] | None = None


class _Script(Body):
    repository: str = ""
    branch: str = ""
    tag: str = ""
    version_num: str = ""
    diff: str = ""
    entry_point: str = ""
    working_dir: str = ""
    binary: str = ""
    requirements: _Requirements = _Requirements()

    @property
    def diff_is_the_script(self) -> bool:
        return bool(self.diff) and not ((self.repository or self.version_num) and _PATCH.match(self.diff))


def to_theirs(task: Task) -> Json:
    return _script_of(task.code, task.packages).model_dump(exclude_none=True)


def _script_of(code: Code, packages: Packages) -> _Script:
    return _Script(
        repository=code.repository or "",
        branch=code.branch or "",
        tag=code.tag or "",
        version_num=code.commit or "",
        diff=code.diff,
        entry_point=code.entry_point or "",
        working_dir=code.working_dir,
        binary=code.binary or "",
        requirements=_Requirements(pip=packages.requirements or None, conda=packages.conda or None),
    )


async def to_ours(call: Call, task: Task | None, script: Json) -> Json:
    """A merge patch of the task. What the client only repeats is left alone, so our own SDK's tasks stay whole."""
    before = _script_of(task.code, task.packages) if task else _script_of(Code(), Packages())
    given = {name: value for name, value in script.items() if value is not None}
    if isinstance(given.get("requirements"), str):
        given["requirements"] = {"pip": given["requirements"]}
    after = _Script.model_validate(before.model_dump() | given)
    changed = {name for name, value in after if value != getattr(before, name)}
    patch: Json = {}
    if "requirements" in changed:
        pip, conda = map(_text, (after.requirements.pip, after.requirements.conda))
        patch["packages"] = {"file": None, "requirements": pip if pip.strip() else None, "conda": conda}
    if changed & {"entry_point", "binary"}:
        patch["command"] = command(after.entry_point, after.binary)
    if changed - {"requirements"}:
        patch["code"] = {
            "entry_point": after.entry_point or None,
            "binary": after.binary or None,
            "working_dir": after.working_dir or ".",
        }
        if changed & _SOURCE or not (task and task.code.snapshot):
            patch["code"] |= _source(after)
            patch["inputs"] = await _inputs(call, before, after)
        if "repository" in changed:
            patch["code"]["secret"] = await _secret_for(call, after.repository)
    return patch


def _text(lines: str | list[str] | None) -> str:
    return "\n".join(lines) if isinstance(lines, list) else lines or ""


def _source(script: _Script) -> Json:
    return {
        "snapshot": None,
        "repository": script.repository or None,
        "branch": script.branch or None,
        "tag": script.tag or None,
        "commit": script.version_num or None,
        "diff": script.diff,
        "apply_diff": bool(script.repository and script.diff) and not script.diff_is_the_script,
        "working_dir": (script.repository and script.working_dir) or ".",
    }


def secret_name(repository: str) -> str | None:
    """The client cannot name a secret, so the repository's host does: GIT_GITHUB_COM, or GIT_SSH_GITHUB_COM."""
    for prefix, form in (("GIT_", _BY_HTTP), ("GIT_SSH_", _BY_SSH)):
        if found := form.match(repository):
            return prefix + found["host"].upper().replace("-", "__").replace(".", "_")
    return None


async def _secret_for(call: Call, repository: str) -> str | None:
    if name := secret_name(repository):
        async for secret in call.api.items("/secrets", Page[Secret]):
            if secret.name == name:
                return name
    return None


async def _inputs(call: Call, before: _Script, after: _Script) -> Json:
    """A script that the client sends whole is stored, and the runner puts it in place like any input."""
    inputs: Json = {_file_of(before.entry_point): None} if before.diff_is_the_script else {}
    if after.diff_is_the_script and (path := _file_of(after.entry_point)):
        content = after.diff.encode()
        file = {"digest": hashlib.sha256(content).hexdigest(), "size": len(content)}
        async with call.api.request("PUT", f"/files/{file['digest']}", data=content) as response:
            await response.read()
        inputs[path] = {"mode": "input", "file": file, "filename": posixpath.basename(path)}
    return inputs


def command(entry_point: str, binary: str) -> list[str]:
    """Python is the environment's, whichever the script was written with."""
    program = "python" if not binary or posixpath.basename(binary).startswith("python") else binary
    return [program, *words] if (words := _words(entry_point)) else []


def _words(entry_point: str) -> list[str]:
    """The client joins a script or module to its arguments with spaces, and does not quote a script's name."""
    entry_point = entry_point.strip()
    try:
        if entry_point.startswith("-"):
            return shlex.split(entry_point)
        if found := _SCRIPT_AND_ARGUMENTS.fullmatch(entry_point):
            return [found[1], *shlex.split(found[2])]
    except ValueError as error:
        raise Invalid(f"the entry point {entry_point[:200]!r} cannot be read: {error}") from None
    return [entry_point] if entry_point else []


def _file_of(entry_point: str) -> str:
    match _words(entry_point):
        case ["-m", module, *arguments]:
            scripts = (word for word in arguments if word.endswith(".py"))  # As under torchrun.
            return posixpath.normpath(next(scripts, module.replace(".", "/") + ".py"))
        case [script, *_]:
            return posixpath.normpath(script)
    return ""


def require_runnable(task: Task) -> None:
    code = task.code
    if code.entry_point and not (code.repository or code.snapshot or task.inputs or task.cwd):
        raise Invalid(
            f"the task has neither a repository nor the text of {code.entry_point}, so a node could not run it",
            "Give the checkout a remote that nodes can reach, or call Task.force_store_standalone_script() first.",
        )
