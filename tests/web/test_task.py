"""A task's page: its header, curves, plots and outputs."""

import re
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.web.checks import axe, overflow

_REPORTS = """
from pathlib import Path
from crossdock import Task

task = Task.init()
log = task.get_logger()
for step in range(20_000):
    log.report_scalar("loss", "train", 1 / (step + 1) + step % 7, step)
for layer in range(300):
    log.report_scalar(f"norm {layer}", "weights", layer, 0)
log.report_single_value("score", 0.875)
for step in (1, 2):
    log.report_text_sample("answer", "first", f"<i>take {step}</i>", iteration=step)
log.report_table("eval", "words", table_plot=[["word", "count"], ["=pear", 10], ["fig", 9]])
log.report_histogram("eval", "bars", values=[1, 2], xlabels=["apples", "plums"])
Path("dot.svg").write_text('<svg xmlns="http://www.w3.org/2000/svg" width="300" height="40"><circle r="9"/></svg>')
log.report_image("shapes", "dot", local_path="dot.svg")
Path("report.html").write_text('<p id="said"></p><script>said.textContent = "my origin is " + origin</script>')
task.upload_artifact("report", Path("report.html"))
Path("long.txt").write_text("word " * 100_000)
task.upload_artifact("long", Path("long.txt"))
"""


@pytest.fixture(scope="module")
def reported(stack):
    return stack.wait(stack.submit(_REPORTS), "completed")["id"]


def test_a_failed_task_leads_with_its_cause_and_can_be_renamed(stack, page):
    task = stack.submit("raise KeyError('<no such column>')")
    page.goto(f"/tasks/{task[:8]}")
    expect(page.get_by_role("alert")).to_contain_text("The command ended with an error")
    expect(page.get_by_role("alert")).to_contain_text("KeyError: '<no such column>'")

    page.get_by_role("button", name="Change name, tags and comment").click()
    dialog = page.get_by_role("dialog")
    dialog.get_by_label("Name", exact=True).fill("w" * 300)
    dialog.get_by_label("Comment", exact=True).fill("Wrong table")
    dialog.get_by_label("Tags", exact=True).first.fill("broken")
    dialog.get_by_role("button", name="Save").click()
    expect(dialog.get_by_role("alert")).to_contain_text("256")
    dialog.get_by_label("Name", exact=True).fill("w" * 256)
    dialog.get_by_role("button", name="Save").click()
    expect(page.get_by_role("heading", level=1)).to_have_text("w" * 256)
    assert (stack.task(task)["comment"], stack.task(task)["tags"]) == ("Wrong table", ["broken"])
    assert overflow(page) == 0


def test_a_zoom_reads_its_range_in_finer_detail_and_is_kept_in_the_address(visitor, reported):
    asked = []
    visitor.page.on("request", lambda request: asked.append(request.url))
    page = visitor.look_at(f"/tasks/{reported}/scalars")
    chart = page.get_by_role("figure", name="loss", exact=True)
    coarse = int(chart.get_attribute("data-points"))
    assert coarse <= 1000
    assert len({url for url in asked if "/scalars?" in url}) <= 8, (
        "of 301 charts, only those in sight are read"
    )

    box = chart.bounding_box()
    page.mouse.move(box["x"] + 200, box["y"] + 100)
    page.mouse.down()
    page.mouse.move(box["x"] + 215, box["y"] + 100, steps=3)
    page.mouse.up()
    expect(page).to_have_url(re.compile(r"zoom=\d+_\d+_loss"))
    page.reload()
    page.wait_for_function(
        "(least) => document.querySelector('figure')?.dataset.points > least", arg=coarse + 300
    )
    page.get_by_role("button", name="Reset zoom").click()
    expect(chart).to_have_attribute("data-points", str(coarse))

    page.get_by_label("Filter series").fill("norm 299")
    expect(page.get_by_role("figure")).to_have_count(1)
    with page.expect_download() as saved:
        page.get_by_label("Download norm 299 as CSV").click()
    assert Path(saved.value.path()).read_text().splitlines()[1].startswith("norm 299,weights,0,299")


