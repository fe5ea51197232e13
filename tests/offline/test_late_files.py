"""A model or an artifact that waits in a run's folder counts on nothing in the store."""

SCRIPT = """
task = Task.init()
pause()
Path("weights").write_text(task.id)
OutputModel(task, name=task.id).update_weights("weights")
"""


def test_files_that_were_sent_before_the_cut_may_be_collected_before_the_upload(stack, laptop):
    red = stack.api_for("red", "gil", "admin")
    laptop.env["CROSSDOCK_TOKEN"] = red.credentials.token
    script = laptop.start(SCRIPT)
    task_id = laptop.until_paused(script)
    laptop.link.cut_at = "POST /api/v1/models"
    script.communicate("\n", timeout=60)
    assert red.delete("/garbage", query={"grace": "0"})["files"]

    laptop.link.up = True
    laptop.offline("upload")

    (file,) = red.get("/models/{model_id}", model_id=f"{task_id}@v1")["files"]
    assert red.request("GET", "/files/{digest}", digest=file["digest"]).data.decode() == task_id


def test_an_artifact_that_was_sent_before_the_cut_may_be_collected_too(stack, laptop):
    red = stack.api_for("red", "gil", "admin")
    laptop.env["CROSSDOCK_TOKEN"] = red.credentials.token
    script = laptop.start(
        "task = Task.init()\nwhile not task.export_task()['command']: pass\n"
        "pause()\ntask.upload_artifact('id', task.id)"
    )
    task_id = laptop.until_paused(script)
    laptop.link.cut_at = "PATCH"
    script.communicate("\n", timeout=60)
    assert red.delete("/garbage", query={"grace": "0"})["files"]

    laptop.link.up = True
    laptop.offline("upload")

    digest = stack.task(task_id, red)["artifacts"]["id"]["file"]["digest"]
    assert red.request("GET", "/files/{digest}", digest=digest).data.decode() == task_id
