"""A function is sent with what it uses, or refused with what it lacks."""

import functools
import logging
import os.path as paths
import re
import subprocess
import sys
import threading
import xml.dom.minidom
from collections import OrderedDict as Ordered
from dataclasses import dataclass
from os import environ
from pathlib import Path
from typing import TYPE_CHECKING

import psutil
import pytest

from crossdock import PipelineController, Task
from crossdock._runs.plain import plain
from crossdock._runs.shipping import ship
from crossdock.errors import Invalid
from tests.pipelines import steps

if TYPE_CHECKING:
    import decimal

SCALE = 2
WORDS = {"b", "a"}
PATTERN = re.compile("a+", re.IGNORECASE)
FOLDER = Path("/data")
LOG = logging.getLogger("steps")
LOCK = threading.Lock()
API_KEY = "a value\\ of some\nlength"


@dataclass
class Base:
    size: int = 2


class Derived(Base):
    def twice(self):
        return even(self.size)


def even(number):
    return number == 0 or not even(number - 1)


@functools.cache
def uses_much(unused: "decimal.Decimal | None" = None, scale=SCALE):
    LOG.debug("here")
    document = xml.dom.minidom.parseString("<a/>").documentElement.tagName
    facts = [
        sorted(WORDS),
        bool(PATTERN.match("A")),
        paths.basename(FOLDER),
        Derived().twice(),
        Ordered(a=1)["a"],
    ]
    return [*facts, document, scale, "PATH" in environ, Task.TaskTypes.qc.value]


def outcome(function):
    code = f"{ship(function).source}\nprint(repr({function.__name__}()))"
    return subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True, cwd="/"
    ).stdout


def test_a_function_takes_along_the_imports_constants_functions_and_classes_that_it_uses():
    assert outcome(uses_much) == f"{uses_much()!r}\n"
    assert "from crossdock import Task\n" in ship(uses_much).source
    assert "LOCK" not in ship(uses_much).source


def test_an_inner_function_keeps_its_closure_and_its_texts():
    factor = 7

    def inner():
        return (
            """a
  b
        c"""
            * factor
        )

    assert outcome(inner) == f"{inner()!r}\n"


def test_values_that_the_script_changed_after_a_definition_are_the_ones_sent(monkeypatch):
    class Settings:
        rate = 0.1

    def reads(scale=SCALE):
        return Settings.rate, scale, SCALE

    Settings.rate = 0.5
    monkeypatch.setitem(globals(), "SCALE", 9)
    assert outcome(reads) == "(0.5, 2, 9)\n"


def added(function, arguments=None, **options):
    pipe = PipelineController("shipping")
    pipe.add_function_step("step", function, arguments, **options)
    return pipe._steps[0]


def test_its_packages_are_those_that_it_imports_unless_they_are_named():
    def imports():
        from yaml import safe_load

        return safe_load, psutil, re

    pins = added(imports)["patch"]["packages"]["in_use"]["requirements"]
    assert [line.partition("==")[0] for line in pins.split()] == ["psutil", "pyyaml"]
    assert added(imports, packages=["six"])["patch"] == {"packages": {"requirements": "six"}}
    assert added(even, {"number": 1})["patch"] == {}


def locks():
    return LOCK


def leaks():
    return API_KEY


def needs_what_is_absent():
    import no_such_package  # noqa: F401


def doubling(function):
    def wrapper():
        return 2 * function()

    return wrapper


@doubling
def hidden():
    return 3


def needs_own_code():
    return steps.ran


def needs_a_later_name():
    return later  # noqa: F821


@pytest.mark.parametrize(
    ("function", "arguments", "message"),
    [
        (lambda: 1, {}, "not a function made with `def`"),
        (print, {}, "not a function made with `def`"),
        (locks, {}, 'uses "LOCK", a lock, which cannot be sent'),
        (leaks, {}, "holds the value of SOME_TOKEN"),
        (even, {"number": [API_KEY]}, "holds the value of SOME_TOKEN"),
        (functools.cache(even), {"number": 1}, "was wrapped after its definition"),
        (hidden, {}, "Give its wrapper @functools.wraps"),
        (needs_what_is_absent, {}, '"no_such_package", which is not installed here'),
        (needs_own_code, {}, '"tests.pipelines.steps", which is your own code'),
        (needs_a_later_name, {}, '"later", which is not defined yet'),
        (even, {"count": 1}, "function_kwargs do not fit even"),
        (even, {"number": LOCK}, "JSON cannot hold a lock"),
        (even, {"number": float("nan")}, "JSON cannot hold nan"),
    ],
)
def test_what_could_not_run_on_a_node_is_refused_at_once(function, arguments, message, monkeypatch):
    monkeypatch.setenv("SOME_TOKEN", API_KEY)
    with pytest.raises(Invalid, match=re.escape(message)) as refusal:
        added(function, arguments)
    assert API_KEY not in str(refusal.value)


def test_only_what_json_gives_back_unchanged_is_stored_as_json():
    import numpy

    assert plain({"a": [1, None, numpy.float32(0.5)]}, exact=True) == {"a": [1, None, 0.5]}
    for changed_by_json in ((1, 2), {1: 2}, numpy.zeros(2), float("inf"), [Path()], Ordered(a=1)):
        with pytest.raises(TypeError):
            plain(changed_by_json, exact=True)


@pytest.mark.slow
def test_a_function_runs_among_its_folders_modules_with_its_packages(signed_in, tmp_path):
    (tmp_path / "sums.py").write_text("TOTAL = '${6}'")

    def total():
        import six
        import sums

        return [sums.TOTAL, six.__name__]

    pipe = PipelineController("with code")
    pipe.add_function_step("total", total, {}, ["out"], repo=tmp_path, packages=["six"])
    pipe.start("local").wait(120)
    assert steps.result(pipe, "total") == ["${6}", "six"]
