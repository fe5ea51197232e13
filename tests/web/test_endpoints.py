"""Deploying a model, and an endpoint's page."""

import json
import re
import sys

import pytest
from playwright.sync_api import expect

from crossdock._files.transfer import upload_file
from tests.harness.serving import COMMAND, acting_on, ask, openai_client, small_endpoint, small_model
from tests.harness.waiting import wait_until
from tests.web.checks import axe

MARKUP = "<img/src=x>"


@pytest.fixture(scope="module")
def endpoint(stack):
    with acting_on(stack), small_endpoint(small_model(f"{MARKUP} second", "talker"), name="talker") as made:
        yield made.wait(60)


@pytest.fixture(scope="module")
def site(start_stack):
    local = {"kind": "host", "capacity": {"cpu": 8, "gpu": 1}, "python": sys.executable}
    targets = [{"cluster": "local"}]
    queues = {"local": {"targets": targets}, "gpu": {"targets": targets, "resources": {"gpu": 1}}}
    pace = {"type": "integer", "minimum": 1, "maximum": 9, "help": "How fast it goes."}
    engines = {"small": {"command": [*COMMAND, "{adapters}"], "options": {"pace": pace}}}
    teams = {"default": {"queues": list(queues)}}
    return start_stack({"clusters": {"local": local}, "queues": queues, "teams": teams, "engines": engines})


def choose(within, label, option):
    within.get_by_role("combobox", name=label, exact=True).click()
    getattr(within, "page", within).get_by_role("option", name=re.compile(f"^{option}")).click()


def say(page, words):
    page.get_by_role("textbox", name="Message").fill(words)
    page.keyboard.press("Enter")


@pytest.mark.slow
def test_a_chat_has_turns_can_be_stopped_and_keeps_what_was_refused(endpoint, page):
    page.goto(f"/endpoints/{endpoint.id}/chat")
    log = page.get_by_role("log")
    page.get_by_label("System prompt").fill("Be brief.")
    page.get_by_label("Temperature").fill("0.5")
    say(page, "Hello")
    expect(log).to_contain_text(f"{MARKUP}second")
    expect(page.get_by_role("button", name="Send")).to_be_visible()

    with page.expect_request("**/chat") as request:
        say(page, "hold")
    sent = request.value.post_data_json
    assert [each["content"] for each in sent["messages"]] == ["Be brief.", "Hello", f"{MARKUP}second", "hold"]
    assert sent["temperature"] == 0.5
    expect(log).to_contain_text("~1 token")
    page.get_by_role("button", name="Stop").click()
    expect(log).to_contain_text("Stopped")

    say(page, "401")
    expect(page.get_by_role("alert")).to_contain_text("refused the router's key")
    expect(page.get_by_role("textbox", name="Message")).to_have_value("401")
    say(page, "cut")
    expect(log).to_contain_text("Broke off")


@pytest.mark.slow
def test_a_key_is_shown_once_counted_limited_and_revoked(stack, endpoint, page):
    page.goto("/endpoints/talker/keys")
    dialog = page.get_by_role("dialog")
    page.get_by_role("button", name="Make a key").click()
    dialog.get_by_label("Name").fill("web-bot")
    dialog.get_by_label("Requests a minute").fill("60")
    dialog.get_by_role("button", name="Make key").click()
    secret = dialog.get_by_text(re.compile("^cda_")).inner_text()
    dialog.get_by_role("button", name="Done").click()
    expect(page.get_by_role("row", name="web-bot")).to_contain_text("60 requests a minute")
    assert secret not in page.content()
    with openai_client(endpoint, secret) as client:
        ask(client)

    page.get_by_role("button", name="Edit web-bot").click()
    dialog.get_by_label("Requests a minute").fill("")
    dialog.get_by_label("Requests at once").fill("2")
    dialog.get_by_role("button", name="Save").click()
    expect(page.get_by_role("cell", name="2 requests at once", exact=True)).to_be_visible()
    page.get_by_role("button", name="Revoke web-bot").click()
    dialog.get_by_role("button", name="Revoke").click()
    expect(page.get_by_role("row", name="web-bot")).to_have_count(0)
    assert all(key["name"] != "web-bot" for key in stack.api.pages("/keys"))

    page.get_by_role("link", name="Traffic").click()
    expect(page.get_by_role("row", name="web-bot").get_by_role("cell")).to_contain_text(["1", "0", "7", "2"])


