"""Settling what to ask uv for, by dry runs that fetch only metadata."""

from __future__ import annotations

import os
import re
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from crossdock._environment import indexes, machine
from crossdock._environment.requirements import expanded, name_of
from crossdock._environment.uv import Unsatisfiable, Uv

_TORCH_CPU_INDEX = "https://download.pytorch.org/whl/cpu"
_TORCH_FAMILY = ("torch", "torchvision", "torchaudio")
_CPU_RELEASES_TRIED = 8
_CUDA_LIBRARY = re.compile(
    r"(nvidia[-_](cu(blas|da|dnn|fft|file|rand|solver|sparse)|nccl|nvjitlink|nvshmem|nvtx)"
    r"|cuda[-_](toolkit|bindings))[\w-]*(\[.*\])?=="
)

Plan = dict[str, str]
"""By name, each package that uv would install: `==VERSION` or ` @ URL`."""


@dataclass(frozen=True)
class Request:
    lines: tuple[str, ...]
    constraints: tuple[str, ...] = ()
    overrides: tuple[str, ...] = ()
    options: tuple[str, ...] = ()
    links: tuple[str, ...] = ()
    """More pages that list wheels."""

    def without_cuda(self) -> Request:
        """A frozen list names the libraries of its own torch. Any that is still needed comes as a dependency."""
        return replace(self, lines=tuple(line for line in self.lines if not _CUDA_LIBRARY.match(line)))

    def on_cpu(self) -> Request:
        """Also without the digests that a lock holds for another build of torch."""
        lines, constraints = (tuple(map(_without_digests, x)) for x in (self.lines, self.constraints))
        return replace(self, lines=lines, constraints=constraints).without_cuda()


@dataclass(frozen=True)
class Resolver:
    uv: Uv
    python: Path

    def install(self, request: Request, *options: str, quiet: bool = False) -> list[str]:
        lists = self.uv.settings.lists
        settings = replace(
            self.uv.settings, lists=lists | {"find-links": [*lists["find-links"], *request.links]}
        )
        with _as_files(request) as files:
            arguments = [
                f"--python={self.python}",
                *settings.uv_options(),
                *files,
                *request.options,
                *options,
            ]
            return replace(self.uv, settings=settings).run("pip", "install", *arguments, quiet=quiet)

    def plan(self, request: Request) -> Plan:
        lines = self.install(request, "--dry-run", quiet=True)
        return {match[1]: match[2] for line in lines if (match := re.match(r" \+ ([\w.-]+)(.*)", line))}

    def loosened(self, request: Request) -> Request:
        """Keep each of another machine's versions that exists for this one, if they go together."""
        with suppress(Unsatisfiable):
            self.plan(request)
            return request
        available = replace(
            request, lines=tuple(filter(None, (self._nearest(request, x) for x in request.lines)))
        )
        with suppress(Unsatisfiable):
            self.plan(available)
            return available
        return replace(available, lines=tuple(line.partition("==")[0] for line in available.lines))

    def _nearest(self, request: Request, line: str) -> str | None:
        name = line.partition("==")[0]
        for candidate in (line, name):
            try:
                self.plan(replace(request, lines=(candidate,), options=(*request.options, "--no-deps")))
                return candidate
            except Unsatisfiable as error:
                if candidate == name and "matching platform tag" not in " ".join(error.message.split()):
                    raise
        self.uv.log(f"Leaving out {name}, which is not made for this kind of machine")
        return None

    def settled(self, request: Request) -> tuple[Request, Plan]:
        """The request and its plan, turned to the CPU build of torch if there is no GPU to use."""
        if any(name_of(line) in _TORCH_FAMILY and "+cpu" in line for line in request.lines):
            with suppress(Unsatisfiable):
                return request, self.plan(request)
            request = replace(request, links=self._makers_pages(list(_TORCH_FAMILY)))
        plan = self.plan(request)
        chosen = re.fullmatch(r"==(\d+(?:\.\d+)*)(\+cpu)?", plan.get("torch", ""))
        if not chosen or sys.platform != "linux" or os.environ.get("UV_TORCH_BACKEND"):
            return request, plan
        if chosen[2]:
            for_gpu = self._on_gpu(request, chosen[1]) if machine.has_gpu() else None
            return for_gpu or (request.on_cpu(), plan)
        if machine.has_gpu():
            return request, plan
        newest = tuple(map(int, chosen[1].split(".")))
        found = self._on_cpu(request, newest, self.uv.settings.pages("torch"))
        if not found and (pages := self._makers_pages([name for name in _TORCH_FAMILY if name in plan])):
            found = self._on_cpu(replace(request, links=pages), newest, [pages[0]])
        if found:
            self.uv.log(f"There is no GPU to use, so taking torch{found[1]['torch']}")
        else:
            self.uv.log(
                f"Found no CPU build of torch that meets the requirements, so taking torch{chosen[0]}"
            )
        return found or (request, plan)

    def _on_gpu(self, request: Request, release: str) -> tuple[Request, Plan] | None:
        """Where a site has both builds of a release, the CPU one sorts higher and would leave the GPU idle."""
        candidate = replace(request, constraints=(*request.constraints, f"torch=={release},!={release}+cpu"))
        with suppress(Unsatisfiable):
            return candidate, self.plan(candidate)
        return None

    def _on_cpu(
        self, request: Request, newest: tuple[int, ...], pages: list[str]
    ) -> tuple[Request, Plan] | None:
        wheels = indexes.wheels("torch", pages, self.uv.settings, self.uv.log, timeout=10)
        versions = dict.fromkeys(w.version for w in wheels if w.build == "cpu" and w.release <= newest)
        plain = request.on_cpu()
        for version in list(versions)[:_CPU_RELEASES_TRIED]:
            candidate = replace(plain, constraints=(*plain.constraints, f"torch=={version}"))
            with suppress(Unsatisfiable):
                plan = self.plan(candidate)
                # A torchvision that was built for CUDA does not load beside a CPU torch.
                same_build = all(plan[name].endswith("+cpu") for name in _TORCH_FAMILY if name in plan)
                if "torch" in plan and (same_build or (request.links and machine.architecture() != "x86_64")):
                    return candidate, plan
        return None

    def _makers_pages(self, names: list[str]) -> tuple[str, ...]:
        """Those pages of PyTorch's own CPU index that answer. No other package is taken from it."""
        index = torch_cpu_index()
        pages = []
        for name in names if index and not self.uv.settings.is_on("no-index") else ():
            if not indexes.wheels(name, [f"{index}/{name}/"], self.uv.settings, self.uv.log, timeout=5):
                break
            pages.append(f"{index}/{name}/")
        return tuple(pages)


def torch_cpu_index() -> str:
    """Empty where the site has turned it off."""
    return os.environ.get("CROSSDOCK_TORCH_CPU_INDEX", _TORCH_CPU_INDEX).rstrip("/")


def _without_digests(line: str) -> str:
    other_build = name_of(line) in _TORCH_FAMILY and "+cpu" not in line
    return re.sub(r"\s+--hash[=\s]\S+", "", line) if other_build else line


@contextmanager
def _as_files(request: Request) -> Iterator[list[str]]:
    """In a private folder, since a requirement's URL may hold a credential."""
    parts = {"requirement": request.lines, "constraint": request.constraints, "override": request.overrides}
    with tempfile.TemporaryDirectory(prefix="crossdock-") as folder:
        for kind, lines in parts.items():
            Path(folder, f"{kind}s.txt").write_text("".join(expanded(line) + "\n" for line in lines), "utf-8")
        yield [f"--{kind}={folder}/{kind}s.txt" for kind, lines in parts.items() if lines]
