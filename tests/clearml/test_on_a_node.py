"""The client's settings, and how its scripts reach a node."""

import json
import re
import shlex

import pytest
import trustme
import urllib3

from crossdock_chassis.credentials import Credentials
from crossdock_clearml_bridge import scripts
from tests.clearml.people import Person, said
from tests.harness.packages import commit_files, git, write_files

TRAIN = """
import argparse, json, os
from pathlib import Path
from clearml import OutputModel, Task

parser = argparse.ArgumentParser()
parser.add_argument("--epochs", type=int, default=1)
parser.add_argument("--sizes", type=int, nargs="+", default=[1, 2])
parser.add_argument("--fast", action="store_true")
parser.add_argument("--note")
args = parser.parse_args()
task = Task.init("Nodes", "train")
settings = task.connect({"lr": 0.1})
print(f"sent {task.id}")
task.execute_remotely("local")
print("=" + json.dumps([vars(args), dict(settings)]))
Path("w.bin").write_text(task.id)
OutputModel(task=task, name="on a node").update_weights("w.bin")
"""


def sent(printed):
    return printed.partition("sent ")[2][:32]


def completed(person, task_id):
    """What it gave to `say`."""
    person.stack.wait(task_id, "completed", api=person.api)
    return said("\n".join(person.stack.console(task_id, person.api)))


def test_env_prints_exports_that_the_client_accepts(stack, ada):
    printed = stack.cli("clearml", "env", env={"CROSSDOCK_TOKEN": ada.token}).stdout
    exports = dict(word.split("=", 1) for word in shlex.split(printed) if "=" in word)
    assert printed.startswith("unset CLEARML_AUTH_TOKEN\n")
    assert ada.env.items() >= exports.items()
    assert exports.keys() >= {"CLEARML_API_HOST", "CLEARML_FILES_HOST", "CLEARML_WEB_HOST"}


def test_a_lone_script_runs_on_a_node_and_its_model_is_on_the_trace(ada):
    task_id = sent(printed := ada.run(TRAIN, "--epochs", "2", "--fast"))
    link = re.search(r"results page: (\S+)", printed)[1]
    assert urllib3.request("GET", link).url == f"/tasks/{task_id}/console"
    assert completed(ada, task_id) == [
        [{"epochs": 2, "sizes": [1, 2], "fast": True, "note": None}, {"lr": 0.1}]
    ]
    [model] = ada.api.pages("/models", {"task": task_id})
    assert model["traceparent"].split("-")[1] == ada.stack.task(task_id, ada.api)["traceparent"].split("-")[1]
    assert ada.token not in json.dumps(ada.stack.console(task_id, ada.api))


@pytest.mark.slow
def test_edits_of_our_cli_reach_the_script_with_their_types_and_no_warning(ada):
    task_id = sent(ada.run(TRAIN))
    completed(ada, task_id)
    edits = ["Args/epochs=3", "Args/sizes=[4]", "Args/fast=true", "Args/note=hi", "General/lr=0.5"]
    clone = ada.stack.cli(
        *("task", "clone", task_id, "--queue=local", "--json", *(f"--set={each}" for each in edits)),
        env={"CROSSDOCK_TOKEN": ada.token},
    )
    clone_id = json.loads(clone.stdout)["id"]
    assert completed(ada, clone_id) == [
        [{"epochs": 3, "sizes": [4], "fast": True, "note": "hi"}, {"lr": 0.5}]
    ]
    assert ada.stack.task(clone_id, ada.api)["warnings"] == []


@pytest.mark.slow
def test_a_checkout_runs_with_its_uncommitted_changes_and_one_with_no_remote_says_so(ada, tmp_path):
    script = """
        import words
        from clearml import Task
        task = Task.init("Nodes", "checkout")
        print(f"sent {task.id}")
        task.execute_remotely("local")
        say(words.WORD)
    """
    commit_files(ada.folder, {"words.py": "WORD = 'committed'\n", "script.py": "# Replaced by the test.\n"})
    write_files(ada.folder, {"words.py": "WORD = 'changed'\n"})
    assert "Give the checkout a remote" in ada.run(script, check=False)
    git(tmp_path, "clone", "--quiet", "--bare", ada.folder, "origin")
    git(ada.folder, "remote", "add", "origin", tmp_path / "origin")
    assert completed(ada, sent(ada.run(script))) == ["changed"]


