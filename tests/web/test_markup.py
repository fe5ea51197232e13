"""What users and tasks write stays text, and a page that a task made runs apart from the UI."""

import json

import pytest
from playwright.sync_api import expect

from crossdock import Task
from tests.web.trespass import NOTHING, TRIES, Victim

MARKUP = "<b class=planted>bold"

_WRITES_MARKUP = f"""
from crossdock import OutputModel, Task
text = {MARKUP!r}
task = Task.init()
log = task.get_logger()
task.connect({{text: text}})
log.report_scalar(text, text, 1, 1)
log.report_single_value(text, 1)
log.report_table(text, text, table_plot=[[text], [text]])
log.report_text_sample(text, "sample", text)
task.upload_artifact(text, text)
open("weights", "w").close()
OutputModel(task, name=text, tags=[text], comment=text).update_weights("weights")
print(text)
raise ValueError(text)
"""


@pytest.mark.usefixtures("user")
def test_markup_in_names_logs_and_values_is_shown_as_it_is(stack, visitor):
    task_id = stack.submit(_WRITES_MARKUP, name=MARKUP, project=MARKUP, tags=[MARKUP], comment=MARKUP)
    stack.wait(task_id, "failed")
    [model] = Task.get_task(task_id).get_models()["output"]
    tabs = ("overview", "parameters", "console", "scalars", "plots", "outputs")

    for path in ("/projects", "/tasks", f"/models/{model.id}", *(f"/tasks/{task_id}/{tab}" for tab in tabs)):
        page = visitor.look_at(path)

        expect(page.get_by_text(MARKUP).filter(visible=True).last).to_be_visible()
        assert not page.locator(".planted").count(), path


@pytest.mark.usefixtures("user")
def test_an_html_artifact_runs_and_cannot_act_as_its_viewer(stack, visitor, tmp_path):
    victim, report = Victim(stack.api), tmp_path / "report.html"
    report.write_text(f"""<script>({TRIES})({{ui: "{stack.url}", action: "{victim.action}"}}).then((got) => {{
        try {{ got.push(parent.localStorage.length) }} catch {{}}
        document.body.textContent = `Got ${{JSON.stringify(got)}}`;
    }})</script><body>""")
    source = f"from crossdock import Task; Task.init().upload_artifact('report', {str(report)!r})"
    task_id = stack.wait(stack.submit(source), "completed")["id"]
    page = visitor.page
    page.goto(f"/tasks/{task_id}/outputs")

    page.get_by_role("table", name="Artifacts").get_by_text("report", exact=True).click()

    said = page.frame_locator("iframe[title=report]").get_by_text("Got ")
    assert json.loads(said.inner_text().removeprefix("Got ")) == NOTHING
    assert not victim.is_harmed()
    assert all("Content Security Policy" in fault for fault in visitor.faults)
    visitor.faults.clear()
