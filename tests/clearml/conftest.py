"""The real client calls out, so it, the stack, the stack's tasks and these tests all run with no route out."""

from contextlib import ExitStack
from importlib.metadata import version

import pytest

from deploy.lab import mirror
from deploy.lab.programs import LAB_DIR
from tests.clearml.people import Person
from tests.harness.namespaces import no_route_out
from tests.harness.packages import serving_packages
from tests.harness.stack import LOCAL, SHARED_SETUP, running_stack


@pytest.fixture(scope="session")
def client_wheels():
    """At the versions that the client records for a script that runs here."""
    folder = LAB_DIR / "wheels" / "clearml"
    mirror.stock(folder, *(f"{name}=={version(name)}" for name in ("clearml", "numpy")))
    return folder


@pytest.fixture(scope="session")
def namespace(nats_on_path, client_wheels):
    """Whatever must be fetched is fetched before it is entered."""
    with no_route_out() as made:
        yield made


@pytest.fixture(scope="module", autouse=True)
def _cut_off(namespace):
    with namespace.entered():
        yield


@pytest.fixture(scope="session")
def node_index(namespace, client_wheels, tmp_path_factory):
    """Where tasks get the client from."""
    with ExitStack() as exits:
        with namespace.entered():
            index = exits.enter_context(serving_packages(tmp_path_factory.mktemp("index")))
        index.add_stock(client_wheels)
        yield index


@pytest.fixture(scope="session")
def bridged_setup(node_index):
    return SHARED_SETUP | {"clusters": {"local": LOCAL | {"env": node_index.env}}}


@pytest.fixture(scope="session")
def stack(namespace, bridged_setup, tmp_path_factory):
    """Shared by this folder's tests: do not stop it or apply a set-up to it. `start_stack` gives others."""
    exits = ExitStack()
    with namespace.entered():
        shared = exits.enter_context(running_stack(tmp_path_factory.mktemp("stack"), bridged_setup))
    yield shared
    with namespace.entered():
        exits.close()


@pytest.fixture
def ada(stack, tmp_path):
    return Person(stack, tmp_path / "ada", team="red", user="ada")


@pytest.fixture
def bob(stack, tmp_path):
    return Person(stack, tmp_path / "bob", team="blue", user="bob")
