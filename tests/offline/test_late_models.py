"""A model that waits in a run's folder counts on nothing in the store."""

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
