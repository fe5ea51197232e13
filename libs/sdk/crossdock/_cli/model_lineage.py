"""A lineage as a tree."""

from collections.abc import Sequence
from typing import Optional

from rich.tree import Tree

from crossdock._api import Record
from crossdock._cli import output

_DEEPEST = 8
"""Models in a line. Each indents the next, and a terminal is only so wide."""


def title(model: Record) -> str:
    return f"{model['name']}@v{model['version']}"


def source_text(source: Record) -> str:
    commit = f"@{source['commit'][:12]}" if source["commit"] else ""
    return f"{source['uri']}{commit}" + (f", licence {source['license']}" if source["license"] else "")


def print_tree(lineages: Sequence[Record], heading: Optional[str] = None) -> None:
    """Lineages after the first are of models that an endpoint has yet to leave."""
    drawing = _Drawing({model["id"]: model for lineage in lineages for model in lineage["models"]})
    root = Tree(output.text(heading), hide_root=heading is None)
    for index, lineage in enumerate(lineages):
        drawing.model(root, "earlier model" if index else "model", lineage["models"][0]["id"], 1)
    output.console().print(root)


def _add(tree: Tree, line: str) -> Tree:
    return tree.add(output.text(" ".join(line.split())))


class _Drawing:
    def __init__(self, models: dict[str, Record]) -> None:
        self._models = models
        self._drawn: set[str] = set()

    def model(self, tree: Tree, role: str, model_id: str, depth: int) -> None:
        if (model := self._models.get(model_id)) is None or depth > _DEEPEST:
            _add(tree, f"{role} {model_id[:8]}: `crossdock model lineage {model_id[:8]}` goes on from here")
            return
        words = [f"{role} {title(model)} ({model_id[:8]})", *(f"@{alias}" for alias in model["aliases"])]
        if model["adapter"]:
            words.append(f"{model['adapter']['kind']} adapter")
        if model["deleted_at"]:
            words.append("deleted")
        branch = _add(tree, ", ".join([*words, "as above"] if model_id in self._drawn else words))
        if model_id not in self._drawn:
            self._drawn.add(model_id)
            self._made_from(branch, model, depth)

    def _made_from(self, tree: Tree, model: Record, depth: int) -> None:
        origin, adapter = model["origin"], model["adapter"] or {}
        base = adapter.get("base_id") if adapter else model["parent"]
        if model["source"]:
            _add(tree, f"imported from {source_text(model['source'])}")
        if origin:
            task = _add(tree, f"task {origin['task_name']} ({origin['task_id'][:8]})")
            if code := _code_text(origin):
                _add(task, code)
            for dataset in origin["datasets"]:
                _add(task, f"dataset {title(dataset)} ({dataset['id'][:8]})")
            for model_id in origin["input_models"]:
                if model_id not in (base, model["parent"]):
                    self.model(task, "input model", model_id, depth + 1)
        elif model["task_id"]:
            _add(tree, f"task {model['task_id'][:8]}")
        if model["parent"] not in (None, base):
            self.model(tree, "made from", model["parent"], depth + 1)
        if base:
            self.model(tree, "base model", base, depth + 1)
        elif adapter.get("base_name"):
            _add(tree, f"base model {adapter['base_name']}, from outside the registry")


def _code_text(origin: Record) -> Optional[str]:
    if origin["commit"]:
        where = f" of {origin['repository']}" if origin["repository"] else ""
        branch = f" ({origin['branch']})" if origin["branch"] else ""
        changes = ", with uncommitted changes" if origin["has_diff"] else ""
        return f"commit {origin['commit'][:12]}{where}{branch}{changes}"
    if origin["snapshot"]:
        return f"code snapshot {origin['snapshot'][:12]}, with no commit"
    return f"repository {origin['repository']}" if origin["repository"] else None
