"""Sends Schemathesis's requests and known bad values to every route, and fails on any error of the server's.

    python -m tests.api.generated [--examples N] [--seed N] [--only TEXT]

A generated URL could be anyone's, so this moves itself into a network namespace with only loopback before it starts
an installation. No launcher serves that installation's queue, so no generated command runs.
"""

import argparse
import fcntl
import json
import os
import re
import socket
import struct
import sys
import tempfile
import traceback
import warnings
from collections import Counter
from contextlib import nullcontext, suppress
from pathlib import Path

import hypothesis
import requests
import schemathesis
import urllib3
from hypothesis import strategies as st
from schemathesis import GenerationMode

from crossdock._tracking.records import BATCH_TYPE
from crossdock.errors import CrossdockError
from crossdock_embedded import nats_server, postgres
from crossdock_embedded.home import Home
from crossdock_proto.routes import API, API_SERVICES
from tests.api import bad_values
from tests.api.calls import Answer, Call, bearer, rightful
from tests.api.records import Records, running_site
from tests.api.routes import OPENAPI, OPERATIONS, ROUTES

UNSHARE = (
    ["unshare", "--net"] if os.geteuid() == 0 else ["unshare", "--map-current-user", "--keep-caps", "--net"]
)
_CONFINED = "--confined"
_SET_FLAGS, _UP = 0x8914, 1
_STREAMS = ("GET /changes", "GET /events/stream", "GET /launchers/news")
_UNAVAILABLE = ("POST /endpoints/{endpoint_id}/chat",)
"""No replica runs, so 503 is the right answer."""
_STARTING = "has yet to make it"
"""On a busy machine, a consumer may log this once before the gateway is ready."""
_SPENDS = re.compile(
    r"^DELETE|/(abort|claim|close|completion|end|enqueue|keys|local-runs|parts|reset|revoke|rollback|sessions)$"
)
"""Once such a request has succeeded, its records would turn the next away before it got far."""


class Probe:
    """Sends requests to one route, and keeps its records fit for the next."""

    def __init__(self, site, name, tally, faults):
        self.site, self.name, self.route = site, name, ROUTES[name]
        self._tally, self._faults = tally, faults
        self._waits = any(each["name"] == "wait" for each in OPERATIONS[name].get("parameters", ()))
        self._renew()

    def _renew(self):
        self.records = self.site.records if self.name.startswith("GET") else Records(self.site)
        self.good = Call.of(self.name, self.route, self.records)
        self.rightful = rightful(self.route.who, self.records)

    def harmless(self, query, body):
        """No long poll is waited out, and no set-up is applied: it could add a queue that runs commands."""
        if self._waits:
            with suppress(ValueError, TypeError, OverflowError):
                if 0 < float(query.get("wait", 1)) <= 60:
                    query = query | {"wait": 0}
        if self.name == "PUT /setup" and isinstance(body, dict):
            body = body | {"dry_run": True}
        return query, body

    def answering(self):
        return self.records.answering() if self.route.answered else nullcontext()

    def send(self, call, headers):
        query, body = self.harmless(call.query, call.body)
        call = call.but(query=query, body=body)
        try:
            with self.answering():
                answer = call.send(self.site.stack.url, headers)
        except urllib3.exceptions.HTTPError as error:
            answer = Answer(599, repr(error))
        self.note(answer, call)

    def note(self, answer, request):
        self._tally[answer.status] += 1
        if answer.status >= 500 and not (answer.status == 503 and self.name in _UNAVAILABLE):
            self._faults.append(f"{self.name}: {answer.status} {answer.text[:100]}\n    {_short(request)}")
            print(self._faults[-1], flush=True)
        if answer.status < 300 and not self.name.startswith("GET"):
            if self.name == "POST /webhooks":  # A team has room for few.
                with suppress(CrossdockError):
                    self.records.api.delete(f"/webhooks/{json.loads(answer.text)['id']}")
            if _SPENDS.search(self.name):
                self._renew()


def _short(request):
    return re.sub(r"(.{1,10}?)\1{20,}", lambda run: f"{run[1] * 3}...", ascii(request)[:20_000])[:700]


def send_bad_values(probe):
    for spoil in list(bad_values.changes(OPERATIONS[probe.name], probe.good)):
        probe.send(spoil(probe.good), probe.rightful)


def send_generated(probe, operation, callers, options):
    """As it was generated, with real ids, by each caller; then a part of it at a time, within a request that works."""
    cases = st.one_of([operation.as_strategy(mode) for mode in GenerationMode])
    drawn = []

    @hypothesis.seed(options.seed)
    @hypothesis.settings(
        max_examples=options.examples,
        database=None,
        deadline=None,
        phases=[hypothesis.Phase.generate],
        suppress_health_check=list(hypothesis.HealthCheck),
    )
    @hypothesis.given(cases)
    def draw(case):
        drawn.append(case)

    draw()
    for case in drawn:
        case.query, case.body = probe.harmless(case.query or {}, case.body)
        _send_case(probe, case, callers[0])
        for headers in callers:
            case.path_parameters = dict(probe.good.parts)
            _send_case(probe, case, headers)
        for name, value in case.query.items():
            probe.send(probe.good.but(query=probe.good.query | {name: value}), probe.rightful)
        if isinstance(case.body, dict) and isinstance(probe.good.body, dict):
            for name, value in case.body.items():
                with suppress(TypeError):  # Bytes, which JSON cannot hold.
                    probe.send(probe.good.but(body=probe.good.body | {name: value}), probe.rightful)


