"""How the web UI gets into a wheel, and what happens where it cannot."""

import os
import re
import shutil
import subprocess
import sys
import tarfile
import zipfile
from contextlib import contextmanager
from pathlib import Path

import pytest

from deploy.lab import web
from deploy.packaging import ui_hook
from tests.gateway.browsers import request

UV = Path(sys.executable).with_name("uv")
PYPROJECT = """
project = {name = "small", version = "1"}
[tool.hatch.build]
exclude = ["/services/gateway/crossdock_gateway/static/"]
hooks.custom.path = "ui_hook.py"
targets.wheel.packages = ["services/gateway/crossdock_gateway"]
"""
BUILDS = (
    f'[ "$1" != run ] || {{ /bin/mkdir -p ../{ui_hook.BUILT}; echo built > ../{ui_hook.BUILT}/index.html; }}'
)


def hatch(root, target, env):
    command = [sys.executable, "-m", "hatchling", "build", f"--target={target}"]
    return subprocess.run(command, cwd=root, env=env, capture_output=True, text=True)


def unpacked(sdist, folder):
    with tarfile.open(sdist) as archive:
        archive.extractall(folder, filter="data")
    return next(folder.iterdir())


class Project:
    """The real hook in a project that builds at once. Its node and npm are scripts, to show their faults."""

    def __init__(self, folder):
        self.root, self.programs = folder / "project", folder / "bin"
        for name, text in {
            "pyproject.toml": PYPROJECT,
            "web/main.ts": "first",
            "services/gateway/crossdock_gateway/__init__.py": "",
        }.items():
            (self.root / name).parent.mkdir(parents=True, exist_ok=True)
            (self.root / name).write_text(text)
        shutil.copy(ui_hook.__file__, self.root)
        self.programs.mkdir()

    def give(self, version, npm):
        for name, script in {"node": f"echo {version}", "npm": npm}.items():
            (self.programs / name).write_text(f"#!/bin/sh\n{script}\n")
            (self.programs / name).chmod(0o755)

    def build(self, wish="", target="wheel"):
        return hatch(self.root, target, {"PATH": str(self.programs), ui_hook.SWITCH: wish})

    def has_ui(self):
        with zipfile.ZipFile(next(self.root.glob("dist/*.whl"))) as wheel:
            return "crossdock_gateway/static/index.html" in wheel.namelist()


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


@pytest.mark.parametrize(
    ("version", "npm", "cause"),
    [
        (None, None, "there is no node on the PATH"),
        ("v18.20.4", BUILDS, "is v18.20.4"),
        ("v24.0.0", "echo no registry; exit 1", "`npm ci` failed:\nno registry"),
    ],
)
def test_a_ui_that_cannot_be_built_is_left_out_unless_it_is_required(project, version, npm, cause):
    if version:
        project.give(version, npm)
    built = project.build()
    assert (built.returncode, cause in built.stderr, project.has_ui()) == (0, True, False)
    refused = project.build("require")
    assert (refused.returncode, cause in refused.stderr) == (1, True)


def test_the_ui_is_built_apart_from_the_checkout_unless_it_is_skipped(project):
    project.give("v20.19.0", BUILDS)
    assert (project.build().returncode, project.has_ui()) == (0, True)
    assert not (project.root / ui_hook.BUILT).exists()
    assert (project.build("skip").returncode, project.has_ui()) == (0, False)
    assert "it takes auto, require or skip" in project.build("yes").stderr


def test_an_sdists_ui_needs_no_node_until_its_sources_change(project, tmp_path):
    project.give("v22.13.0", BUILDS)
    project.build(target="sdist")
    project.root = unpacked(next(project.root.glob("dist/*.tar.gz")), tmp_path / "sdist")
    (project.programs / "node").unlink()
    assert (project.build("require").returncode, project.has_ui()) == (0, True)
    (project.root / "web/main.ts").write_text("second")
    assert (project.build().returncode, project.has_ui()) == (0, False)


