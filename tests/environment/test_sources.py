import subprocess
import sys

import pytest

from crossdock._environment.requirements import read_requirements
from crossdock.errors import Invalid
from crossdock_proto.code import Pins
from tests.harness.packages import serving_packages, write_files

PROJECT = '[project]\nname = "app"\nversion = "1"\nrequires-python = ">=3.9"\ndependencies = [{}]\n'
PACKAGE = PROJECT + '[build-system]\nrequires = ["setuptools"]\nbuild-backend = "setuptools.build_meta"\n'


def test_a_list_is_installed_and_recorded(node, index):
    attempt = node.prepare(requirements="alpha<2\n")
    assert (attempt.version("alpha"), attempt.version("beta"), attempt.run("alpha")) == ("1.0", "2.0", "1.0")
    assert attempt.run("python3", "-c", "import sys; print(sys.prefix)") == str(attempt.folder)
    assert Pins(**attempt.resolved).requirements.splitlines()[1:] == ["alpha==1.0", "beta==2.0"]
    assert list(attempt.folder.glob("lib/*/site-packages/alpha/__pycache__/*.pyc"))
    assert "Installed 2 packages" in attempt.log
    assert "alpha==1.0" not in attempt.log


@pytest.mark.parametrize("packages", [{}, {"requirements": ""}, {"requirements": "# none\ncrossdock>=0.1"}])
def test_with_nothing_to_install_python_is_the_nodes_own(node, packages):
    (node.folder / "python/bin/python3").unlink()
    attempt = node.prepare({"pyproject.toml": "[tool.ruff]\n"}, **packages)
    for name in ("python", "python3"):
        assert attempt.run(name, "-c", "import sys; print(sys.prefix)") == str(node.folder / "python")
    assert (attempt.resolved, attempt.outside) == (None, [])


def test_the_first_source_counts(node, index):
    files = {
        "r.txt": "alpha==1.0\nbeta==1.0",
        "requirements.txt": "beta==1.0",
        "job/pyproject.toml": "[tool.x]",
    }
    in_use = {"platform": "elsewhere", "requirements": "alpha==2.0"}

    def versions(files, **packages):
        attempt = node.prepare(files, "job", in_use=in_use, **packages)
        return attempt.version("alpha"), attempt.version("beta")

    assert versions(files, file="r.txt", requirements="beta") == ("1.0", "1.0")
    assert versions(files, requirements="beta") == (None, "2.0")
    assert versions(files) == (None, "1.0")
    assert versions({"job/train.py": ""}) == ("2.0", "2.0")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"])
def test_a_file_reads_the_same_however_it_was_saved(tmp_path, encoding):
    text = "alpha \\\r\n  >=1  # caf\u00e9\r\n\r\n-r more/b.txt\r\n"
    write_files(
        tmp_path, {"a.txt": text.encode(encoding), "more/b.txt": "beta\r-r ../more/b.txt".encode(encoding)}
    )
    assert read_requirements(tmp_path / "a.txt") == "alpha  >=1\nbeta\n"


def test_an_unreadable_file_is_named(node, tmp_path):
    assert "gone.txt" in node.prepare({"requirements.txt": "-r gone.txt"}).error
    with pytest.raises(Invalid, match="at most 1 MiB"):
        read_requirements(write_files(tmp_path, {"big": "a\n" * 2**20}) / "big")


def test_includes_and_constraints_count_and_so_do_changes_to_them(node, index):
    files = {
        "requirements.txt": "-r r/base.txt\r\n".encode("utf-16"),
        "r/base.txt": "\ufeff-c pins.txt\nalpha",
    }
    for version in ("1.0", "2.0"):
        attempt = node.prepare(files | {"r/pins.txt": f"beta=={version}\nunused==1"})
        assert attempt.version("beta") == version


def test_an_impossible_requirement_fails_with_uvs_words_and_leaves_nothing(node, index):
    error = node.prepare(requirements="alpha==3.0").error
    assert "no version of alpha==3.0" in error
    assert not list(node.cache.glob("environments/*/builds/*"))


def test_crossdock_never_comes_from_an_index(node, index):
    index.add("crossdock", "99")
    index.add("plugin", requires=["crossdock>=50"])
    for attempt in (
        node.prepare(requirements="plugin\nCrossdock[server]==99"),
        node.prepare({"pyproject.toml": PROJECT.format('"plugin", "crossdock"')}),
    ):
        assert attempt.version("plugin") == "1.0"
    assert not [path for path in index.requests if "crossdock" in path]


def test_a_projects_own_index_is_obeyed(node, index, tmp_path):
    with serving_packages(tmp_path / "own") as own:
        own.add("beta", "1.5")
        own.add("gamma")
        named = f'[[tool.uv.index]]\nname = "own"\nurl = "{own.url}"\n'
        explicit = named + 'explicit = true\n[tool.uv.sources]\nbeta = { index = "own" }\n'
        project = PROJECT.format('"alpha", "beta"') + explicit
        assert node.prepare({"pyproject.toml": project}).version("beta") == "1.5"
        default = PROJECT.format('"beta"') + named + "default = true\n"
        assert node.prepare({"pyproject.toml": default}).version("beta") == "1.5"
        assert node.prepare(requirements=f"-i {own.url}\nbeta").version("beta") == "1.5"
        assert node.prepare(requirements=f"--extra-index-url={own.url}\nbeta\ngamma").version("beta") == "2.0"


