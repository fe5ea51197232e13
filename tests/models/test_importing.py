"""Importing from a folder, and from a stand-in Hub through the real library."""

import json
import shutil
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from hashlib import sha256
from pathlib import Path

import pytest

from crossdock import InputModel, errors
from crossdock._api import new_id
from crossdock._models.choosing import choose
from tests.models.hub import TOKEN, Hub

FILES = {
    "config.json": b"{}",
    "model.safetensors": b"safe",
    "pytorch_model.bin": b"pickled",
    ".gitattributes": b"*",
}
TRY_EACH = """
import sys
from crossdock import InputModel, errors
for url in sys.argv[1:]:
    try:
        print("v%d" % InputModel.import_model(url).version)
    except errors.CrossdockError as error:
        print(type(error).__name__, error)
"""


@pytest.fixture
def hub(tmp_path):
    """The library reads its settings when it is imported, so each use is a process of its own."""
    with Hub() as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        server.env = {
            "HF_ENDPOINT": server.url,
            "HF_TOKEN": TOKEN,
            "HF_HOME": str(tmp_path / "hf"),
            "HF_HUB_CACHE": str(tmp_path / "hf" / "hub"),
            "HF_HUB_OFFLINE": "0",
            "HF_HUB_DISABLE_TELEMETRY": "1",
        }
        yield server
        server.shutdown()


def test_a_hub_model_is_pinned_to_its_commit_and_imported_once(stack, user, hub):
    name = f"org/{new_id()}"
    commit = hub.commit(name, FILES)

    done = stack.cli("model", "import", f"hf://{name}", "--json", env=hub.env)

    model = json.loads(done.stdout)
    assert model["source"] == {
        "uri": f"hf://{name}",
        "commit": commit,
        "revision": None,
        "license": "apache-2.0",
    }
    assert sorted(hub.downloads) == [(commit, "config.json"), (commit, "model.safetensors")]
    assert "Left out as other formats of the weights: pytorch_model.bin" in done.stderr
    assert Path(InputModel(f"{name}@v1").get_local_copy(), "model.safetensors").read_bytes() == b"safe"

    shutil.rmtree(hub.env["HF_HOME"])
    hub.downloads.clear()
    later = hub.commit(name, FILES | {"model.safetensors": b"better"}, "refs/pr/1")
    urls = (f"hf://{name}", f"hf://{name}@{commit}", f"hf://{name}@refs/pr/1")
    assert stack.python("-c", TRY_EACH, *urls, env=hub.env).stdout.split() == ["v1", "v1", "v2"]
    assert {revision for revision, _ in hub.downloads} == {later}


def test_importing_again_repairs_a_damaged_file_and_fetches_no_other(stack, user, hub):
    name, weights = f"org/{new_id()}", new_id().encode()
    commit = hub.commit(name, FILES | {"model.safetensors": weights})
    model_id = stack.cli("model", "import", f"hf://{name}", env=hub.env).stdout.strip()
    next(stack.home.glob(f"data/**/sha256/*/{sha256(weights).hexdigest()}")).write_bytes(weights[::-1])
    with pytest.raises(errors.CrossdockError, match="came back damaged"):
        InputModel(model_id).get_local_copy()
    shutil.rmtree(hub.env["HF_HOME"])
    hub.downloads.clear()

    assert stack.cli("model", "import", f"hf://{name}", env=hub.env).stdout.strip() == model_id

    assert hub.downloads == [(commit, "model.safetensors")]
    assert Path(InputModel(model_id).get_local_copy(), "model.safetensors").read_bytes() == weights


