"""Every page, with real data: it loads with no error, passes axe, and fits in 1280 px."""

import pytest
from playwright.sync_api import expect

from tests.web import tour
from tests.web.checks import page_faults
from tests.web.showcase.installation import running_showcase

pytestmark = [pytest.mark.slow, pytest.mark.timeout(600)]


@pytest.fixture(scope="module")
def showcase(browser, tmp_path_factory):
    with running_showcase(tmp_path_factory.mktemp("showcase")) as running:
        yield running


@pytest.mark.parametrize(
    ("user", "scheme", "paths"),
    [
        pytest.param("ada", "light", tour.MAIN + tour.OTHERS, id="in light"),
        pytest.param("ada", "dark", tour.MAIN + tour.OTHERS, id="in dark"),
        pytest.param("linus", "light", tour.MAIN, id="as a viewer"),
    ],
)
def test_no_page_has_a_fault(showcase, visit, user, scheme, paths):
    visitor = visit(showcase.url, showcase.api(user), scheme=scheme)

    found = [
        f"{path}: {fault}"
        for path in tour.stops(visitor, showcase.ids, paths)
        for fault in page_faults(visitor)
    ]

    assert not found, "\n".join(found)


def test_another_teams_ids_are_not_found(showcase, visit):
    visitor = visit(showcase.url, showcase.api("mira"))
    for path in (
        "/tasks/{baseline}/console",
        "/tasks/{draft}/edit",
        "/models/{model}",
        "/datasets/{dataset}",
        "/endpoints/{endpoint}",
        "/pipelines/{pipeline}",
        "/sweeps/{sweep}",
    ):
        visitor.page.goto(path.format_map(showcase.ids))
        visitor.page.get_by_role("alert").get_by_text("Not found", exact=True).first.wait_for()

        assert "veloria" not in visitor.page.get_by_role("main").inner_text().lower()

    page = visitor.look_at("/compare?task={baseline}&task={vision}".format_map(showcase.ids))
    expect(page.get_by_role("button", name="Take it out")).to_have_count(1)
    expect(page.get_by_role("main")).to_contain_text("Reserved")
    expect(page.get_by_role("main")).not_to_contain_text("Baseline")
