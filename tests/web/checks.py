"""What must hold on every page."""

from pathlib import Path

_AXE = Path(__file__).parents[2] / "web/node_modules/axe-core/axe.min.js"
_RUN_AXE = """async () => {
    const ending = document.getAnimations().filter((each) => each.effect.getComputedTiming().endTime < Infinity);
    await Promise.allSettled(ending.map((each) => each.finished));
    const options = {resultTypes: ["violations"], preload: false, iframes: false};
    return (await axe.run(document, options)).violations;
}"""


def axe_faults(page):
    """The serious and critical ones. Frames are left out: what they hold is a task's."""
    if not page.evaluate("'axe' in window"):
        page.evaluate(_AXE.read_text())  # The debugger's script is outside the page's policy, which stays on.
    return [
        f"{rule['id']}: {node['html'][:200]}\n    {' '.join(node['failureSummary'].split())[:300]}"
        for rule in page.evaluate(_RUN_AXE)
        for node in rule["nodes"]
        if node["impact"] in ("serious", "critical")
    ]


def axe(page):
    faults = axe_faults(page)
    assert not faults, "\n".join([f"axe finds fault with {page.url}", *faults])


def overflow(page):
    """By how many pixels the page is wider than its window."""
    return page.evaluate("document.documentElement.scrollWidth - document.documentElement.clientWidth")


def page_faults(visitor):
    """All that is wrong with the page as it stands, and has gone wrong since the last call."""
    wide = [f"{pixels} px too wide"] if (pixels := overflow(visitor.page)) else []
    faults = [*axe_faults(visitor.page), *wide, *visitor.faults, *visitor.errors]
    visitor.faults.clear()
    visitor.errors.clear()
    return faults
