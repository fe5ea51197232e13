"""The published files are current, and the SDK keeps to them."""

import ast
import json
import subprocess
import sys
from pathlib import Path

import pytest

import crossdock
from crossdock._runner import main as runner
from crossdock._task_record import TaskStatusEnum, TaskTypes
from crossdock_chassis.process import load_service
from crossdock_gateway import runner_archive
from crossdock_launching import bootstrap
from crossdock_proto import routes
from proto import generate

OPENAPI = json.loads((generate.FOLDER / "openapi.json").read_text())
METHODS = {"get": "get", "pages": "get", "post": "post", "put": "put", "patch": "patch", "delete": "delete"}


def sdk_calls():
    """Each call on an Api in the SDK's source: its method, its path and the names in its literal query."""
    for file in Path(crossdock.__file__).parent.rglob("*.py"):
        for call in ast.walk(ast.parse(file.read_text())):
            if not (isinstance(call, ast.Call) and isinstance(call.func, ast.Attribute)):
                continue
            words = [
                each.value
                for each in call.args[:2]
                if isinstance(each, ast.Constant) and isinstance(each.value, str)
            ]
            if call.func.attr == "request" and len(words) == 2:
                method, path = words[0].lower(), words[1]
            elif call.func.attr in METHODS and words and words[0].startswith("/"):
                method, path = METHODS[call.func.attr], words[0]
            else:
                continue
            queries = [
                each.value
                for each in call.keywords
                if each.arg == "query" and isinstance(each.value, ast.Dict)
            ]
            names = {key.value for query in queries for key in query.keys if key}
            for each in {path.replace("{service}", service) for service in routes.API_SERVICES}:
                yield method, routes.API + each, names


@pytest.mark.parametrize(("name", "content"), generate.files().items(), ids=lambda value: value[:20])
def test_a_published_file_is_current(name, content):
    assert (generate.FOLDER / name).read_text() == content, "run `make contracts`"


def test_every_call_of_the_sdk_is_in_the_openapi_file():
    calls = list(sdk_calls())
    assert len(calls) > 80
    for method, path, query in calls:
        assert method in OPENAPI["paths"].get(path, {}), (method, path)
        assert query <= {
            parameter["name"] for parameter in OPENAPI["paths"][path][method].get("parameters", [])
        }, path


def test_the_sdks_words_are_the_apis():
    schemas = OPENAPI["components"]["schemas"]
    assert list(TaskTypes) == schemas["TaskType"]["enum"]
    assert list(TaskStatusEnum) == schemas["TaskStatus"]["enum"]
    assert runner.NO_ROUTE == bootstrap.NO_ROUTE


@pytest.mark.parametrize("service", routes.API_SERVICES)
def test_the_gateway_forwards_each_route_to_the_service_that_has_it(service):
    paths = [
        path for path in load_service(service).make_app({}).openapi()["paths"] if path.startswith(routes.API)
    ]
    assert {routes.owner(path) for path in paths} == {service}


def test_the_runner_needs_nothing_but_python(tmp_path):
    (tmp_path / "runner.pyz").write_bytes(runner_archive.build().content)
    load = "import sys; sys.path.insert(0, 'runner.pyz'); import crossdock._runner.main; "
    load += "from crossdock import *; import urllib3"
    done = subprocess.run(
        [sys.executable, "-I", "-S", "-c", load], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.stderr.splitlines()[-1] == "ModuleNotFoundError: No module named 'urllib3'"
    assert done.stderr.count("File ") == 1