@pytest.mark.slow
def test_a_private_repositorys_script_that_never_heard_of_clearml_gets_the_clients_patch(bob, git_server):
    plain = "import argparse\np = argparse.ArgumentParser()\np.add_argument('--n', type=int)\n"
    plain += "print(f'={p.parse_args().n + 1}')\n"
    git_server.commit("plain", {"src/plain.py": plain})
    bob.api.put("/secrets/GIT_127_0_0_1", {"value": git_server.token})
    good, bad = bob.ask(
        """
        import sys
        from clearml import Task
        def create():
            return Task.create(
                "Nodes", "from git", repo=sys.argv[1], branch="main", script="src/plain.py", working_directory="src",
                argparse_args=[("n", "41")],
            )
        good, bad = create(), create()
        bad.set_script(diff="# WARNING! git diff too large to store\\n")
        for task in (good, bad):
            Task.enqueue(task, "local")
        say([good.id, bad.id])
        """,
        git_server.url("plain"),
    )
    assert completed(bob, good) == [42]
    assert "uncommitted changes do not fit" in bob.stack.wait(bad, api=bob.api)["failure"]["message"]


@pytest.mark.slow
def test_any_task_with_the_package_gets_the_settings_unless_it_names_another_server(ada):
    script = "from clearml import Task; print(f'=\"{Task.init().id}\"')"
    own = "import json, os; print('=' + json.dumps(os.environ.get('CLEARML_API_SECRET_KEY')))"
    stated = {"api": ada.api, "packages": {"requirements": "clearml"}}
    task_id = ada.stack.submit(script, **stated)
    assert completed(ada, task_id) == [task_id]
    assert completed(
        ada, ada.stack.submit(own, env={"CLEARML_API_HOST": "http://localhost:1"}, **stated)
    ) == [None]


@pytest.mark.slow
def test_a_private_authority_is_trusted_at_both_ends_beside_a_sites_own(start_stack, bridged_setup, tmp_path):
    Credentials(tmp_path / "credentials", []).make()
    own = tmp_path / "credentials/s3"
    trustme.CA().cert_pem.write_to_path(tmp_path / "site.pem")
    secure = start_stack(
        bridged_setup,
        options=[f"--tls-cert={own}/tls.crt", f"--tls-key={own}/tls.key", f"--ca-file={own}/ca.crt"],
        env={"REQUESTS_CA_BUNDLE": str(tmp_path / "site.pem")},
    )
    note = secure.cli("clearml", "env", env={"REQUESTS_CA_BUNDLE": str(tmp_path / "site.pem")}).stderr
    assert "it must include" in note
    person = Person(secure, tmp_path / "ada")
    person.env = {name: value for name, value in person.env.items() if not name.endswith("_CA_BUNDLE")}
    completed(person, task_id := sent(person.run(TRAIN)))
    [model] = person.api.pages("/models", {"task": task_id})
    read = "import sys, clearml; say(open(clearml.Model(sys.argv[1]).get_local_copy()).read())"
    assert person.ask(read, model["id"]) == task_id


@pytest.mark.parametrize(
    ("entry_point", "binary", "command"),
    [
        ("my train.py", "python3.12", ["python", "my train.py"]),
        ("train.py --name 'a b'", "", ["python", "train.py", "--name", "a b"]),
        (
            "-m torch.distributed.run  train.py",
            "python",
            ["python", "-m", "torch.distributed.run", "train.py"],
        ),
        ("go.sh", "/bin/bash", ["/bin/bash", "go.sh"]),
        ("", "python3.11", []),
    ],
)
def test_an_entry_point_becomes_a_command(entry_point, binary, command):
    assert scripts.command(entry_point, binary) == command


@pytest.mark.parametrize(
    ("repository", "secret"),
    [
        ("https://git.example.org:8443/a/b.git", "GIT_GIT_EXAMPLE_ORG"),
        ("https://git-example.org/a", "GIT_GIT__EXAMPLE_ORG"),
        ("git@example.org:a/b.git", "GIT_SSH_EXAMPLE_ORG"),
        ("ssh://git@example.org:22/a", "GIT_SSH_EXAMPLE_ORG"),
        ("https://example_org/a", None),
        ("/srv/git/a", None),
    ],
)
def test_a_repositorys_host_names_its_secret(repository, secret):
    assert scripts.secret_name(repository) == secret
