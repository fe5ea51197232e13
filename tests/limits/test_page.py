"""docs/limits.md cannot drift: each row has a trial, and one that is tried lower is the default in the code."""

from crossdock._code.snapshot import FILE_LIMIT
from crossdock_metrics_ingest.app import MetricsSettings
from tests.limits import of_programs, of_servers, test_at_work
from tests.limits.page import ROWS

TRIALS = of_servers.TRIALS | of_programs.TRIALS | test_at_work.TRIALS
DEFAULTS = {
    "Files in a snapshot": FILE_LIMIT,
    "A task's console": MetricsSettings.model_fields["console_bytes"].default,
    "A task's plots": MetricsSettings.model_fields["plot_bytes"].default,
}


def test_each_row_has_a_trial():
    assert ROWS.keys() == TRIALS.keys(), "see TRIALS in tests/limits/of_*.py"


def test_a_limit_that_is_lowered_for_its_trial_says_so_and_is_the_default():
    lowered = {what: row.limit for what, row in ROWS.items() if row.tried == "Lowered"}
    assert lowered.keys() == {what for what, trial in TRIALS.items() if trial.lowered}
    assert lowered == DEFAULTS
