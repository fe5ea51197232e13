"""Users' text stays text, and no token or secret shows, on every kind of cluster."""

import json

from crossdock._api import new_id
from tests.harness.packages import write_files
from tests.harness.waiting import wait_until

AWKWARD = 'it\'s "$(touch pwned)" `id` $HOME $(HOSTNAME) %j {{command}}\n#SBATCH --partition=nope\n\\ é'

ECHO = """
import argparse, json, os, sys
parser = argparse.ArgumentParser()
parser.add_argument("--prompt")
parser.add_argument("word")
print(json.dumps({**vars(parser.parse_args()), "variable": os.environ["NOTE"], "files": os.listdir()}))
"""


def test_quotes_substitutions_newlines_and_directives_arrive_as_they_were_written(site, tmp_path):
    write_files(tmp_path, {"echo.py": ECHO})
    options = ["--queue", site.queue, "--name", AWKWARD, "--project", AWKWARD, "--env", f"NOTE={AWKWARD}"]
    first = site.stack.cli("run", *options, "--", "python", "echo.py", AWKWARD, cwd=tmp_path).stdout.strip()
    assert site.stack.wait(first, "completed")["name"] == AWKWARD

    clone = site.stack.cli(
        "task", "clone", first, "--set", f"Args/prompt={AWKWARD}", "--queue", site.queue, "--wait"
    )
    seen = json.loads(clone.stdout.splitlines()[-1])
    assert seen == {"prompt": AWKWARD, "word": AWKWARD, "variable": AWKWARD, "files": ["echo.py"]}


def test_no_token_or_secret_is_in_the_job_a_command_line_or_the_console(site):
    secret, marker = f"hunter2-{new_id()}", new_id()
    site.stack.cli("secret", "set", "API_KEY", input=secret + "\n")
    code = """
import os, time
token, key = os.environ["CROSSDOCK_TOKEN"], os.environ["API_KEY"]
print("plain", token, key)
print("reversed", token[::-1], key[::-1])
time.sleep(600)
"""
    task_id = site.submit(["python", "-c", code, marker], secrets=["API_KEY"])
    [line] = wait_until(lambda: [line for line in site.stack.console(task_id) if line.startswith("reversed")])
    token, key = (word[::-1] for word in line.split()[1:])
    [attempt] = wait_until(lambda: [each for each in site.stack.task(task_id)["attempts"] if each["job"]])

    assert key == secret
    assert site.processes(marker)
    shown = {
        "the job": site.job_as_submitted(attempt),
        "its record": site.stack.cli("task", "show", task_id, "--job").stdout,
        "the task": json.dumps(site.stack.task(task_id)),
        "the console": "\n".join(site.stack.console(task_id)),
        "the services' log": (site.stack.home / "logs/crossdock.log").read_text(),
    }
    assert all(shown.values())
    for hidden in (token, secret, site.stack.token):
        assert [place for place, text in shown.items() if hidden in text] == []
        assert site.processes(hidden) == []
    site.stack.cli("task", "abort", task_id)