def test_what_the_hub_cannot_give_is_explained_without_the_token(stack, hub):
    hub.commit("org/model", FILES)
    hub.commit("org/escaping", {"../outside": b"x"})
    hub.commit("org/damaged", FILES)
    hub.damaged.add("org/damaged")
    expected = {
        "hf://org/absent": "NotFound the Hub has no model org/absent. If it is private, set HF_TOKEN",
        "hf://org/model@nope": 'NotFound org/model has no branch, tag or commit "nope"',
        "hf://org/gated": "Forbidden org/gated is gated",
        "hf://org/echo": "Unavailable org/echo cannot be fetched from the Hub (418)",
        "hf://org/escaping": "Invalid '../outside' cannot be a path",
        "hf://org/damaged": "CrossdockError config.json does not have the digest",
        "hf://a/b/c": 'Invalid "hf://a/b/c" is not hf://ORG/NAME',
    }
    done = stack.python("-c", TRY_EACH, *expected, env=hub.env)
    for line, start in zip(done.stdout.splitlines(), expected.values(), strict=True):
        assert line.startswith(start)
    assert TOKEN not in done.stdout + done.stderr
    assert list(stack.api.pages("/models", {"name": "org/damaged"})) == []


def test_without_the_library_the_error_names_the_extra(user, monkeypatch):
    monkeypatch.setitem(sys.modules, "huggingface_hub", None)
    with pytest.raises(errors.CrossdockError, match=r"crossdock\[hub\]"):
        InputModel.import_model("hf://org/model")


def test_a_folder_is_imported_once_even_by_several_at_a_time_and_is_left_alone(cli, tmp_path):
    (folder := tmp_path / new_id()).mkdir()
    for name, content in FILES.items():
        (folder / name).write_bytes(content)
    with ThreadPoolExecutor(4) as pool:
        [model_id] = {model.id for model in pool.map(InputModel.import_model, [folder] * 4)}

    assert "Already imported as" in cli("model", "import", folder.as_uri(), "--tag", "base")
    assert InputModel(model_id).tags == ["base"]
    other = json.loads(cli("model", "import", folder, "--exclude", "*.safetensors", "--json"))
    assert (other["version"], [file["path"] for file in other["files"]]) == (
        2,
        ["config.json", "pytorch_model.bin"],
    )
    assert {path.name for path in folder.iterdir()} == FILES.keys()
    for source, include, words in (
        (folder, ["*.gguf"], r"no file that the patterns take\. It has .*config\.json"),
        ("org/model", None, "A model on the Hub is hf://ORG/NAME"),
        ("s3://bucket/model", None, "cannot be imported from s3://"),
    ):
        with pytest.raises(errors.Invalid, match=words):
            InputModel.import_model(source, include=include)


@pytest.mark.parametrize(
    ("taken", "left"),
    [
        (
            "model.safetensors 2_Dense/pytorch_model.bin mm_projector.bin tokenizer.model",
            "pytorch_model.bin tf_model.h5 flax_model.msgpack rust_model.ot onnx/config.json 64.tflite",
        ),
        (
            "model-00001-of-00002.safetensors model.safetensors.index.json",
            "pytorch_model-00001-of-00003.bin pytorch_model.bin.index.json original/a.pth consolidated.safetensors",
        ),
        ("unet/diffusion_pytorch_model.safetensors", "unet/diffusion_pytorch_model.fp16.safetensors"),
        ("pytorch_model.bin", "tf_model.h5"),
        ("onnx/model.onnx q4.gguf consolidated.safetensors", ""),
    ],
)
def test_by_default_the_weights_come_in_one_format(taken, left):
    paths = [*taken.split(), *left.split(), ".git/config"]
    assert choose(paths, [], []) == (sorted(taken.split()), sorted(left.split()))
    assert choose(paths, ["*"], []).taken == sorted(paths[:-1])


@pytest.mark.slow
def test_a_real_model_comes_from_the_real_hub(stack, tmp_path):
    url = "hf://sentence-transformers/all-MiniLM-L6-v2"
    env = {"HF_HUB_CACHE": str(tmp_path), "HF_HUB_DISABLE_TELEMETRY": "1"}
    done = stack.cli("model", "import", url, "--json", env=env, check=False)
    if done.returncode and any(
        words in done.stderr for words in ("from the Hub (", "HF_HUB_OFFLINE", "(403)")
    ):
        pytest.skip(done.stderr)
    assert done.returncode == 0, done.stderr
    model = json.loads(done.stdout)
    assert model["source"]["license"] == "apache-2.0"
    assert [file["path"] for file in model["files"] if file["size"] > 10**7] == ["model.safetensors"]
