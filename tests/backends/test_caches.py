"""Environments come from the site's mirror, once."""

from crossdock._api import new_id


def test_a_second_job_with_the_same_requirements_downloads_nothing(site):
    name = f"only_here_{new_id()[:8]}"
    wheel = site.index.add(name, "1.2")

    def run():
        task_id = site.submit(f"import {name}; {name}.main()", packages={"requirements": name})
        task = site.stack.wait(task_id, "completed")
        assert site.stack.console(task_id)[-1] == "1.2"
        return task

    first = run()
    assert wheel.name in site.index.downloads()
    assert "==1.2" in first["packages"]["resolved"]["requirements"]

    site.index.requests.clear()
    site.index.add(name, "2.0")
    second = run()
    assert site.index.requests == []
    assert second["attempts"][0]["job"] != first["attempts"][0]["job"]


def test_a_package_that_the_mirror_lacks_fails_the_task_before_it_runs(site):
    task_id = site.submit("print('ran')", packages={"requirements": "no-such-package"})
    failure = site.stack.wait(task_id, "failed")["failure"]

    assert failure["cause"] == "environment"
    assert "no-such-package" in failure["message"] + "".join(failure["last_lines"])
    assert "ran" not in site.stack.console(task_id)
