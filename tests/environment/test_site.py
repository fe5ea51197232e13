import subprocess
import sys

import pytest

from crossdock._environment import pip_settings
from deploy.lab import mirror
from tests.harness.packages import build_wheel, serving_packages, write_files


def test_pips_files_and_variables_are_obeyed(node, index, tmp_path):
    build_wheel(tmp_path / "one", "gamma")
    build_wheel(tmp_path / "two", "delta")
    settings = f"""\ufeff[global]
index_url = {index.url}
constraint = {tmp_path}/overridden.txt
find-links =
    {tmp_path}/one
    {tmp_path}/absent
    {tmp_path}/two
[install]
constraint = {tmp_path}/caps.txt
"""
    write_files(
        tmp_path, {"home/.config/pip/pip.conf": settings, "caps.txt": "beta<2", "caps2.txt": "alpha<2"}
    )
    write_files(tmp_path, {"python/pip.conf": "[global]\nextra-index-url = file:///absent/simple"})
    node.env = {name: value for name, value in node.env.items() if not name.startswith("PIP_")}
    attempt = node.prepare(requirements="alpha\ngamma\ndelta")
    assert [attempt.version(name) for name in ("alpha", "beta", "gamma", "delta")] == [
        "2.0",
        "1.0",
        "1.0",
        "1.0",
    ]

    node.env["PIP_CONSTRAINT"] = str(tmp_path / "caps2.txt")
    attempt = node.prepare(requirements="alpha")
    assert (attempt.version("alpha"), attempt.version("beta")) == ("1.0", "2.0")


def test_a_site_with_no_index_is_never_dialled_out_from(node, index):
    node.env |= {"PIP_NO_INDEX": "true", "PIP_FIND_LINKS": str(index.folder)}
    assert node.prepare(requirements="alpha").version("alpha") == "2.0"
    assert index.requests == []


@pytest.fixture
def no_uv(node):
    node.env["PATH"] = str(node.folder / "nothing")


@pytest.mark.usefixtures("no_uv")
def test_uv_is_fetched_once_from_a_private_mirror_whose_password_is_kept_quiet(node, build_tools, tmp_path):
    with serving_packages(tmp_path / "private", login="me:s3cret") as private:
        private.add_stock(build_tools)
        private.add("alpha")
        node.env |= private.env
        attempts = [node.prepare(requirements=text) for text in ("alpha", "alpha>0", "absent")]
    assert attempts[1].version("alpha") == "1.0"
    assert [name.partition("-")[0] for name in private.downloads()] == ["uv", "alpha"]
    assert "absent" in attempts[2].error
    assert "s3cret" not in repr([(attempt.log, attempt.resolved, attempt.error) for attempt in attempts])
    assert not any(b"s3cret" in path.read_bytes() for path in node.cache.rglob("*") if path.is_file())


@pytest.mark.usefixtures("no_uv")
def test_a_node_that_can_get_no_uv_says_what_to_do(node, index):
    error = node.prepare(requirements="alpha").error
    assert f"{index.url}/uv/" in error
    assert "Put uv on the node's PATH" in error


def test_an_index_that_is_down_is_named_without_its_password(node, tmp_path):
    with serving_packages(tmp_path / "down", login="me:s3cret") as down:
        node.env |= down.env | {"PIP_RETRIES": "0"}
    error = node.prepare(requirements="alpha").error
    assert error.startswith("Unavailable")
    assert down.url.partition("@")[2] in error
    assert "s3cret" not in error


def test_what_the_image_ships_is_not_installed_again(node, index):
    node.env["CROSSDOCK_IMAGE"] = "example/torch:1"
    starter = {"torch/run.py": "def main():\n    import alpha; alpha.main()"}
    node.ship(
        "torch",
        "2.8.0a0+nv25",
        requires=["beta", "cudnn"],
        files=starter,
        scripts={"torchrun": "torch.run:main"},
    )
    node.ship("beta", "1.0")
    node.ship("gamma", "1.0")
    index.add("gamma", "2.0")
    index.add("torch", "2.9.0")
    index.add("trainer", requires=["torch>=2.9"])
    attempt = node.prepare(requirements="torch==2.9.0\nnvidia-cublas-cu12==1.0\ntrainer\nalpha\ngamma>=2")

    assert [attempt.version(name) for name in ("torch", "beta", "gamma")] == ["2.8.0a0+nv25", "1.0", "2.0"]
    assert sorted(name.partition("-")[0] for name in index.downloads()) == ["alpha", "gamma", "trainer"]
    assert attempt.run("torchrun") == "2.0"
    assert "torch==2.8.0a0+nv25" in attempt.resolved["requirements"]
    assert (node.site / "gamma/__init__.py").exists()


def test_a_plain_nodes_packages_do_not_leak_in_unless_it_has_torch(node, index):
    node.ship("gamma", "1.0")
    assert node.prepare(requirements="beta").version("gamma") is None
    node.ship("torch", "2.0+cpu")
    index.add("torch", "3.0+cpu")
    assert node.prepare(requirements="torch").version("torch") == "2.0+cpu"
    assert node.prepare(requirements="torch>=3").version("torch") == "3.0+cpu"


