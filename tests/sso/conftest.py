import pytest

from tests.sso.provider import SETUP, USUAL, running_with_provider


@pytest.fixture(scope="package")
def installation(tmp_path_factory, nats_on_path):
    settings = {"CROSSDOCK_OIDC_RECHECK": "1s", "CROSSDOCK_OIDC_GRACE": "12s"}
    with running_with_provider(tmp_path_factory.mktemp("sso"), **settings) as stack:
        yield stack


@pytest.fixture
def site(installation):
    yield installation
    installation.provider.control(**USUAL, people={})
    installation.apply(SETUP)


@pytest.fixture
def provider(site):
    return site.provider
