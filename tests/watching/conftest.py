import pytest

from tests.automatic.conftest import nvml_library  # noqa: F401
from tests.watching.servers import unpack_prometheus


@pytest.fixture(scope="session")
def prometheus_programs(tmp_path_factory):
    return unpack_prometheus(tmp_path_factory.mktemp("prometheus"))
