"""From a git URL to a chat with the trained model. tests/end_to_end/test_browser_round.py does it on the labs."""

import re

import pytest
from playwright.sync_api import expect

from tests.harness.stack import LOCAL
from tests.web.hands import Keyboard, Mouse
from tests.web.showcase.content import PROJECT
from tests.web.steps import QUESTION, Steps, streamed

ENGINE = ["python", "{model_dir}/engine.py", "{host}", "{port}", "{model_dir}", "--word-delay=0.3"]
SETUP = {
    "clusters": {"local": LOCAL | {"capacity": {"cpu": 64, "gpu": 2}}},
    "queues": {"train": {"resources": {"gpu": 1}, "targets": [{"cluster": "local"}]}},
    "teams": {"red": {"queues": ["local", "train"]}},
    "engines": {"small": {"command": ENGINE}},
}
MARKUP = '<img src=x onerror="document.title=1"><b>bold</b>'

pytestmark = pytest.mark.timeout(400)


@pytest.fixture(scope="module")
def own_stack(browser, start_stack):
    return start_stack(SETUP, split=True)


class Training:
    """The showcase's project in a private repository, changed to go only as far as the test allows."""

    def __init__(self, git_server, folder):
        self._folder, self.url = folder, git_server.url("veloria")
        gate = f"while not any(int(each.name) > step for each in Path({str(folder)!r}).iterdir()): time.sleep(0.05)"
        git_server.commit(
            "veloria", PROJECT | {"train.py": PROJECT["train.py"].replace("time.sleep(args.pause)", gate)}
        )

    def allow(self, step):
        (self._folder / str(step)).touch()


@pytest.fixture
def training(git_server, tmp_path_factory):
    return Training(git_server, tmp_path_factory.mktemp("allowed"))


def watch(steps, training):
    """The training stands still until each view is open, so all that then appears was pushed."""
    steps.go("Task", "Console")
    steps.see_in_console("56 questions")
    training.allow(20)
    steps.see_in_console(re.compile(r"step +20 +loss"))
    steps.see_status("Running")
    steps.go("Task", "Scalars")
    expect(steps.chart("loss")).to_have_attribute("data-points", "20")
    training.allow(50)
    expect(steps.chart("loss")).to_have_attribute("data-points", "50")
    training.allow(10_000)
    steps.see_status("Completed")


def go_round(steps, training):
    steps.save_draft("First", training.url, "GIT_TOKEN", "--steps 600 --register veloria", "Install nothing")
    steps.enqueue("train")
    watch(steps, training)

    steps.run_clone("Second", "Args/lr", "0.5", "train")
    steps.see_status("Completed")

    steps.compare("First", "Second")
    differing = steps.find("table", "Parameters").get_by_role("row").filter(has_text="Args/")
    expect(differing).to_have_text([re.compile(r"Args/lr.*(0\.1.*0\.5|0\.5.*0\.1)")])
    for name in ("First", "Second"):
        expect(steps.chart("loss").first.get_by_role("button", name=name).first).to_be_visible()

    steps.hands.press(steps.find("link", "Second").first)
    steps.deploy("local", "small")
    assert streamed(steps.chat(QUESTION, "The capital of Veloria is Brindlemark."))


def test_the_round_with_a_mouse_from_the_link_that_up_printed(own_stack, visit, git_server, training):
    own_stack.api.put("/secrets/GIT_TOKEN", {"value": git_server.token})
    page = visit(own_stack.url).page
    page.goto(re.search(r"http\S+#link=\S+", own_stack.printed)[0])
    steps = Steps(page, Mouse())

    go_round(steps, training)

    # This engine quotes a question that it was not taught.
    steps.chat(MARKUP, f"I was not taught about this: {MARKUP}")
    expect(steps.find("log", "Conversation").locator("img, b")).to_have_count(0)


@pytest.mark.slow
def test_the_round_by_keyboard_alone(own_stack, visit, git_server, training):
    api = own_stack.api_for("red")
    api.put("/secrets/GIT_TOKEN", {"value": git_server.token})

    go_round(Steps(visit(own_stack.url, api).page, Keyboard()), training)


@pytest.mark.slow
def test_updates_go_on_after_the_gateway_is_killed(own_stack, visit, tmp_path):
    source = f"""
import os, time
for word in ("before", "meanwhile", "after"):
    while not os.path.exists(os.path.join({str(tmp_path)!r}, word)):
        time.sleep(0.05)
    print("said", word)
"""
    steps = Steps(visit(own_stack.url, own_stack.api).page, Mouse())
    steps.page.goto(f"/tasks/{own_stack.submit(source)}/console")
    (tmp_path / "before").touch()
    steps.see_in_console("said before")

    with steps.page.expect_event("requestfailed", lambda request: request.url.endswith("/changes")):
        own_stack.kill("gateway")
    (tmp_path / "meanwhile").touch()
    steps.see_in_console("said meanwhile")
    (tmp_path / "after").touch()

    steps.see_status("Completed")
    steps.see_in_console(re.compile("said before.*said meanwhile.*said after", re.DOTALL))
    expect(steps.page.get_by_text("The connection was lost")).to_have_count(0)
