"""What a task on a cluster may record of itself."""

import pytest

from crossdock.errors import Conflict

RECORDS = """
import os
from crossdock._api import Api
from crossdock._credentials import Credentials
from crossdock.errors import Conflict

api = Api(Credentials(os.environ["CROSSDOCK_URL"], os.environ["CROSSDOCK_TOKEN"], None))
own, found = os.environ["CROSSDOCK_TASK_ID"], {"configuration": {"net": {"value": "wide"}}}
for task_id, patch in ((own, found), (own, {"command": ["false"]}), (os.environ["OTHER"], found)):
    try:
        api.patch(f"/tasks/{task_id}", {"patch": patch})
        print("taken")
    except Conflict:
        print("refused")
"""


def test_only_its_own_attempt_records_a_running_tasks_configuration_and_none_changes_its_command(stack):
    other = stack.wait(stack.submit("import time; time.sleep(60)"), "running")["id"]
    task = stack.wait(stack.submit(RECORDS, env={"OTHER": other}), "completed")

    assert stack.console(task["id"])[-3:] == ["taken", "refused", "refused"]
    assert task["configuration"]["net"]["value"] == "wide"
    with pytest.raises(Conflict):
        stack.api.patch(f"/tasks/{other}", {"patch": {"configuration": {"net": {"value": "wide"}}}})
    stack.api.post(f"/tasks/{other}/abort")
