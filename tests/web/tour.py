"""Every page of the showcase. `python -m tests.web.tour FOLDER` saves a picture of each, light and dark."""

import re
import sys
import tempfile
from pathlib import Path

from tests.harness.browser import chromium
from tests.web.look import photograph
from tests.web.showcase.installation import running_showcase
from tests.web.visitor import Visitor

MAIN = [
    "/projects",
    "/tasks",
    "/tasks/new",
    "/tasks/{failed}",
    *(f"/tasks/{{baseline}}/{tab}" for tab in ("execution", "parameters", "console", "outputs")),
    *(f"/tasks/{{moved}}/{tab}" for tab in ("scalars", "journey")),
    *(f"/tasks/{{running}}/{tab}" for tab in ("machine", "terminal")),
    "/tasks/{plots}/plots",
    "/compare?task={baseline}&task={slow}&task={wide}&task={noisy}",
    "/models",
    "/models/{model}",
    "/datasets",
    "/datasets/{dataset}",
    "/apps",
    "/apps/engines/vllm?model={model}",
    "/endpoints",
    "/endpoints/{endpoint}",
    "/pipelines",
    "/pipelines/{pipeline}",
    "/sweeps",
    "/sweeps/{sweep}",
    "/orchestration",
    "/settings",
]
"""Each kind of page once."""
OTHERS = [
    *(f"/tasks/{{{name}}}" for name in ("baseline", "moved", "running", "waiting", "aborted", "draft")),
    "/tasks/{draft}/edit",
    *(f"/tasks/{{draft}}/{tab}" for tab in ("console", "scalars", "plots", "machine", "outputs", "journey")),
    "/tasks/{plots}/outputs",
    "/tasks?project=Chat",
    "/tasks?project=Empty",
    "/compare",
    "/apps/workbenches/jupyter",
    "/nowhere",
]
_TABS = "main nav:not([aria-label=Breadcrumbs]) a"


def stops(visitor, ids, paths):
    """Opens each path and yields it; and likewise the tabs of all but a task's page, which the lists name."""
    for path in paths:
        page = visitor.look_at(path.format_map(ids))
        links = page.locator(f"{_TABS}:not([aria-current])").all() if not path.startswith("/tasks") else []
        tabs = [link.get_attribute("href") for link in links]
        yield path
        for tab in tabs:
            visitor.look_at(tab)
            yield f"{path}/{tab.rpartition('/')[2]}"


def main(folder):
    with (
        tempfile.TemporaryDirectory() as home,
        running_showcase(Path(home)) as showcase,
        chromium() as browser,
    ):
        for scheme in ("light", "dark"):
            visitor = Visitor(browser, showcase.url, scheme, 1440, 900).sign_in(showcase.api())
            for path in stops(visitor, showcase.ids, MAIN + OTHERS):
                file = folder / scheme / f"{'-'.join(re.findall('[a-zA-Z]+', path))}.png"
                print(file, *photograph(visitor, file, whole=True), sep="\n  ", flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