@pytest.mark.skipif(sys.platform != "linux", reason="torch has one build for this system")
class TestTorch:
    @pytest.fixture(autouse=True)
    def cuda_builds(self, index):
        index.add("nvidia-cublas-cu12")
        index.add("trainer", requires=["torch>=2"])
        for version in ("2.1.0", "2.2.0"):
            index.add("torch", version, requires=["nvidia-cublas-cu12"])
            index.add("torchvision", version, requires=[f"torch=={version}"])

    @pytest.mark.parametrize("wanted", ["torch", "trainer", "torch==2.1.0\nnvidia-cublas-cu12==1.0"])
    def test_with_no_gpu_the_sites_cpu_build_is_taken(self, node, index, tmp_path, wanted):
        node.env["PIP_FIND_LINKS"] = str(build_wheel(tmp_path / "wheels", "torch", "2.1.0+cpu").parent)
        assert node.prepare(requirements=wanted).version("torch") == "2.1.0+cpu"
        assert not [name for name in index.downloads() if not name.startswith("trainer")]

    @pytest.mark.parametrize("wanted", ["torch>=2.2", "torchvision"])
    def test_a_cpu_build_that_does_not_fit_is_passed_over(self, node, index, wanted):
        index.add("torch", "2.1.0+cpu")
        attempt = node.prepare(requirements=wanted)
        assert attempt.version("torch") == "2.2.0"
        assert "Found no CPU build" in attempt.log

    def test_a_task_that_is_given_a_gpu_gets_the_cuda_build(self, node, index):
        index.add("torch", "2.2.0+cpu")
        node.env["PRETENDED_GPU_DEVICE"] = str(node.folder)
        assert node.prepare(requirements="torch").version("torch") == "2.2.0+cpu"
        node.env["CUDA_VISIBLE_DEVICES"] = "0"
        assert node.prepare(requirements="torch").version("torch") == "2.2.0"
        assert node.prepare(requirements="torch==2.2.0+cpu").version("torch") == "2.2.0+cpu"

    def test_a_lock_made_for_cuda_takes_the_cpu_build_of_its_release(self, node, index, tmp_path):
        project = '[project]\nname = "a"\nversion = "1"\nrequires-python = ">=3.9"\ndependencies = ["torch"]'
        folder = write_files(tmp_path / "app", {"pyproject.toml": project})
        subprocess.run(
            ["uv", "lock", "-q", "--default-index", index.url], cwd=folder, env=node.env, check=True
        )
        index.add("torch", "2.2.0+cpu")
        attempt = node.prepare({path.name: path.read_bytes() for path in folder.iterdir()})
        assert (attempt.version("torch"), attempt.version("nvidia_cublas_cu12")) == ("2.2.0+cpu", None)

    def test_pytorchs_index_is_asked_last_and_only_for_torch(self, node, index, tmp_path):
        with serving_packages(tmp_path / "makers") as makers:
            node.env["CROSSDOCK_TORCH_CPU_INDEX"] = makers.url
            makers.add("torch", "2.1.0+cpu", requires=["beta"])
            makers.add("torchvision", "2.1.0+cpu", requires=["torch==2.1.0"])
            makers.add("beta", "9.0")
            assert node.prepare(requirements="alpha").version("beta") == "2.0"
            assert makers.requests == []
            first = node.prepare(requirements="torchvision")
            assert [first.version(name) for name in ("torch", "torchvision", "beta")] == ["2.1.0+cpu"] * 2 + [
                "2.0"
            ]
            node.cache = tmp_path / "another cluster"
            assert (
                node.prepare(requirements="torchvision", resolved=first.resolved).resolved == first.resolved
            )
            assert node.prepare(requirements="torch==2.1.0+cpu").version("torch") == "2.1.0+cpu"
        assert node.prepare(requirements="trainer").version("torch") == "2.2.0"


def test_a_mirror_is_stocked_once_with_uv_and_the_cpu_torch(index, tmp_path, monkeypatch):
    for name, version in (("uv", "1.0"), ("torch", "2.1.0+cpu"), ("torch", "2.2.0")):
        index.add(name, version)
    for name, value in index.env.items():
        monkeypatch.setenv(name, value)
    mirror.stock(tmp_path / "stock", "alpha", "torch")
    stocked = sorted(wheel.name.partition("-py3")[0] for wheel in (tmp_path / "stock").glob("*.whl"))
    assert stocked == ["alpha-2.0", "beta-2.0", "torch-2.1.0+cpu", "uv-1.0"]
    index.requests.clear()
    mirror.stock(tmp_path / "stock", "torch", "alpha")
    assert index.requests == []


def test_with_no_index_set_the_default_of_pip_is_searched(monkeypatch):
    monkeypatch.delenv("UV_INDEX", raising=False)
    [page] = pip_settings.PipSettings().pages("uv")
    assert page.startswith("https://")
    assert page.endswith("/simple/uv/")
