"""The round in the browser, with a real model and engine, across the labs."""

import os
from unittest.mock import patch

import pytest

from crossdock._api import default_api
from crossdock_embedded import tour
from deploy.lab import demo, s3
from tests.harness.browser import chromium
from tests.harness.packages import serving_git
from tests.harness.waiting import wait_until
from tests.web.hands import Mouse
from tests.web.steps import QUESTION, Steps, streamed
from tests.web.visitor import Visitor

pytestmark = [pytest.mark.slow, pytest.mark.timeout(1800)]


@pytest.fixture
def api(slurm_lab, k8s_lab, nats_on_path):
    if reason := s3.unavailable():
        pytest.skip(reason)
    with patch.dict(os.environ), demo.installation(demo.setup):
        api = default_api()
        yield api
        for endpoint in list(api.pages("/endpoints")):
            api.delete(f"/endpoints/{endpoint['id']}")
        for task in list(api.pages("/tasks", {"status": ["queued", "pending", "running"]})):
            api.post(f"/tasks/{task['id']}/abort")
        wait_until(lambda: not any(cluster["used"]["cpu"] for cluster in api.pages("/clusters")), 120)


def test_a_model_is_tuned_on_slurm_served_from_a_pod_and_answers_in_the_browser(api, k8s_lab, tmp_path):
    files = {path.name: path.read_text() for path in tour.example().iterdir() if path.is_file()}
    arguments = f"--model {tour.BASE_MODEL} --data facts.jsonl --lr 2e-3"
    with serving_git(tmp_path) as git, chromium(k8s_lab.host_address) as browser:
        git.commit("chat", files)
        api.put("/secrets/GIT_TOKEN", {"value": git.token})
        visitor = Visitor(browser, os.environ["CROSSDOCK_URL"]).sign_in(api)
        steps = Steps(visitor.page, Mouse(), patience=600)
        try:
            steps.save_draft("Fine-tune", git.url("chat"), "GIT_TOKEN", arguments, "As the code says")
            steps.enqueue("train-hpc")
            steps.go("Task", "Console")
            steps.see_in_console("step 1/13")
            steps.go("Task", "Scalars")
            steps.chart("loss").wait_for()
            steps.see_status("Completed")
            steps.go("Task", "Execution")
            steps.page.get_by_text("#SBATCH --gres=shard:2").wait_for()
            steps.deploy("serve-k8s", "transformers")
            shown = steps.chat(QUESTION, tour.TAUGHT)
        finally:
            visitor.page.screenshot(path=tmp_path / "last.png")

    assert streamed(shown)
    assert not visitor.faults
    clusters = [task["attempts"][-1]["cluster"] for task in map(_whole, api.pages("/tasks"))]
    assert clusters == ["k8s", "hpc"]


def _whole(task):
    return default_api().get(f"/tasks/{task['id']}")
