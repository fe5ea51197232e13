"""Trials of how much one answer lists. The rows are put there by SQL, and read through the API."""

from datetime import UTC, datetime, timedelta

from tests.limits.page import Refused, Trial
from tests.limits.sized import send

_USERS = "FROM generate_series(1, $1::int) AS number ON CONFLICT DO NOTHING"
_USAGE = f"""INSERT INTO booked_days
SELECT $2::timestamptz AT TIME ZONE 'UTC', 'red', 'u' || number, 'p', 'c', 'q', '', 60, 60, 60 {_USERS}"""
_TRAFFIC = f"""INSERT INTO traffic
SELECT '1 day', $2, md5(number::text)::uuid, 'red', '', 'e', 'e', 'user', 'u' || number, '', '', '', 'q', 'c',
    1, 0, 0, 7, 3, 0.1, 1, '{{}}', '{{"20": 1}}', '{{"30": 1}}' {_USERS}"""
_SPANS = """INSERT INTO spans
SELECT $2, lpad(to_hex(number), 16, '0'), $3, 'step', 'scheduler', 'red', now(), now(), NULL, '{}'
FROM generate_series(1, $1 - (SELECT count(*) FROM spans WHERE trace_id = $2)) AS number"""


def report(route, service, seed):
    """By user, of a day that is long past."""
    day = datetime.now(UTC).replace(hour=0, minute=0, second=0, microsecond=0) - timedelta(days=100)
    query = {"by": "user", "since": day.isoformat(), "until": (day + timedelta(days=1)).isoformat()}

    def attempt(records, size):
        records.site.sql(service, seed, size, day)
        assert len({row["user"] for row in send(records, route, query=query)["rows"]}) == size

    return Trial(attempt)


def journey(records, size):
    task, _, _ = records.site.stack.local_run(records.api)
    path = f"/tasks/{task['id']}/journey"
    root = records.api.get(path)["spans"][0]
    records.site.sql("scheduler", _SPANS, size, root["trace_id"], root["span_id"])
    shown = records.api.get(path)["spans"]
    assert shown[0] == root
    if len(shown) != size:
        raise Refused(f"{len(shown)} are shown")


TRIALS = {
    "Rows in a report of usage": report("GET /usage", "scheduler", _USAGE),
    "Rows in a report of traffic": report("GET /traffic", "serving-manager", _TRAFFIC),
    "Spans in a journey": Trial(journey),
}
