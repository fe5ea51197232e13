"""Limits on what an installation keeps or has in hand. This one runs tasks, and has its limits on output lowered."""

import sys

import pytest

from tests.api.records import running_site
from tests.limits import of_gateways, of_output, of_reports, of_serving
from tests.limits.caps import capped_records
from tests.limits.page import ROWS

TRIALS = of_output.TRIALS | of_gateways.TRIALS | of_serving.TRIALS | of_reports.TRIALS

pytestmark = [
    pytest.mark.timeout(900),
    pytest.mark.slow,
    pytest.mark.skipif(sys.platform != "linux", reason="it needs prlimit"),
]


@pytest.fixture(scope="module")
def site(tmp_path_factory, nats_on_path):
    with running_site(tmp_path_factory.mktemp("site"), serving=True, env=of_output.SETTINGS) as running:
        yield running


@pytest.mark.parametrize("what", TRIALS)
def test_a_server_at_work_takes_the_limit_and_no_more(site, what):
    with capped_records(site) as records:
        TRIALS[what].run(ROWS[what].limit, records)
