"""Filling one new environment."""

from __future__ import annotations

import re
import sys
import tempfile
from collections.abc import Callable
from dataclasses import replace
from importlib.metadata import Distribution, PathDistribution
from pathlib import Path

from crossdock._environment import inherited, local, machine, pins, pip_settings, uv
from crossdock._environment.cache import Cache, Manifest, size_of
from crossdock._environment.in_use import origin, pinned
from crossdock._environment.requirements import expanded, name_of, parse, read_text
from crossdock._environment.resolving import Request, Resolver
from crossdock._environment.sources import Source, has_table
from crossdock.errors import Invalid

# The runner supplies the SDK. An override that never applies removes it wherever it is required.
_NO_SDK = 'crossdock ; sys_platform == "never"'
_OWN_DEFAULT_INDEX = re.compile(r"^\s*(default\s*=\s*true|index-url\s*=)", re.MULTILINE)


def install(
    folder: Path, source: Source, exact: str | None, root: Path, cache: Cache, log: Callable[[str], None]
) -> Manifest:
    """Install `source` into `folder`, at the versions in `exact` if it is given."""
    code = set(local.files(root))
    program = uv.find(cache.folder, pip_settings.of_site(), log)
    tool = uv.Uv(program, cache.uv, source.folder, _settings(source, root), log)
    tool.run(
        "venv", "--no-project", "--allow-existing", f"--python={sys.executable}", str(folder), quiet=True
    )
    resolver, site = Resolver(tool, folder / "bin" / "python"), next(folder.glob("lib/*/site-packages"))
    metadata_folders = machine.shipped()
    shipped = inherited.distributions(metadata_folders)
    inherited.add_stand_ins(shipped, site)

    request = _deferring_to_image(_request(source, exact, tool), shipped, log)
    if source.observed:
        request = resolver.loosened(request)
    request, plan = resolver.settled(request)
    # uv would reuse a wheel that it built from the same path, even if the modules have changed since.
    resolver.install(request, *(f"--refresh-package={name}" for name in plan if " @ file:" in plan[name]))
    if source.project:
        _add_project(resolver, source.folder, root, site)

    kept = {name: shipped[name] for name in inherited.remove_stand_ins(site)}
    if shipped:
        inherited.link(metadata_folders, kept.values(), site, folder / "bin")
    installed: list[Distribution] = [PathDistribution(path) for path in site.glob("*.dist-info")]
    digests, editable = _detach_from_code(installed, root, code)
    lines = [line for distribution in installed if (line := pinned(distribution))]
    asked = [*request.lines, *_project_strings(source), *(x for d in installed for x in d.requires or ())]
    lines += [f"{name}=={kept[name].version}  # the node's own" for name in inherited.needed(asked, kept)]
    return Manifest(pins.written(lines, source.digest(root)), size_of(folder), digests, editable)


def _settings(source: Source, root: Path) -> pip_settings.PipSettings:
    """The site's, under the project's."""
    settings = pip_settings.of_site()
    if any(_OWN_DEFAULT_INDEX.search(read_text(path)) for path in source.settings_files(root)):
        settings.values.pop("index-url", None)
    for name, value in source.requirements.options:
        settings.add(name, value, source.folder)
    return settings


def _request(source: Source, exact: str | None, tool: uv.Uv) -> Request:
    lines, constraints = source.requirements.lines, list(source.requirements.constraints)
    for location in tool.settings.lists["constraint"]:
        path = pip_settings.local_path(location)
        constraints += parse(read_text(path), path.parent).lines if path else [f"-c {location}"]
    fixed = {name: pins.public(line) for name, line in pins.by_name(exact or "").items()}
    versions = [*(_locked(tool) if source.lock else ()), *fixed.values()]
    # A commit cannot constrain a branch, so it replaces it.
    commits = {name_of(line): _with_login(line, lines) for line in versions if " @ git+" in line}
    constraints += [line for line in versions if " @ " not in line]
    options = ("--requirement=pyproject.toml",) if source.project else ()
    return Request(tuple(lines), tuple(constraints), (_NO_SDK, *commits.values()), options)


def _locked(tool: uv.Uv) -> list[str]:
    """The lock's versions and digests, without its addresses: the files come from the site's index."""
    with tempfile.TemporaryDirectory(prefix="crossdock-") as folder:
        path = Path(folder, "locked.txt")
        options = ("--frozen", "--no-default-groups", "--no-emit-workspace", f"--python={sys.executable}")
        tool.run("export", "--quiet", *options, f"--output-file={path}", quiet=True)
        return [line for line in parse(path.read_text("utf-8"), path.parent).lines if name_of(line)]


def _with_login(pin: str, lines: list[str]) -> str:
    """Pins hold no credentials; take them from the requirement for the same host."""
    for line in lines:
        if (url := re.search(r"(git\+https?://)[^/\s]*@([^/\s]+/)", expanded(line))) and url[1] + url[
            2
        ] in pin:
            return pin.replace(url[1] + url[2], url[0])
    return pin


def _deferring_to_image(
    request: Request, shipped: dict[str, Distribution], log: Callable[[str], None]
) -> Request:
    fixed = {
        name: f"{name}=={distribution.version}"
        for name, distribution in shipped.items()
        if machine.image() and inherited.BUILT_FOR_THE_IMAGE.fullmatch(name)
    }
    if fixed:
        log(f"Keeping the image's {', '.join(fixed.values())}, whatever the requirements say")
    return replace(
        request.without_cuda() if "torch" in fixed else request,
        constraints=tuple(line for line in request.constraints if name_of(line) not in fixed),
        overrides=(*(line for line in request.overrides if name_of(line) not in fixed), *fixed.values()),
    )


def _add_project(resolver: Resolver, project: Path, root: Path, site: Path) -> None:
    """Make a project that is a package importable, as `uv run` does."""
    if not has_table(project, "build-system"):
        return
    try:
        resolver.install(Request(("-e .",), overrides=(_NO_SDK,)), "--no-deps")
    except Invalid:
        # A version that comes from git's history is the usual cause: a snapshot has none.
        resolver.uv.log("The project itself could not be installed, so its folder is put on the path instead")
        modules = project / "src" if (project / "src").is_dir() else project
        (site / "crossdock-project.pth").write_text(local.path_line(f"/{modules.relative_to(root)}") + "\n")


def _project_strings(source: Source) -> list[str]:
    """Every quoted text in pyproject.toml, among which are its requirements."""
    text = read_text(source.folder / "pyproject.toml") if source.project else ""
    return re.findall(r"""["']([^"'\n]+)["']""", text)


def _detach_from_code(
    installed: list[Distribution], root: Path, code: set[Path]
) -> tuple[dict[str, str], list[str]]:
    digests, editable = {}, []
    for distribution in installed:
        direct = origin(distribution)
        path = pip_settings.local_path(direct["url"]) if direct else None
        if not (path and path.is_relative_to(root)):
            continue
        is_editable = bool(direct.get("dir_info", {}).get("editable"))
        relative = path.relative_to(root).as_posix()
        digests[relative] = local.digest(path, is_editable, among=code)
        if is_editable:
            editable.append(relative)
            for file in distribution.files or ():
                if file.suffix in (".pth", ".py"):
                    local.unbind(Path(str(file.locate())), root)
    return digests, editable
