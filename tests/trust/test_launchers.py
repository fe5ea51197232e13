"""What the gateway lets a launcher do that signs with its own key."""

import pytest

from crossdock._api import Api
from crossdock._credentials import Credentials
from crossdock.errors import Forbidden
from crossdock_chassis.keys import Keys
from tests.gateway.browsers import request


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


@pytest.mark.parametrize("path", ["listings/tokens", "teams/red/secret-checks?names=GUESSED"])
def test_its_key_which_a_task_may_read_opens_no_internal_route(stack, path):
    def status_for(service):
        headers = {"Authorization": f"Bearer {Keys(stack.home / 'keys', service).own_token()}"}
        return request("GET", f"{stack.url}/internal/v1/{path}", headers=headers).status

    assert [status_for(each) for each in ("host-launcher", "slurm-submitter", "k8s-renderer")] == [403] * 3
    assert status_for("scheduler") not in (401, 403)
