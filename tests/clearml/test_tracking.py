"""A script that runs on its user's own machine, and reading back what it reported."""

import json

import pytest

from tests.clearml.people import said
from tests.harness.waiting import wait_until

TRAINS = """
import argparse, os
from clearml import Task

task = Task.init("Tracked/nested", "first run", tags=["baseline"], auto_connect_frameworks=False)
parser = argparse.ArgumentParser()
parser.add_argument("--epochs", type=int, default=2, help="how many")
parser.add_argument("--resume")
args = parser.parse_args()
task.connect({"optimizer.lr": 0.01, "layers": [1, 2], "deep": {"er": True}}, name="hparams")
task.connect_configuration({"width": 8}, name="net")
task.set_user_properties(owner="ada")
task.add_tags(["tuned"])
print("caf\\u00e9 is open", os.environ.get("CLEARML_API_SECRET_KEY") or os.environ["CLEARML_AUTH_TOKEN"])
log = task.get_logger()
for step in range(args.epochs):
    log.report_scalar("loss", "train", 1 / (step + 1), step)
log.report_single_value("score", 0.75)
log.report_histogram("weights", "layer", [1, 2, 3], iteration=2)
log.report_table("eval", "rows", 0, [["name", "value"], ["a", 1]])
task.close()

again = Task.get_task(project_name="Tracked/nested", task_name="first run")
say({
    "id": again.id,
    "status": again.status,
    "project": again.get_project_name(),
    "tags": sorted(again.get_tags()),
    "parameters": again.get_parameters(),
    "configuration": again.get_configuration_object_as_dict("net"),
    "curves": again.get_reported_scalars(),
    "all": again.get_all_reported_scalars(),
    "last": again.get_last_scalar_metrics(),
    "iteration": again.get_last_iteration(),
    "values": again.get_reported_single_values(),
    "plots": again.get_reported_plots(),
    "console": again.get_reported_console_output(100),
})
"""


def test_a_run_is_an_ordinary_task_and_the_client_reads_back_what_it_reported(stack, ada):
    printed = ada.run(TRAINS, "--epochs", 3)
    [read] = said(printed)

    assert "Action failed" not in printed
    assert (read["status"], read["project"], read["tags"]) == (
        "completed",
        "Tracked/nested",
        ["baseline", "tuned"],
    )
    assert read["parameters"] == {
        "Args/epochs": "3",
        "Args/resume": "",
        "hparams/optimizer.lr": "0.01",
        "hparams/layers": "[1, 2]",
        "hparams/deep/er": "True",
        "properties/owner": "ada",
    }
    assert read["configuration"] == {"width": 8}
    curves = {"loss": {"train": {"name": "train", "x": [0, 1, 2], "y": [1, 1 / 2, 1 / 3]}}}
    assert read["curves"] == read["all"] == curves
    assert read["last"]["loss"] == {"train": {"last": 1 / 3, "min": 1 / 3, "max": 1}}
    assert (read["values"], read["iteration"]) == ({"score": 0.75}, 2)
    drawn = {plot["metric"]: json.loads(plot["plot_str"])["data"][0] for plot in read["plots"]}
    assert (drawn["weights"]["y"], drawn["eval"]["header"]["values"]) == ([1, 2, 3], ["name", "value"])
    assert "café is open ***" in read["console"]

    task = stack.task(read["id"], ada.api)
    assert (task["user"], task["project"], task["attempts"][0]["cluster"]) == ("ada", "Tracked/nested", None)
    epochs = task["parameters"]["Args"]["epochs"]
    assert (epochs["value"], epochs["type"], epochs["description"]) == ("3", "int", "how many")
    assert ada.api.get("/tasks/{id}/metrics", id=task["id"])["values"] == {"score": 0.75}
    assert "café is open ***" in stack.console(task["id"], ada.api)


@pytest.mark.slow
def test_each_run_of_a_script_is_a_task_of_its_own_and_a_crash_fails_it_with_its_cause(stack, ada):
    script = """
        import sys
        from clearml import Task
        say(Task.init("Tracked", "again").id)
        if sys.argv[1:]:
            raise ValueError("the data is missing")
    """
    first, [second] = ada.ask(script), said(ada.run(script, "crash", check=False))

    assert stack.wait(first, api=ada.api)["status"] == "completed"
    failure = stack.wait(second, api=ada.api)["failure"]
    assert "the data is missing" in failure["message"]
    assert "ValueError: the data is missing" in failure["last_lines"]


