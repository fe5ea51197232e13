"""The pages that are measured, and what each must show to count as usable."""

from typing import NamedTuple

from benchmarks.web.history import RARE_NAME
from benchmarks.web.long_run import LAST_LINE, RARE_LINE


class View(NamedTuple):
    name: str
    path: str
    selector: str
    """At least `least` elements that hold `text` must match it."""
    text: str = ""
    least: int = 1


_ROWS = 'table[aria-label="Tasks"] tbody tr'
_CHARTS = 'figure[data-points]:not([data-points="0"])'
_LINES = '[role="log"] [data-line]'
_MATCHES = '[aria-label="Matches"] [data-line]'
_TASK = "/tasks/{task}"

LARGE = [
    View("Projects", "/projects", 'table[aria-label="Projects"] tbody tr', "Study", 19),
    View("Tasks", "/tasks", _ROWS, least=50),
    View("Tasks of a project", "/tasks?project=Chat", _ROWS, least=50),
    View("Tasks, sorted by a metric", "/tasks?sort=min:loss/eval", _ROWS, least=50),
    View("Tasks, filtered", "/tasks?status=failed&where=param:Args/lr<1e-4", _ROWS, "ailed", 50),
    View("Tasks, searched", f"/tasks?name={RARE_NAME}", _ROWS, RARE_NAME, 20),
    View("A task's overview", _TASK, "main", "entropy"),
    View("Console", f"{_TASK}/console", _LINES, LAST_LINE),
    View("Console, at its middle", f"{_TASK}/console?line={{middle}}", f"{_LINES}[aria-current]"),
    View("Console, a common word", f"{_TASK}/console?search=loss", _MATCHES, least=100),
    View("Console, a word found once", f"{_TASK}/console?search=overflow", _MATCHES, RARE_LINE),
    View("Scalars", f"{_TASK}/scalars", _CHARTS, least=5),
    View(
        "Scalars, zoomed",
        f"{_TASK}/scalars?zoom={{tenth}}_{{middle}}_loss",
        f"main:has({_CHARTS})",
        "Reset zoom",
    ),
    View("Compare two such tasks", "/compare?task={task}&task={other}", _CHARTS, "Second long run", 4),
    View("Orchestration", "/orchestration/clusters", _CHARTS, least=2),
    View("Orchestration, teams", "/orchestration/teams", _CHARTS),
    View("Orchestration, usage", "/orchestration/usage", 'table[aria-label="Usage"] tbody tr'),
]


def _page(path: str, text: str) -> View:
    return View(path.replace("{", "").replace("}", ""), path, "main", text)


OTHERS = [
    _page("/tasks/new", "Repository"),
    _page("/tasks/{draft}/edit", "Parameters"),
    _page(f"{_TASK}/execution", "train.py"),
    _page(f"{_TASK}/parameters", "option_15"),
    _page(f"{_TASK}/plots", "no plots"),
    View("/tasks/task/machine", f"{_TASK}/machine", _CHARTS),
    _page(f"{_TASK}/outputs", "Long run"),
    _page(f"{_TASK}/terminal", "Long run"),
    _page(f"{_TASK}/journey", "Long run"),
    _page("/models", "Weights"),
    _page("/models/{model}", "weights.bin"),
    _page("/datasets", "Samples"),
    _page("/datasets/{dataset}", "weights.bin"),
    _page("/apps", "transformers"),
    _page("/apps/engines/transformers", "Queue"),
    _page("/apps/workbenches/jupyter", "Queue"),
    _page("/endpoints", "answers"),
    _page("/endpoints/{endpoint}", "answers"),
    _page("/pipelines", "Nightly"),
    _page("/pipelines/{pipeline}", "train"),
    _page("/sweeps", "Rates"),
    _page("/sweeps/{sweep}", "Args/lr"),
    _page("/orchestration/queues", "train"),
    _page("/settings/tokens", "admin"),
    _page("/settings/secrets", "Settings"),
    _page("/settings/webhooks", "Settings"),
    _page("/settings/members", "Settings"),
    _page("/settings/policy", "atlas"),
]
"""Pages on which nothing large is shown."""
