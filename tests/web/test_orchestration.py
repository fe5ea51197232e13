"""The one view of every cluster, the policy in force and a journey, on an installation of their own."""

import csv
import re

import pytest
from playwright.sync_api import expect

from crossdock._api import new_id
from tests.harness.sleeping import cluster, sleep

pytestmark = pytest.mark.slow

FORMULA = '=HYPERLINK("x","y")'
SETUP = {
    "clusters": {"east": cluster(gpu=8), "west": cluster(gpu=4) | {"drained": True}},
    "queues": {
        "east": {
            "resources": {"gpu": 1},
            "targets": [{"cluster": "east"}],
            "time_limit": "3h",
            "grace": "9s",
        },
        "west": {"resources": {"gpu": 1}, "targets": [{"cluster": "west"}]},
    },
    "teams": {
        "red": {"queues": ["east"], "guaranteed": {"gpu": 2}, "limit": {"gpu": 6}},
        "blue": {"queues": ["east", "west"], "guaranteed": {"gpu": 4}, "budget": {"gpu_hours": 50}},
    },
}


@pytest.fixture(scope="module")
def site(start_sleeping_stack):
    return start_sleeping_stack(SETUP, env={"CROSSDOCK_TRACE_URL": "https://traces.example.org/t/{trace_id}"})


def card(page, title):
    return page.locator("section").filter(has=page.get_by_role("heading", name=title, exact=True))


def test_use_and_borrowing_show_live_and_a_member_sees_only_their_share(site, visit):
    red, blue = site.api_for("red"), site.api_for("blue")
    operator, member = visit(site.url, site.api).page, visit(site.url, red).page
    for page in (operator, member):
        page.goto("/orchestration")
        expect(card(page, "east")).to_contain_text("0 of 8 GPUs in use")
    expect(card(operator, "west")).to_contain_text("An operator has drained it")

    sent = {
        red: site.submit(sleep(), "east", red, resources={"gpu": 5}),
        blue: site.submit(sleep(), "east", blue),
    }
    for page in (operator, member):
        expect(card(page, "east")).to_contain_text("6 of 8 GPUs in use")
        expect(page.get_by_role("listitem").filter(has_text="5 GPUs")).to_contain_text("3 borrowed")
    expect(card(operator, "Teams")).to_contain_text("blue")
    expect(member.get_by_role("main")).not_to_contain_text(re.compile("blue|west"))
    for page, running in ((operator, "2"), (member, "1")):
        page.get_by_role("link", name="Queues").click()
        expect(page.get_by_role("row", name="east").get_by_role("cell").nth(4)).to_have_text(running)

    member.goto("/settings/policy")
    expect(member.get_by_role("row", name="Guarantee 2 GPUs")).to_be_visible()
    expect(member.get_by_role("row", name="east")).to_contain_text(re.compile("3h.*9s"))
    expect(card(member, "The set-up file")).to_have_count(0)
    operator.goto("/settings/policy")
    expect(card(operator, "The set-up file")).to_contain_text(re.compile("Revision 1.*gpu_hours"))
    for api, task_id in sent.items():
        api.post("/tasks/{task_id}/abort", task_id=task_id)
        site.wait_released(site.wait(task_id, api=api)["id"], api)


@pytest.mark.parametrize("by", ["project", "team"])
def test_the_export_is_the_command_lines_csv(site, visit, by):
    red = site.api_for("red")
    site.wait_released(site.wait(site.submit(sleep(0.1), "east", red, project=FORMULA), api=red)["id"], red)
    page = visit(site.url, site.api).page
    page.goto(f"/orchestration/usage?by={by}&from=2020-01-01")
    with page.expect_download() as download:
        page.get_by_role("button", name="Export CSV").click()
    exported = download.value.path().read_text()
    assert exported == site.cli("usage", "--by", by, "--since", "2020-01", "--csv").stdout
    assert (f"'{FORMULA}" if by == "project" else "red") in [
        row[by] for row in csv.DictReader(exported.splitlines())
    ]


def test_a_journey_is_live_and_links_to_its_tasks_and_the_tracing_server(site, visit):
    red = site.api_for("red")
    base = red.post("/tasks", {"id": new_id(), "name": "base", "command": sleep()})["id"]
    steps = [{"name": "train", "base_task_id": base}]
    pipeline = red.post("/pipelines", {"id": new_id(), "name": "Long", "queue": "east", "steps": steps})
    page = visit(site.url, red).page
    page.goto(f"/pipelines/{pipeline['id']}?view=journey")
    expect(page.get_by_role("link", name="Open in the tracing server")).to_have_attribute(
        "href", f"https://traces.example.org/t/{pipeline['traceparent'].split('-')[1]}"
    )
    running = page.get_by_role("row", name="Fetching the code")  # A sleeping job reports no later stage.
    expect(running).to_contain_text("so far")
    [step] = red.post(f"/pipelines/{pipeline['id']}/abort", {})["steps"]
    expect(running).not_to_contain_text("so far")
    expect(page.get_by_role("link", name="train")).to_have_attribute("href", f"/tasks/{step['task_id']}")
    page.get_by_role("button", name="Stages of train").click()
    expect(running).to_have_count(0)
