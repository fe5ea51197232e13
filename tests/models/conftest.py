"""This process as a user of the shared stack."""

import json

import pytest
from typer.testing import CliRunner

from crossdock._api import new_id
from crossdock._cli.main import make_app
from crossdock._files.transfer import upload_file


@pytest.fixture
def cli(user):
    """Runs a command in this process, and returns all that it printed."""
    app = make_app()

    def run(*words):
        done = CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False)
        assert done.exit_code == 0, done.output
        return done.output

    return run


@pytest.fixture
def register(stack, tmp_path):
    """`files` maps paths to text. `adapter_of` makes it a LoRA adapter whose configuration names that base."""

    def register(name=None, api=None, files=None, adapter_of=None, **fields):
        api, manifest = api or stack.api, []
        if adapter_of:
            config = json.dumps({"peft_type": "LORA", "base_model_name_or_path": adapter_of})
            files = {"adapter_config.json": config, "adapter_model.safetensors": "low rank"}
        for path, text in (files or {"model.safetensors": new_id()}).items():
            (file := tmp_path / new_id()).write_bytes(text.encode())
            manifest.append({"path": path, **upload_file(api, file)})
        return api.post("/models", {"name": name or new_id(), "files": manifest, **fields})

    return register


@pytest.fixture
def events(stack):
    """The team's events of a type since the test began."""
    cursor = stack.api.get("/events", query={"cursor": "now"})["next_cursor"]
    return lambda kind: stack.api.get("/events", query={"cursor": cursor, "type": kind, "wait": 1})["items"]