@pytest.mark.slow
def test_a_continued_task_goes_on_from_its_last_iteration(stack, ada):
    script = """
        import sys
        from clearml import Task
        task = Task.init("Tracked", "continued", continue_last_task=(sys.argv[1:] or [False])[0])
        for step in range(2):
            task.get_logger().report_scalar("loss", "train", step, step)
        task.get_logger().report_single_value("arguments", len(sys.argv))
        say(task.id)
    """
    task_id = ada.ask(script)
    assert ada.ask(script, task_id) == task_id
    [curve] = ada.api.pages(f"/tasks/{task_id}/scalars")
    assert (curve["steps"], curve["values"]) == ([0, 1, 2, 3], [0, 1, 0, 1])
    assert ada.api.get(f"/tasks/{task_id}/metrics")["values"] == {"arguments": 2}


@pytest.mark.slow
@pytest.mark.parametrize("by", ["crossdock", "clearml"])
def test_an_abort_ends_a_script_on_its_users_machine(stack, ada, by):
    waits = 'import time\nfrom clearml import Task\nsay(Task.init("Tracked", "waits").id)\ntime.sleep(120)'
    with ada.start(waits) as script:
        task_id = next(found[0] for line in script.stdout if (found := said(line)))
        if by == "crossdock":
            ada.api.post("/tasks/{id}/abort", {"reason": "enough"}, id=task_id)
        else:
            stops = (
                f"from clearml import Task\nTask.get_task('{task_id}').mark_stopped(status_message='enough')"
            )
            ada.run(stops, name="stops.py")
        assert "TASK STOPPED" in script.communicate(timeout=60)[0]
    task = stack.wait(task_id, api=ada.api)
    assert (task["status"], task["reason"]) == ("aborted", "enough")


@pytest.mark.slow
def test_pictures_and_samples_are_kept_with_the_task(ada):
    task_id = ada.ask("""
        import io
        import matplotlib.pyplot as plt, numpy
        from clearml import Task
        task = Task.init("Tracked", "pictures", auto_connect_frameworks=False)
        log = task.get_logger()
        log.report_image("inputs", "first", 1, image=numpy.zeros((4, 4, 3), "uint8"))
        log.report_media("answers", "one", 1, stream=io.StringIO("forty-two"), file_extension="txt")
        log.report_image("inputs", "elsewhere", 1, url="s3://bucket/cat.png")
        plt.plot([1, 2])
        log.report_matplotlib_figure("curve", "drawn", plt.gcf(), 1, report_interactive=False)
        say(task.id)
    """)
    plots = {plot["series"]: plot for plot in ada.api.pages(f"/tasks/{task_id}/plots")}

    def content(series):
        return ada.api.request("GET", f"/tasks/{task_id}/plots/{plots[series]['id']}/content").data

    assert {series: plot["kind"] for series, plot in plots.items()} == {
        "first": "image",
        "one": "text",
        "elsewhere": "text",
        "drawn": "figure",
    }
    assert (content("one"), content("elsewhere")) == (b"forty-two", b"s3://bucket/cat.png")
    assert (content("first")[:2], content("drawn")[:4]) == (b"\xff\xd8", b"\x89PNG")


@pytest.mark.slow
def test_a_task_takes_reports_and_notes_before_and_after_its_run(stack, ada):
    ended = stack.wait(stack.submit("print('ran')", api=ada.api), api=ada.api)["id"]
    draft = ada.ask(f"""
        from clearml import Task
        ended, draft = Task.get_task("{ended}"), Task.create("Tracked", "draft")
        for task in (ended, draft):
            task.get_logger().report_single_value("later", 4)
            task.set_user_properties(verdict="good")
            task.flush(wait_for_uploads=True)
            assert task.get_user_properties(value_only=True) == {{"verdict": "good"}}
        say(draft.id)
    """)
    for task_id, status in ((ended, "completed"), (draft, "draft")):
        wait_until(lambda: stack.task(task_id, ada.api)["metrics"]["values"] == {"later": 4})  # noqa: B023
        assert stack.task(task_id, ada.api)["status"] == status