@pytest.mark.slow
def test_each_kind_of_plot_is_drawn(page, reported):
    page.set_viewport_size({"width": 1280, "height": 1400})
    page.goto(f"/tasks/{reported}/plots")
    expect(page.frame_locator("iframe[title='eval / bars']").get_by_text("plums")).to_be_visible()
    image = page.get_by_role("img", name="shapes / dot")
    expect(image).to_have_js_property("naturalWidth", 300)
    expect(image).to_have_attribute("src", re.compile("^data:"))

    expect(page.get_by_text("<i>take 2</i>")).to_be_visible()
    page.get_by_label("Previous iteration").click()
    page.reload()
    expect(page.get_by_text("<i>take 1</i>")).to_be_visible()

    page.get_by_role("button", name="count", exact=True).click()
    expect(page.get_by_role("cell")).to_have_text(["fig", "9", "=pear", "10"])
    with page.expect_download() as saved:
        page.get_by_role("group", name="eval / words").get_by_label("Download").click()
    assert Path(saved.value.path()).read_text().splitlines() == ["word,count", "'=pear,10", "fig,9"]


def test_an_html_artifact_runs_outside_our_origin_and_a_long_text_is_cut(page, reported):
    page.goto(f"/tasks/{reported}/outputs")
    page.get_by_role("button", name="report", exact=True).click()
    expect(page.frame_locator("iframe").get_by_text("my origin is null")).to_be_visible()
    page.keyboard.press("Escape")

    page.get_by_role("button", name="long", exact=True).click()
    expect(page.get_by_text("This is the first 256 KiB of 488 KiB")).to_be_visible()
    with page.expect_download() as saved:
        page.get_by_role("dialog").get_by_label("Download long").click()
    assert (saved.value.suggested_filename, Path(saved.value.path()).stat().st_size) == ("long.txt", 500_000)


@pytest.mark.slow
def test_a_waiting_task_says_who_holds_its_room_and_a_preempted_one_is_warned(start_stack, visit):
    stack = start_stack(
        {
            "clusters": {"lab": {"kind": "host", "capacity": {"cpu": 1}}},
            "queues": {"one": {"resources": {"cpu": 1}, "targets": [{"cluster": "lab"}]}},
            "teams": {"default": {"queues": ["one"]}},
        }
    )
    deaf = (
        "import signal, time; signal.signal(15, signal.SIG_IGN); print('deaf', flush=True); time.sleep(600)"
    )
    holder = stack.submit(deaf, queue="one", name="Holder", time_limit="2h")
    stack.wait(holder, "running")
    page = visit(stack.url, stack.api).page
    page.goto(f"/tasks/{stack.submit(['true'], queue='one')}")
    notice = page.get_by_role("note")
    expect(notice).to_contain_text(re.compile(r"Waiting in its queue for \d+s"))
    expect(notice).to_contain_text("1 of your team's 1")
    expect(notice).to_contain_text("if each task runs to its time limit")

    notice.get_by_role("link", name="Holder").click()
    expect(page.get_by_role("heading", level=1)).to_have_text("Holder")
    page.get_by_role("link", name="Console").click()
    expect(page.get_by_role("log")).to_contain_text("deaf")
    stack.submit(["true"], queue="one", priority=10)
    expect(notice).to_contain_text("Being preempted")
    expect(notice).to_contain_text("It will be stopped")
    axe(page)


@pytest.mark.slow
def test_a_workbench_is_opened_at_its_own_address_once_it_has_announced_itself(stack, visitor):
    task = stack.wait(stack.submit(["sleep", "600"], system_tags=["workbench"]), "running")
    page = visitor.page
    page.goto(f"/tasks/{task['id']}")
    expect(page.get_by_role("button", name="Starting")).to_be_disabled()

    announcement = {"workbench": {"attempt_id": task["attempts"][0]["id"]}}
    stack.api.patch("/tasks/{task_id}", {"patch": {"runtime": announcement}}, task_id=task["id"])
    with visitor.context.expect_event("request", lambda request: "?link=" in request.url) as opened:
        page.get_by_role("button", name="Open", exact=True).click()
    assert not opened.value.url.startswith(stack.url)
    stack.api.post("/tasks/{task_id}/abort", {}, task_id=task["id"])
