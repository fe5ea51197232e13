"""The three ways that a task gets its code."""

import hashlib
import json
import os

import pytest

from crossdock import Task
from crossdock.errors import Invalid, UnexpectedStatus
from tests.harness.packages import commit_files, git, write_files
from tests.harness.serving import acting_on

LIST_TREE = """
import hashlib, json, os, pathlib
files = [path for path in pathlib.Path().rglob("*") if path.is_file() and "__pycache__" not in path.parts]
print(json.dumps({str(p): [hashlib.sha256(p.read_bytes()).hexdigest(), os.access(p, os.X_OK)] for p in files}))
"""


@pytest.fixture(autouse=True)
def _signed_in(stack):
    with acting_on(stack):
        yield


def test_the_code_that_arrives_is_the_working_tree_byte_for_byte(stack, tmp_path):
    first = {
        "list.py": LIST_TREE,
        ".gitignore": "*.log\n",
        ".gitattributes": "* text=auto\n",
        "gone": "x",
        "edited": "1",
    }
    commit_files(tmp_path, first)
    commit = commit_files(tmp_path, {"unpushed": "2", "staged": "old"})
    write_files(tmp_path, {"staged": "in the index"})
    git(tmp_path, "add", "staged")
    changes = {
        "staged": "in the tree",
        "edited": "a\r\nb\r\n",
        "new/dätä.bin": os.urandom(5000),
        "run.sh": "#!/bin/sh\n",
    }
    write_files(tmp_path, changes | {"ignored.log": "no"})
    (tmp_path / "run.sh").chmod(0o755)
    (tmp_path / "gone").unlink()

    task = json.loads(stack.cli("run", "--wait", "--json", "--", "python", "list.py", cwd=tmp_path).stdout)

    names = {*first, *changes, "unpushed"} - {"gone"}
    assert json.loads(stack.console(task["id"])[-1]) == {
        name: [hashlib.sha256((tmp_path / name).read_bytes()).hexdigest(), name == "run.sh"] for name in names
    }
    assert (task["code"]["commit"], task["code"]["branch"]) == (commit, "main")
    assert "+in the tree" in task["code"]["diff"]


def test_a_snapshot_over_the_limit_is_refused_naming_the_largest_files(stack, tmp_path):
    write_files(tmp_path, {"train.py": ""})
    with (tmp_path / "weights.bin").open("wb") as weights:
        weights.truncate(2**30)
    refused = stack.cli("run", "--name", "too large", "--", "python", "train.py", cwd=tmp_path, check=False)

    assert refused.returncode == 1
    assert "weights.bin (1 GiB)" in refused.stderr
    assert Task.get_tasks(task_name="too large") == []


def test_a_private_repository_is_cloned_with_a_team_secret_and_a_clone_keeps_its_commit(
    stack, git_server, package_index, build_tools
):
    script = """
import argparse, os, tiny
parser = argparse.ArgumentParser()
parser.add_argument("--n", type=int, required=True)
print("v1", parser.parse_args().n + 1, tiny.VERSION, os.path.basename(os.getcwd()), "GIT_TOKEN" in os.environ)
"""
    commit = git_server.commit("private", {"jobs/train.py": script})
    package_index.add("tiny", "3.1")
    package_index.add_stock(build_tools)
    stack.cli("secret", "set", "GIT_TOKEN", input=git_server.token)

    task = Task.create(
        repo=git_server.url("private"),
        branch="main",
        working_directory="jobs",
        script="train.py",
        packages=["tiny"],
        argparse_args=[("n", "41")],
        repo_secret="GIT_TOKEN",
    )
    task.set_environment(
        {name: value for name, value in package_index.env.items() if name.startswith("PIP_")}
    )
    Task.enqueue(task, "local").wait_for_status(timeout=60)
    assert stack.console(task.id)[-1] == "v1 42 3.1 jobs False"
    assert task.export_task()["code"]["commit"] == commit

    git_server.commit("private", {"jobs/train.py": "print('v2')"})
    clone = Task.enqueue(Task.clone(task), "local")
    clone.wait_for_status(timeout=60)
    assert stack.console(clone.id)[-1] == "v1 42 3.1 jobs False"
    assert git_server.token not in json.dumps([clone.export_task(), stack.console(clone.id)])


def test_a_private_repository_with_no_secret_fails_with_the_cause(git_server):
    git_server.commit("private", {"train.py": ""})
    task = Task.enqueue(Task.create(repo=git_server.url("private"), script="train.py"), "local")

    with pytest.raises(UnexpectedStatus, match="secret"):
        task.wait_for_status(timeout=60)
    assert task.export_task()["failure"]["cause"] == "code"


def test_a_credential_in_a_repositorys_url_is_refused_and_not_repeated(git_server):
    with pytest.raises(Invalid, match="team secret") as refusal:
        Task.create(repo=git_server.url("private").replace("://", "://ada:hunter2@"), script="train.py")
    assert "hunter2" not in str(refusal.value)
