"""Lists and their filters, and the plain APIClient."""

from tests.clearml import raw
from tests.clearml.people import Person
from tests.harness.waiting import wait_until

FINDS = """
import hashlib, sys
from clearml import Task

def names(*args, **options):
    return [task["name"] for task in Task.query_tasks(*args, additional_return_fields=["name"], **options)]

def where(**task_filter):
    return names("Found", task_filter=task_filter)

loss = ".".join(hashlib.md5(name).hexdigest() for name in (b"loss", b"eval"))
say({
    "all": [task.name for task in Task.get_tasks(project_name="Found")],
    "one": Task.get_task(project_name="Found", task_name="run (1)").name,
    "pattern": names("Found", r"^run.*[12]"),
    "projects": names(["Found", "Found/below"], "1"),
    "any tag": names("Found", tags=["a", "b"]),
    "all tags": names("Found", tags=["__$all", "a", "b"]),
    "not": names("Found", tags=["-a"]),
    "unarchived": [task.name for task in Task.get_tasks(project_name="Found", allow_archived=False)],
    "status": where(status=["completed", "failed"]),
    "type": where(type=["testing"]),
    "parent": where(parent=sys.argv[1]),
    "text": where(search_text="WIDER"),
    "parameter": where(_all_={"fields": ["hyperparams.Args.a.lr.value"], "pattern": "^10$"}),
    "by parameter": where(order_by=["hyperparams.Args.a.lr.value"]),
    "by metric": where(order_by=[f"-last_metrics.{loss}.value"]),
    "page": where(order_by=["created"], page=1, page_size=2),
    "since": where(status_changed=[">2020-01-01", "<2021-01-01"]),
    "hidden": where(search_hidden=True, name="hidden"),
})
"""


def test_tasks_are_found_by_the_clients_filters(stack, ada, bob):
    def make(name, lr, project="Found", person=ada, **fields):
        project_id = raw.call(person, "projects.create", name=project)["id"]
        parameters = {"Args": {"a.lr": {"value": lr}}}
        return raw.started(person, name=name, project=project_id, hyperparams=parameters, **fields)

    first = make("run (1)", "10", tags=["a"])
    second = make("run 2", "9", tags=["a", "b"], parent=first, comment="a wider net")
    make("test 3", "1e-3", type="testing", system_tags=["archived"])
    make("hidden", "1", system_tags=["hidden"])
    make("below 1", "1", project="Found/below")
    make("run 1 of another team", "1", person=bob)
    for task_id, value in ((first, 2), (second, 1)):
        scalar = {"type": "training_stats_scalar", "metric": "loss", "variant": "eval", "iter": 0}
        raw.report(ada, scalar | {"task": task_id, "value": value})
    raw.call(ada, "tasks.completed", task=first)
    raw.call(ada, "tasks.failed", task=second)
    wait_until(lambda: stack.task(first, ada.api)["metrics"]["series"])

    assert ada.ask(FINDS, first) == {
        "all": ["test 3", "run 2", "run (1)"],
        "one": "run (1)",
        "pattern": ["run 2", "run (1)"],
        "projects": ["below 1", "run (1)"],
        "any tag": ["run 2", "run (1)"],
        "all tags": ["run 2"],
        "not": ["test 3"],
        "unarchived": ["run 2", "run (1)"],
        "status": ["run 2", "run (1)"],
        "type": ["test 3"],
        "parent": ["run 2"],
        "text": ["run 2"],
        "parameter": ["run (1)"],
        "by parameter": ["test 3", "run 2", "run (1)"],
        "by metric": ["run (1)", "run 2", "test 3"],
        "page": ["test 3"],
        "since": [],
        "hidden": ["hidden"],
    }


def test_the_api_client_works_with_projects_tasks_and_queues_and_is_told_what_is_not_supported(
    stack, ada, tmp_path
):
    leaver = Person(stack, tmp_path / "leaver", user="leaver")
    read = leaver.ask(
        """
        import sys, time, urllib3
        from clearml import Task
        from clearml.backend_api.session.client import APIClient, APIError

        def refusal(call, *args, **options):
            try:
                call(*args, **options)
            except APIError as error:
                return error.code, error.subcode, error.message

        client = APIClient()
        project = client.projects.create(name="Plain", description="first")
        client.projects.update(project=project.id, description="second")
        task = client.tasks.create(name="made", type="training", project=project.id)
        client.tasks.update(task=task.id, name="renamed")
        client.tasks.edit_hyper_params(task=task.id, hyperparams=[{"section": "A", "name": "b", "value": "1"}])
        client.tasks.edit_configuration(task=task.id, configuration=[{"name": "c", "value": "2"}])
        copy = client.tasks.clone(task=task.id, new_task_name="copy").id
        client.tasks.archive(tasks=[task.id])
        [queue] = client.queues.get_all()
        read = {
            "project": client.projects.get_by_id(project.id).description,
            "projects": [each.name for each in client.projects.get_all(name="^Pla")],
            "tasks": [(each.name, each.system_tags) for each in client.tasks.get_all(project=[project.id])],
            "copied": [client.tasks.get_hyper_params(tasks=[copy]).params[0]["hyperparams"][0]["value"],
                       client.tasks.get_configurations(tasks=[copy]).configurations[0]["configuration"][0]["value"]],
            "queue": [client.queues.get_by_id(queue.id).name, client.queues.get_num_entries(queue=queue.id).num],
            "deleted": client.tasks.delete(task=copy).deleted,
            "gone": refusal(client.tasks.get_by_id, copy)[:2],
            "unsupported": refusal(client.workers.register, worker="w"),
            "queues.create": refusal(client.queues.create, name="new")[2],
        }
        kept = Task.get_task(task.id)
        url, admin = sys.argv[1:]
        urllib3.request("DELETE", f"{url}/api/v1/members/leaver?team=red", headers={"Authorization": f"Bearer {admin}"})
        say(read | {"revoked": kept.set_name("late") or True})
        """,
        *(stack.url, stack.token),
        timeout=60,
    )
    code, subcode, message = read.pop("unsupported")
    assert (code, subcode) == (400, 0)
    assert "does not support ClearML's call workers.register" in message
    assert "set-up file" in read.pop("queues.create")
    assert read == {
        "project": "second",
        "projects": ["Plain"],
        "tasks": [["copy", []], ["renamed", ["archived"]]],
        "copied": ["1", "2"],
        "queue": ["local", 0],
        "deleted": True,
        "gone": [400, 101],
        "revoked": True,  # The script went on, and did not repeat its call for ever.
    }
    assert [task["name"] for task in ada.api.pages("/tasks", {"project": "Plain"})] == ["renamed"]
