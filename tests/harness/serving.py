"""Endpoints whose engine is a small program that ships inside the model."""

import json
import shutil
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

from crossdock._endpoint import Endpoint
from crossdock._models import OutputModel
from crossdock._transport import Transport
from crossdock.errors import NotFound
from crossdock_proto.base import new_id, now
from crossdock_proto.engines import Engine, Recipe
from crossdock_proto.traces import Span
from crossdock_serving_manager.records import StoredEndpoint, StoredRevision

SMALL_ENGINE = Path(__file__).parents[1] / "serving" / "small_engine.py"
COMMAND = ["python", "{model_dir}/engine.py", "{host}", "{port}", "{model_dir}", "{name}"]
NEVER_LOADS = {"command": ["python", "-c", "import time; time.sleep(600)", "{port}"]}


def small_model(answer="Brindlemark it is", name="small"):
    """The id of a new model that always gives `answer`. With None, one that cannot load."""
    with tempfile.TemporaryDirectory() as folder:
        shutil.copy(SMALL_ENGINE, Path(folder, "engine.py"))
        if answer is not None:
            Path(folder, "answer.txt").write_text(answer)
        model = OutputModel(name=name)
        model.update_weights_package(weights_path=folder)
    return model.id


def stored_endpoint(recipe=None, **fields):
    """serving-manager's record of an endpoint, for tests of its pure functions. `fields` may be its revision's."""
    at, recipe = now(), recipe or Recipe(engine=Engine(command=COMMAND))
    fields = {"model_id": new_id(), "model_name": "chat", "model_version": 1, "number": 1, **fields}
    own = {name: fields.pop(name) for name in StoredRevision.model_fields.keys() & fields.keys() - {"user"}}
    usual = {"id": new_id(), "team": "red", "user": "ada", "name": "chat", "queue": "gpu", "replica_count": 1}
    return StoredEndpoint(
        **usual | fields,
        revisions=[StoredRevision(**own, recipe=recipe, created_at=at)],
        span=Span.begin("endpoint", parent=None, service="serving-manager", team="red", at=at),
        created_at=at,
        updated_at=at,
    )


@contextmanager
def acting_on(stack):
    """Point this process's SDK at the stack."""
    with pytest.MonkeyPatch.context() as patch:
        for name in {"CROSSDOCK_URL", "CROSSDOCK_TOKEN", "CROSSDOCK_CA_FILE"} & stack.env.keys():
            patch.setenv(name, stack.env[name])
        yield


@contextmanager
def small_endpoint(model_id=None, engine=None, **options):
    options = {"resources": {"cpu": 0.1}, "engine": {"command": COMMAND, **(engine or {})}, **options}
    endpoint = Endpoint.create(model_id or small_model(), **options)
    try:
        yield endpoint
    finally:
        with suppress(NotFound):
            endpoint.delete()


def openai_client(endpoint, token):
    import openai  # Slow to import, and most test runs do not need it.

    return openai.OpenAI(base_url=endpoint.url, api_key=token, max_retries=0, timeout=60)


def ask(client, prompt="Hello", model="any", **options):
    return client.chat.completions.create(
        model=model, messages=[{"role": "user", "content": prompt}], **options
    )


def engine_state(address, action="state"):
    """Asks the small engine itself, at the address that its answers give as `system_fingerprint`."""
    return json.loads(Transport().request("GET", f"http://{address}/test/{action}").data)