def _send_case(probe, case, headers):
    if probe.name in _STREAMS:
        return probe.send(probe.good.but(query=case.query), headers)
    try:
        with probe.answering():
            answer = case.call(base_url=probe.site.stack.url, headers=headers, timeout=60)
    except (requests.exceptions.InvalidHeader, schemathesis.errors.SerializationError, UnicodeError):
        return None  # No client could send it.
    except requests.RequestException as error:
        return probe.note(Answer(599, repr(error)), case)
    text = answer.content.decode(errors="replace")
    return probe.note(
        Answer(answer.status_code, text), (case.path_parameters, case.query, case.headers, case.body)
    )


def aftermath(site):
    """What a request stored can also break a loop or a consumer, long after its own answer."""
    for service in API_SERVICES:
        for letter in site.stack.api.pages(f"/services/{service}/dead-letters"):
            if letter["message"]["source"] != "/crossdock/test":
                yield f"a dead letter of {service}: {letter['message']['type']}: {letter['error'][:300]}"
    logged = Counter()
    for log in (site.stack.home / "logs").glob("*"):
        for line in log.read_text(errors="replace").splitlines():
            with suppress(ValueError, TypeError, KeyError):
                if (entry := json.loads(line))["level"] == "error" and _STARTING not in line:
                    logged[
                        f"{entry['service']} logged: {entry['message']}\n{entry.get('exception', '')[-900:]}"
                    ] += 1
    yield from (f"{count} times, {entry}" for entry, count in logged.items())


def run(options, folder):
    schemathesis.serializer.alias(BATCH_TYPE, "application/octet-stream")
    config = schemathesis.Config.from_dict({"generation": {"with-security-parameters": False}})
    schema, tally, faults = schemathesis.openapi.from_dict(OPENAPI, config=config), Counter(), []
    # Reads come last, so that they meet all that was stored.
    names = sorted(
        (name for name in ROUTES if re.search(options.only, name)), key=lambda name: name[:3] == "GET"
    )
    with running_site(folder) as site:
        stack = site.stack
        operator = stack.api.post(
            "/tokens", {"team": "red", "user": "olga", "role": "admin", "operator": True}
        )
        people = [bearer(stack.api_for("red")), bearer(site.api(operator["token"]))]
        for name in names:
            method, path = name.split()
            probe = Probe(site, name, tally, faults)
            before = tally.total()
            if options.bad_values:
                send_bad_values(probe)
            if options.examples:
                callers = [*people, bearer(stack.local_run(stack.api_for("red"))[2])]
                try:
                    send_generated(probe, schema[API + path][method], callers, options)
                except Exception:  # The other routes still get their turn.
                    faults.append(f"{name} could not be tried: {traceback.format_exc()}")
                    print(faults[-1], flush=True)
            print(f"{tally.total() - before:6} to {name}", file=sys.stderr, flush=True)
        later = list(aftermath(site))
    print(*later, sep="\n")
    print(f"{len(names)} routes, {tally.total()} requests, by status {dict(sorted(tally.items()))}")
    print(f"{len(faults) + len(later)} faults")
    return 1 if faults or later else 0


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--examples", type=int, default=5, help="of Schemathesis's, for each route")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", default="", help="a regular expression for routes, such as 'POST /tasks'")
    parser.add_argument("--bad-values", action=argparse.BooleanOptionalAction, default=True)
    parser.add_argument(_CONFINED, action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if not options.confined:
        programs = Path(sys.prefix) / "programs"
        found = [nats_server.program(programs, print).parent, postgres._programs(Home(programs), None, print)]
        os.environ["PATH"] = ":".join([os.environ["PATH"], *map(str, found)])
        os.execvp(UNSHARE[0], [*UNSHARE, sys.executable, "-m", __spec__.name, _CONFINED, *sys.argv[1:]])
    with socket.socket() as handle:
        # A new namespace's loopback is down, and any other device that it has cannot be reached through.
        if any(_is_up(handle, name) for _, name in socket.if_nameindex()):
            sys.exit("this is not a new network namespace")
        fcntl.ioctl(handle, _SET_FLAGS, struct.pack("16sH14x", b"lo", _UP))
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as folder:
        sys.exit(run(options, Path(folder)))


def _is_up(handle, name):
    return (
        struct.unpack("16sH14x", fcntl.ioctl(handle, _SET_FLAGS - 1, struct.pack("32s", name.encode())))[1]
        & _UP
    )


if __name__ == "__main__":
    main()