@pytest.mark.slow
def test_the_deploy_form_suits_the_queue_keeps_a_refusal_and_serves_an_adapter(site, visit, tmp_path):
    with acting_on(site):
        base = small_model("Base", "based")
    files = {"answer.txt": "Adapted", "adapter_config.json": json.dumps({"peft_type": "LORA", "r": 4})}
    for path, text in files.items():
        (tmp_path / path).write_text(text)
    manifest = [{"path": path, **upload_file(site.api, tmp_path / path)} for path in files]
    site.api.post("/models", {"name": "lawyer", "files": manifest, "parent": base})

    page = visit(site.url, site.api).page
    page.goto(f"/models/{base}")
    page.get_by_role("link", name="Deploy").click()
    engine = page.get_by_role("combobox", name="Engine", exact=True)
    expect(engine).to_have_value("transformers")
    choose(page, "Queue", "gpu")
    expect(engine).to_have_value("vllm")
    choose(page, "Engine", "small")
    choose(page, "Queue", "local")
    expect(engine).to_have_value("small")

    page.get_by_role("button", name="Engine options").click()
    page.get_by_label("pace", exact=True).fill("12")
    page.get_by_role("button", name="Adapters").click()
    page.get_by_role("button", name="Add an adapter").click()
    page.get_by_label("Served as").fill("legal")
    choose(page, "Adapter", "lawyer")
    page.get_by_role("button", name="Deploy").click()
    expect(page.get_by_role("alert").filter(has_text="pace")).to_be_visible()
    axe(page)
    page.get_by_label("pace", exact=True).fill("")
    page.get_by_role("button", name="Replicas and scaling").click()
    page.get_by_label("Fewest replicas").fill("0")
    page.get_by_label("Go idle after").fill("2s")
    page.get_by_role("button", name="Deploy").click()

    expect(page.get_by_text("idle", exact=True)).to_be_visible(timeout=120_000)
    page.get_by_role("link", name="Chat").click()
    choose(page, "Adapter", "legal")
    say(page, "Hello")
    expect(page.get_by_role("log")).to_contain_text("Waking the endpoint")
    expect(page.get_by_role("log")).to_contain_text("Adapted", timeout=120_000)
    site.api.delete("/endpoints/based")


@pytest.mark.slow
def test_an_endpoint_is_updated_rolled_back_scaled_stopped_and_deleted(stack, page):
    with acting_on(stack):
        first, *_ = [small_model(answer, "changing") for answer in ("One", None, "Three")]
    with acting_on(stack), small_endpoint(first, name="changing") as made:
        page.goto(f"/endpoints/{made.wait(60).id}")
        dialog = page.get_by_role("dialog")

        def confirm(verb):
            dialog.get_by_role("button", name=verb).click()
            expect(dialog).to_be_hidden()

        def settles(**wanted):
            wait_until(lambda: wanted.items() <= stack.api.get("/endpoints/changing").items(), 120)

        page.get_by_role("button", name="Update").click()
        choose(dialog, "Version", "v2")
        confirm("Update")
        expect(page.get_by_role("alert")).to_contain_text("has no answer.txt", timeout=120_000)
        page.get_by_role("link", name="See the failed replica's console").click()
        expect(page.get_by_role("heading", name="Replica of changing")).to_be_visible()
        page.go_back()
        page.get_by_role("button", name="Update").click()
        choose(dialog, "Version", "v3")
        confirm("Update")
        settles(model_version=3, updating=False)

        page.get_by_role("link", name="Revisions").click()
        page.get_by_role("row", name="changing@v1").get_by_role("button", name="Roll back").click()
        confirm("Roll back")
        settles(model_version=1)

        page.get_by_role("button", name="Scale").click()
        dialog.get_by_label("Most replicas").fill("3")
        dialog.get_by_label("Hold a request for").fill("1m 30s")
        confirm("Save")
        settles(min_replicas=1, max_replicas=3, hold_timeout=90)

        page.get_by_role("button", name="More actions").click()
        page.get_by_role("menuitem", name="Stop").click()
        confirm("Stop")
        page.get_by_role("button", name="Start").click()
        settles(max_replicas=1)
        page.get_by_role("button", name="More actions").click()
        page.get_by_role("menuitem", name="Delete").click()
        confirm("Delete")
        expect(page).to_have_url(re.compile("/endpoints$"))
        assert all(each["name"] != "changing" for each in stack.api.pages("/endpoints"))