@pytest.mark.parametrize(
    ("limit", "step", "cause"),
    [("_PING_TIME", "ping", "registry does not answer"), ("_STEP_TIME", "ci", "`npm ci` took over")],
)
def test_an_npm_that_hangs_is_given_up(project, tmp_path, monkeypatch, limit, step, cause):
    project.give("v24.0.0", f'[ "$1" = {step} ] && /bin/sleep 600')
    monkeypatch.setenv("PATH", str(project.programs))
    monkeypatch.setattr(ui_hook, limit, 0.2)
    with pytest.raises(ui_hook.CannotBuild, match=cause):
        ui_hook.build_apart(project.root, tmp_path / "scratch", patient=False)


@pytest.fixture
def without_node(tmp_path):
    """An environment with every program of this one but Node's."""
    folder = tmp_path / "programs"
    folder.mkdir()
    for place in reversed(os.get_exec_path()):
        for program in Path(place).glob("*"):
            if program.name not in ("node", "nodejs", "npm"):
                (folder / program.name).unlink(missing_ok=True)
                (folder / program.name).symlink_to(program)
    return {name: value for name, value in os.environ.items() if not name.startswith("CROSSDOCK_")} | {
        "PATH": str(folder)
    }


@contextmanager
def installed_and_up(origin, folder, env):
    """Yields the sign-in link that `crossdock up` prints."""
    venv, home = folder / "venv", folder / "home"
    subprocess.run([UV, "venv", "--quiet", "--python", sys.executable, venv], check=True)
    # uv would otherwise reuse a wheel that it built from this commit with Node at hand.
    install = [UV, "pip", "install", "--quiet", "--refresh-package=crossdock", "--python", venv]
    subprocess.run([*install, f"crossdock[server] @ {origin}"], env=env, check=True)
    try:
        up = [venv / "bin/crossdock", "up", "--detach", "--home", home]
        printed = subprocess.run(
            up, cwd=folder, env=env, check=True, stdout=subprocess.PIPE, text=True
        ).stdout
        yield re.search(r"http\S+#link=\S+", printed)[0]
    finally:
        subprocess.run([venv / "bin/crossdock", "down", "--home", home], cwd=folder, env=env, check=True)


@pytest.mark.slow
@pytest.mark.timeout(900)
def test_a_wheel_made_from_the_sdist_carries_a_ui_that_signs_in(
    nats_on_path, without_node, page, tmp_path, pytestconfig
):
    listed = ["git", "ls-files", "--cached", "--others", "--exclude-standard", "-z"]
    names = subprocess.check_output(listed, cwd=pytestconfig.rootpath, text=True).split("\0")
    for name in filter(None, names):
        (tmp_path / "clone" / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(pytestconfig.rootpath / name, tmp_path / "clone" / name)
    required = {ui_hook.SWITCH: "require"}
    made = hatch(tmp_path / "clone", "sdist", web.with_node() | required)
    assert made.returncode == 0, made.stderr
    source = unpacked(next(tmp_path.glob("clone/dist/*.tar.gz")), tmp_path / "sdist")
    made = hatch(source, "wheel", without_node | required)
    assert made.returncode == 0, made.stderr

    with installed_and_up(next(source.glob("dist/*.whl")).as_uri(), tmp_path, without_node) as link:
        with page.expect_response("**/api/v1/whoami") as whoami:
            page.goto(link)
        assert whoami.value.json()["name"] == "admin"
        page.get_by_role("link", name="Models").first.wait_for()


@pytest.mark.slow
@pytest.mark.timeout(900)
def test_an_install_from_git_with_no_node_works_and_says_how_to_add_the_ui(
    nats_on_path, without_node, tmp_path, pytestconfig
):
    with installed_and_up(f"git+{pytestconfig.rootpath.as_uri()}", tmp_path, without_node) as link:
        assert b"web UI is not installed" in request("GET", link).data
        listing = subprocess.run(
            ["sh", "-c", ". home/env && venv/bin/crossdock whoami"],
            cwd=tmp_path,
            capture_output=True,
            text=True,
        )
        assert listing.stdout.startswith("admin, ")
