"""A list takes its cursor as it gives it."""

import json

import pytest

from crossdock.errors import Invalid
from proto import generate


def test_every_cursor_is_declared_as_text():
    paths = json.loads((generate.FOLDER / "openapi.json").read_text())["paths"]
    types = {
        option["type"]
        for methods in paths.values()
        for route in methods.values()
        for parameter in route.get("parameters", ())
        if parameter["name"] == "cursor"
        for option in parameter["schema"].get("anyOf", [parameter["schema"]])
    }
    assert types == {"string", "null"}


@pytest.mark.parametrize("path", ["/projects", "/models", "/tasks", "/services/scheduler/dead-letters"])
def test_a_cursor_that_is_no_position_is_refused(stack, path):
    assert "items" in stack.api.get(path, query={"cursor": "1"})
    for cursor in ("nonsense", "-1", str(2**63)):
        with pytest.raises(Invalid, match="cursor"):
            stack.api.get(path, query={"cursor": cursor})