def test_a_lock_gives_the_versions_and_the_sites_mirror_the_files(node, index, tmp_path):
    project = write_files(tmp_path / "app", {"pyproject.toml": PROJECT.format('"alpha"')})
    with serving_packages(tmp_path / "laptop") as laptop:
        laptop.add_stock(index.folder)
        subprocess.run(
            ["uv", "lock", "-q", "--default-index", laptop.url], cwd=project, env=node.env, check=True
        )
    index.add("beta", "3.0")
    files = {path.name: path.read_bytes() for path in project.iterdir()} | {"requirements.txt": "beta==1.0"}
    assert node.prepare(files).version("beta") == "2.0"

    index.add("beta", "2.0", files={"beta/other.py": ""})
    node.cache = tmp_path / "another cache"
    assert "Hash mismatch" in node.prepare(files).error


@pytest.mark.parametrize(("modules", "listing"), [("src/app", {}), ("app", {"requirements.txt": "-e ."})])
def test_an_editable_project_is_imported_from_each_attempts_own_code(
    node, index, build_tools, modules, listing
):
    index.add_stock(build_tools)
    files = listing | {"pyproject.toml": PACKAGE.format('"beta"') + '[project.scripts]\napp = "app:main"\n'}
    module = "import beta\ndef main():\n    print({!r})"
    first = node.prepare(files | {f"{modules}/__init__.py": module.format("first")})
    second = node.prepare(files | {f"{modules}/__init__.py": module.format("second")})
    assert (first.run("app"), second.run("app")) == ("first", "second")
    assert (second.folder, second.outside) == (first.folder, [])
    assert "attempt" not in second.resolved["requirements"]


def test_a_project_that_cannot_be_built_is_still_importable(node, index):
    attempt = node.prepare(
        {"pyproject.toml": PACKAGE.format('"beta"'), "src/app.py": "from beta import VERSION"}
    )
    assert attempt.version("app") == "2.0"
    assert "put on the path instead" in attempt.log


@pytest.mark.slow
def test_a_local_package_is_built_again_only_when_it_changes(node, index, build_tools):
    index.add_stock(build_tools)
    files = {"requirements.txt": "./vendor/app", "vendor/app/pyproject.toml": PACKAGE.format("")}
    attempts = [node.prepare(files | {"vendor/app/app.py": f"VERSION = {n}"}) for n in (1, 2, 1)]
    assert [attempt.version("app") for attempt in attempts] == ["1", "2", "1"]
    assert attempts[2].outside == []


def test_a_clone_gets_the_very_environment_or_its_versions(node, index, tmp_path):
    first = node.prepare(requirements="alpha")
    index.add("beta", "3.0")
    clone = node.prepare(requirements="alpha", resolved=first.resolved)
    assert (clone.folder, clone.resolved, clone.outside) == (first.folder, first.resolved, [])

    node.cache = tmp_path / "another cluster"
    assert node.prepare(requirements="alpha", resolved=first.resolved).resolved == first.resolved
    assert node.prepare(requirements="alpha==1.0", resolved=first.resolved).version("alpha") == "1.0"


@pytest.mark.slow
def test_a_clone_keeps_the_commit_of_a_requirement_from_git(node, index, build_tools, git_server, tmp_path):
    index.add_stock(build_tools)
    commit = git_server.commit("app", {"pyproject.toml": PACKAGE.format(""), "app.py": "VERSION = 1"})
    node.env["TOKEN"] = git_server.token
    wanted = "app @ git+" + git_server.url("app").replace("//", "//me:${TOKEN}@") + "@main"
    first = node.prepare(requirements=wanted)
    assert commit in first.resolved["requirements"]
    assert git_server.token not in first.log + first.resolved["requirements"]
    git_server.commit("app", {"app.py": "VERSION = 2"})
    node.cache = tmp_path / "another cluster"
    assert node.prepare(requirements=wanted, resolved=first.resolved).version("app") == "1"


def test_pins_from_another_kind_of_machine_are_resolved_again(node, index):
    mac = {
        "platform": "darwin-arm64 cpython-312 cpu",
        "requirements": "alpha==2.0\nbeta==0.9\nappnope==1.0\n",
    }
    attempt = node.prepare(requirements="alpha", resolved=mac)
    assert attempt.log.endswith(
        "on darwin-arm64 cpython-312 cpu:\n  appnope: 1.0 -> none\n  beta: 0.9 -> 2.0"
    )


@pytest.mark.skipif(sys.platform == "darwin", reason="needs a machine that is not a Mac")
def test_packages_in_use_on_a_mac_keep_the_versions_that_exist_here(node, index):
    index.add("mlx", tag="py3-none-macosx_11_0_arm64")
    mac = {"platform": "darwin-arm64", "requirements": "alpha==1.0\nbeta==0.9\nmlx==1.0\n"}
    attempt = node.prepare(in_use=mac)
    assert [attempt.version(name) for name in ("alpha", "beta", "mlx")] == ["1.0", "2.0", None]
    assert "beta: 0.9 -> 2.0" in attempt.log
    assert "private" in node.prepare(in_use=mac | {"requirements": "alpha==1.0\nprivate==1.0"}).error


def test_the_packages_in_use_are_those_that_were_imported(node):
    node.ship("used", "1.2", files={"space/used.py": ""})
    node.ship("unused", "1.0", files={"space/unused.py": ""})
    node.ship("mine", "1.0", files={"mine-1.0.dist-info/direct_url.json": '{"url": "file:///home/me/mine"}'})
    node.ship("crossdock", "1.0", files={"sdk.py": ""})

    def in_use(imports):
        script = f"import {imports}\nfrom crossdock._environment.in_use import in_use\n"
        script += "print(in_use() and in_use()['requirements'])"
        return subprocess.check_output([node.python, "-c", script], env=node.env, text=True).split()

    assert in_use("space.used, mine, sdk") == ["used==1.2"]
    node.ship("urllib3", "2.0")
    assert in_use("json; __import__('urllib3')") == ["None"]
    assert in_use("urllib3") == ["urllib3==2.0"]
