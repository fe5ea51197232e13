"""docs/limits.md cannot drift: each row has a trial, or says that it has none and is the number in the code."""

import pkgutil

import pytest

from tests.limits import of_programs, of_servers
from tests.limits.page import ROWS

UNTRIED = {
    "Requests over NATS that a gateway has in hand": "crossdock_gateway.request_desk:MOST_AT_ONCE",
    "The diff that is recorded": "crossdock._code.snapshot:DIFF_LIMIT",
    "A line of the console": "crossdock._tracking.records:MAX_LINE",
    "A task's console": "crossdock_metrics_ingest.app:MetricsSettings console_bytes",
    "A task's plots": "crossdock_metrics_ingest.app:MetricsSettings plot_bytes",
    "Output after an attempt's end": "crossdock_metrics_ingest.app:MetricsSettings late_batch_seconds",
    "Files in a folder that is an artifact": "crossdock._artifacts:_MOST_FILES",
    "Endpoints of a team": "crossdock_serving_manager.routes:MOST_ENDPOINTS",
    "Adapters of an endpoint": "crossdock_serving_manager.recipes:MOST_ADAPTERS",
    "All bodies in a router": "crossdock_inference_router.settings:RouterSettings body_memory",
    "Requests that wait for an endpoint": "crossdock_inference_router.settings:RouterSettings hold_limit",
    "An event of an engine's stream": "crossdock_inference_router.answers:LONGEST_EVENT",
    "Rows in a report of traffic": "crossdock_proto.traffic:MOST_ROWS",
    "Spans in a journey": "crossdock_scheduler.store.journeys:_MOST_SPANS",
    "Connections in a session": "crossdock._access.streams:MOST_STREAMS",
    "An answer through the relay": "crossdock_slurm_submitter.relay.requests:LARGEST_ANSWER",
    "An identity provider's answer": "crossdock_gateway.sso.provider:_LARGEST_ANSWER",
    "Refused sign-ins that a gateway records in a minute": "crossdock_gateway.audit.recording:MOST_REFUSED_SIGN_INS",
    "A secret setting's file": "crossdock_chassis.settings:_LONGEST_SECRET",
    "Authorities' certificates for jobs": "crossdock_chassis.dialing:MOST_AUTHORITY_BYTES",
    "A backup's manifest": "crossdock_embedded.backups.archive:MANIFEST_LIMIT",
    "Rows in a report of usage": "crossdock_proto.usage:MOST_ROWS",
}
"""A constant, or a class of settings and the field whose default it is."""


def test_each_row_has_a_trial_or_says_that_it_has_none():
    tried = {what for what, row in ROWS.items() if row.tried}
    assert tried == of_servers.TRIALS.keys() | of_programs.TRIALS.keys(), "see TRIALS in tests/limits/of_*.py"
    assert ROWS.keys() - tried == UNTRIED.keys()


@pytest.mark.parametrize("what", UNTRIED)
def test_a_limit_with_no_trial_is_the_number_in_the_code(what):
    name, _, field = UNTRIED[what].partition(" ")
    found = pkgutil.resolve_name(name)
    assert (found.model_fields[field].default if field else found) == ROWS[what].limit
