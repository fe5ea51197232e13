"""On every kind of cluster, a command that knows nothing of Crossdock takes a dataset and is tracked."""

from crossdock._api import new_id
from crossdock._tracking.reading import reported_scalars
from tests.harness.packages import write_files
from tests.harness.waiting import wait_until


def test_a_shell_command_takes_a_dataset_and_has_its_curves_and_machine_recorded(site, tmp_path):
    stack, name = site.stack, new_id()
    write_files(tmp_path, {"rows.csv": "step,val_loss\n1,0.5\n2,0.25\n"})
    stack.cli("dataset", "push", tmp_path, "--name", name)
    command = ["sh", "-c", "cat data/rows.csv > metrics.csv; sleep 600"]
    task_id = site.submit(command, datasets=[{"name": name, "path": "data"}])

    def sampled():
        found = stack.api.get("/tasks/{task_id}/metrics", task_id=task_id, query={"machine": "true"})
        return {each["series"]: each["last"] for each in found["series"]}

    wait_until(lambda: {"node0/cpu_cores", "node0/memory_gib"} <= sampled().keys())
    stack.api.post("/tasks/{task_id}/abort", task_id=task_id)
    stack.wait(task_id, "aborted")

    assert 0 < sampled()["node0/memory_gib"] < 0.5
    assert reported_scalars(stack.api, task_id)["loss"]["val"]["y"] == [0.5, 0.25]
    [use] = stack.api.pages("/tasks/{task_id}/datasets", task_id=task_id)
    assert (use["name"], use["version"]) == (name, 1)
    stack.wait_released(task_id)
