"""Which routes the audit log takes, what it calls them, and where it says that a request came from."""

import re
from ipaddress import ip_network
from pathlib import Path

import pytest

from crossdock_gateway import public
from crossdock_gateway.audit import actions, sources
from crossdock_gateway.audit.actions import Change
from crossdock_proto.routes import API
from tests.api.audited import UNRECORDED
from tests.api.routes import OPERATIONS

CHANGING = {
    name: (name.split()[0], API + re.sub(r"\{\w+\}", "1", name.split()[1]))
    for name in OPERATIONS
    if not name.startswith("GET")
}
RECORDED = {name: asked for name, asked in CHANGING.items() if name not in UNRECORDED}


def test_only_the_listed_routes_escape():
    escaping = {
        name
        for name, asked in CHANGING.items()
        if not actions.is_change(*asked) or (asked[0] == "POST" and asked[1] in public.OPEN_POSTS)
    }
    assert escaping - {"POST /sign-in", "POST /sso/returns"} == UNRECORDED
    assert len(actions.LEFT_OUT) == len(
        [asked for asked in CHANGING.values() if not actions.is_change(*asked)]
    )


def test_every_route_has_an_action_of_its_own():
    names = [Change.asked(*asked).action for name, asked in RECORDED.items() if " /services/" not in name]
    assert len(names) == len(set(names)) > 40
    assert not [name for name in names if "unknown" in name]


def test_the_actions_that_the_docs_name_exist():
    page = (Path(__file__).parents[2] / "docs" / "audit.md").read_text()
    rows = re.findall(r"^\| `(\w+) (/\S+)` \| `([a-z.-]+)`", page, re.MULTILINE)
    assert len(rows) > 5
    for method, path, action in rows:
        assert Change.asked(method, API + path).action == action


@pytest.mark.parametrize(
    ("method", "path", "change"),
    [
        ("POST", "/gadgets/7/polish", Change("gadget.polish", "7")),
        ("PUT", "/aliases/Chat/best", Change("alias.set", "Chat/best")),
        ("POST", "/tokens/cdk_abc/revoke", Change("token.revoke", "(withheld)")),
        ("PUT", "/secrets/KEY=hunter2", Change("secret.set", "(withheld)")),
        ("DELETE", "/tasks/a\0", Change("task.delete", "(withheld)")),
        ("PUT", "/<b>/" + "x" * 300, Change("unknown.set", "(withheld)")),
    ],
)
def test_any_path_gives_a_plain_entry(method, path, change):
    assert actions.is_change(method, API + path)
    assert Change.asked(method, API + path) == change


def test_an_answer_that_is_cut_short_still_gives_its_id():
    fields = actions.fields_of(b'{"id": "abcd1234", "version": 3, "comment": "private and lo')
    assert Change("task.edit", "abcd").answered(fields) == Change("task.edit", "abcd1234", {"version": "3"})


@pytest.mark.parametrize(
    ("peer", "forwarded", "address"),
    [
        ("192.0.2.1", "198.51.100.9", "192.0.2.1"),
        ("10.0.0.1", "198.51.100.9, 192.0.2.1, 10.0.0.2", "192.0.2.1"),
        ("::ffff:10.0.0.1", "2001:db8::1", "2001:db8::1"),
        ("10.0.0.1", "192.0.2.1, <script>", "10.0.0.1"),
    ],
)
def test_only_a_trusted_proxy_says_where_a_request_came_from(peer, forwarded, address):
    scope = {"client": (peer, 1), "headers": [(b"x-forwarded-for", forwarded.encode())]}
    assert sources.address_of(scope, [ip_network("10.0.0.0/8")]) == address
