import pytest

from crossdock_chassis.credentials import Credentials
from crossdock_embedded.stack import SERVICES


@pytest.fixture(scope="module")
def credentials(tmp_path_factory):
    folder = tmp_path_factory.mktemp("trust") / "credentials"
    Credentials(folder, SERVICES).make(senders=["ci"])
    return folder
