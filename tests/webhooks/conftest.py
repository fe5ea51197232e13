"""One installation whose webhooks may reach 127.0.0.1, with a process for each service."""

from contextlib import suppress

import pytest
import trustme

from crossdock.errors import NotFound
from tests.harness.stack import running_stack


@pytest.fixture(scope="session")
def authority():
    return trustme.CA()


@pytest.fixture(scope="session")
def hooks_stack(tmp_path_factory, nats_on_path, authority):
    folder = tmp_path_factory.mktemp("hooks")
    authority.cert_pem.write_to_path(folder / "ca.pem")
    env = {"CROSSDOCK_WEBHOOK_NETWORKS": "127.0.0.1/32", "SSL_CERT_FILE": str(folder / "ca.pem")}
    with running_stack(folder, split=True, env=env) as stack:
        yield stack


@pytest.fixture
def red(hooks_stack):
    return hooks_stack.api_for("red")


class Hook:
    def __init__(self, api, url, **fields):
        self.api = api
        self.made = api.post("/webhooks", {"url": url} | fields)
        self.id, self.secret = self.made["id"], self.made["secret"]

    def get(self, path="", **query):
        return self.api.get(f"/webhooks/{self.id}{path}", query=query)

    def post(self, path, **body):
        return self.api.post(f"/webhooks/{self.id}{path}", body)

    def edit(self, **fields):
        return self.api.patch(f"/webhooks/{self.id}", fields)

    def delete(self):
        self.api.delete(f"/webhooks/{self.id}")

    def log(self, **query):
        """Oldest first."""
        return self.get("/deliveries", **query)["items"][::-1]

    def ping(self):
        """Its one try."""
        [tried] = self.get(f"/deliveries/{self.post('/ping')['id']}", wait=30)["tries"]
        return tried


@pytest.fixture
def make_hook(project):
    """A webhook on the test's own project, which is deleted afterwards."""
    made = []

    def make(api, url, **fields):
        made.append(Hook(api, url, **{"projects": [project]} | fields))
        return made[-1]

    yield make
    for hook in made:
        with suppress(NotFound):
            hook.delete()
