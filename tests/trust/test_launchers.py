"""What the gateway lets a launcher do that signs with its own key."""

import pytest

from crossdock._api import Api
from crossdock._credentials import Credentials
from crossdock.errors import Forbidden
from crossdock_chassis.keys import Keys


@pytest.mark.parametrize("service", ["slurm-submitter", "k8s-renderer", "metrics-ingest"])
def test_it_neither_sees_nor_reports_on_a_cluster_that_another_serves(stack, service):
    def api_of(name):
        return Api(Credentials(stack.url, Keys(stack.home / "keys", name).own_token()), patience=30)

    with api_of("host-launcher").request(
        "GET", "/launchers/news", query={"kind": "host"}, stream=True
    ) as own:
        assert own.status == 200
    for path in ("/launchers/work", "/launchers/news"):
        with pytest.raises(Forbidden):
            api_of(service).get(path, query={"kind": "host"})
    with pytest.raises(Forbidden):
        api_of(service).post("/clusters/{name}/reports", {"jobs": []}, name="local")
