"""The pages of models and datasets."""

import re
from pathlib import Path

import pytest
from playwright.sync_api import expect

from crossdock import InputModel
from tests.harness.serving import acting_on, small_model


@pytest.mark.slow
def test_a_model_is_found_tagged_aliased_downloaded_and_kept_while_it_is_needed(stack, page):
    name = "org/<b>50% #1"
    with acting_on(stack):
        first, second = small_model("One", name), small_model("Two", name)
        InputModel(first).set_alias("champion")
    page.goto("/models")
    page.get_by_label("Search models").fill("50% #")
    expect(page.get_by_role("table", name="Models").get_by_role("link")).to_have_text([name, name])
    page.get_by_role("link", name=name).first.click()
    dialog = page.get_by_role("dialog")

    page.get_by_role("button", name="Edit").click()
    dialog.get_by_label("Tags").fill("candidate")
    stack.api.patch(f"/models/{second}", {"add_tags": ["meanwhile"]})
    dialog.get_by_role("button", name="Save").click()
    expect(dialog).to_be_hidden()

    page.get_by_role("button", name="Actions for @champion").click()
    page.get_by_role("menuitem", name="Move to this version").click()
    dialog.get_by_role("button", name="Move alias").click()
    expect(dialog).to_be_hidden()
    model = stack.api.get(f"/models/{second}")
    assert (sorted(model["tags"]), model["aliases"]) == (["candidate", "meanwhile"], ["champion"])

    with page.expect_download() as download:
        page.get_by_role("button", name="Download answer.txt").click()
    assert Path(download.value.path()).read_text() == "Two"

    page.get_by_role("button", name="More actions").click()
    page.get_by_role("menuitem", name="Delete").click()
    dialog.get_by_role("button", name="Delete").click()
    expect(dialog.get_by_role("alert")).to_contain_text("is in use by the alias")
    page.keyboard.press("Escape")
    expect(page.get_by_role("button", name="More actions")).to_be_focused()


@pytest.mark.slow
def test_an_alias_is_set_and_removed_and_then_its_model_can_go(stack, page, visit):
    with acting_on(stack):
        model_id = small_model(name="fleeting")
    viewer = visit(stack.url, stack.api_for("default", "vera", "viewer")).page
    viewer.goto(f"/models/{model_id}")
    page.goto(f"/models/{model_id}")
    dialog = page.get_by_role("dialog")
    page.get_by_role("button", name="Set alias").click()
    page.keyboard.type("@Best\n")
    expect(viewer.get_by_role("button", name="Actions for @best")).to_be_visible()
    expect(viewer.get_by_text(re.compile("^(Deploy|Edit|Set alias)$"))).to_have_count(0)
    expect(viewer.get_by_role("button", name="More actions")).to_have_count(0)

    page.get_by_role("button", name="Actions for @best").click()
    page.get_by_role("menuitem", name="History").click()
    expect(dialog).to_contain_text("Set to v1")
    dialog.get_by_role("button", name="Close").click()
    page.get_by_role("button", name="Actions for @best").click()
    page.get_by_role("menuitem", name="Remove").click()
    dialog.get_by_role("button", name="Remove").click()
    expect(dialog).to_be_hidden()
    page.get_by_role("button", name="More actions").click()
    page.get_by_role("menuitem", name="Delete").click()
    dialog.get_by_role("button", name="Delete").click()
    expect(page).to_have_url(re.compile("/models$"))
    expect(viewer.get_by_text("Not found")).to_be_visible()


@pytest.mark.slow
def test_a_dataset_shows_all_its_files_and_who_took_it(stack, page, tmp_path):
    for number in range(15):
        (tmp_path / f"shard-{number:02}.txt").write_text(str(number))
    for name in ("Web-Shards", "web-other"):
        stack.cli("dataset", "push", tmp_path, "--name", name)
    task_id = stack.submit("pass", name="Reads shards", datasets=[{"name": "Web-Shards"}])
    stack.wait(task_id)
    page.goto("/datasets?search=web-sh")
    expect(page.get_by_role("table", name="Datasets").get_by_role("link")).to_have_text(["Web-Shards"])
    page.get_by_role("link", name="Web-Shards").click()
    expect(page.get_by_role("link", name="Reads shards")).to_have_attribute("href", f"/tasks/{task_id}")
    page.get_by_role("button", name="Show more").click()
    expect(page.get_by_role("button", name=re.compile("Download shard"))).to_have_count(15)
    page.get_by_role("button", name="Delete").click()
    page.get_by_role("dialog").get_by_role("button", name="Delete").click()
    expect(page.get_by_role("link", name="web-other")).to_be_visible()
    expect(page.get_by_role("link", name="Web-Shards")).to_have_count(0)
