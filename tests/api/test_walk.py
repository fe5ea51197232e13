"""Every route, with a request that its rightful caller gets through, and everyone else's same request before it."""

import re
from contextlib import nullcontext

import pytest

from crossdock_chassis.process import load_service
from crossdock_inference_router.routes import OPERATIONS as ROUTER_OPERATIONS
from crossdock_proto import routes
from crossdock_proto.identity import Identity
from tests.api.audited import audited
from tests.api.calls import Call, bearer, rightful
from tests.api.records import MARK, Records, running_site
from tests.api.routes import (
    ADMIN,
    BROWSER,
    MEMBER,
    OPEN,
    OPERATIONS,
    OWNER,
    ROUTES,
    RUNNER,
    TASK,
    VIEWER,
    filled,
)

pytestmark = pytest.mark.slow

NO_TOKENS = [{}, {"Authorization": "Bearer cdk_wrong"}, {"Authorization": "Bearer a.b.c"}]
REFUSED = (403, 404)
OWN_ONLY = {"GET /tokens"}
"""Anyone may ask, and a caller below the entry's is shown only their own."""
UNLISTED = {f"{routes.API}/openapi.json", f"{routes.API}/docs"}
"""Open, and not in the OpenAPI file."""


@pytest.fixture(scope="module")
def site(tmp_path_factory, nats_on_path):
    with running_site(tmp_path_factory.mktemp("site"), serving=True) as running:
        yield running


@pytest.fixture(scope="module")
def blue(site):
    """Another team's callers. Its member has the name of red's."""
    admin = site.stack.api_for("blue", "ada", "admin")
    return {"blue's admin": bearer(admin), "blue's task": bearer(site.stack.local_run(admin)[2])}


@pytest.fixture(scope="module")
def another_task(site):
    return bearer(site.stack.local_run(site.stack.api_for("red"))[2])


@pytest.fixture(scope="module")
def changes_asked():
    """Blue's audit log rightly has the names that blue itself sent."""
    return []


def lesser(who, site, another_task):
    """Callers of team red, or of none, that the route is not for."""
    red = site.stack.api_for
    ladder = {"viewer": red("red", "a-viewer", "viewer"), "member": red("red", "bob")}
    ladder["admin"] = red("red", "an-admin", "admin")
    below = {VIEWER: 0, MEMBER: 1, ADMIN: 2}.get(who, 3)
    found = {f"red's {role}": bearer(api) for role, api in list(ladder.items())[:below]}
    return found | ({} if who in (VIEWER, MEMBER, TASK) else {"another task of red's": another_task})


@pytest.mark.parametrize("name", ROUTES)
def test_a_route_serves_only_those_whom_it_is_for(site, blue, another_task, changes_asked, name):
    route, url = ROUTES[name], site.stack.url
    records = site.records if name.startswith("GET") else Records(site)
    call, shown = Call.of(name, route, records), filled(route.shows, records)

    if call.method != "GET":
        changes_asked.append(call.parts)
    if route.who is not OPEN:
        for base in (url, site.stack.service_url(routes.owner(routes.API + call.template))):
            assert [call.send(base, headers).status for headers in NO_TOKENS] == [401] * 3, base
        for caller, headers in lesser(route.who, site, another_task).items():
            answer = call.send(url, headers)
            if name in OWN_ONLY and answer.status == 200:
                assert shown not in answer.text, caller
            else:
                assert answer.status in REFUSED, (caller, answer)
        for caller, headers in blue.items():
            answer = call.send(url, headers)
            asked = repr(call) + (repr(changes_asked) if name == "GET /audit" else "")
            given_away = [word for word in re.findall(rf"{MARK}\w*", answer.text) if word not in asked]
            assert not given_away, (caller, answer)
            assert not shown or shown in asked or shown not in answer.text, (caller, answer)
            if route.names_a_record(name) or route.who not in (VIEWER, MEMBER, ADMIN):
                in_the_body = "{" not in name and route.who not in (OWNER, RUNNER, BROWSER)
                assert answer.status in ((*REFUSED, 409, 422) if in_the_body else REFUSED), (caller, answer)
            else:
                assert answer.status < 300 or answer.status == 403, (caller, answer)

    headers = rightful(route.who, records)
    with records.answering() if route.answered else nullcontext(), audited(site.stack.api, name, call):
        answer = call.send(url, headers)
    assert answer.status == route.status if route.status else answer.status < 300, answer
    assert not shown or shown in answer.text


def test_a_launchers_token_opens_no_teams_route(site):
    headers = bearer(site.launcher)
    through = {
        name
        for name, route in ROUTES.items()
        if route.who is not OPEN
        and name.startswith("GET")
        and Call.of(name, route, site.records).send(site.stack.url, headers).status not in REFUSED
    }
    assert through == {"GET /whoami", "GET /launchers/work", "GET /launchers/news"}


@pytest.mark.parametrize("service", routes.API_SERVICES)
def test_a_services_own_port_keeps_its_other_routes_for_other_services(site, service):
    user = Identity(kind="user", name="admin", team="default", role="admin", operator=True)
    operator = {"Authorization": f"Bearer {site.keys('gateway').sign(user)}"}
    others = [
        (method, route.path_format)
        for router in load_service(service).routers
        for route in router.routes
        for method in route.methods
        if f"{method} {route.path_format.removeprefix(routes.API)}" not in OPERATIONS
        and route.path_format not in UNLISTED
    ]
    for method, path in others:
        assert path.startswith(routes.INTERNAL), "a route outside the OpenAPI file must be in UNLISTED"
        parts = {name: "red" if name == "team" else "1" * 32 for name in re.findall(r"\{(\w+)\}", path)}
        call = Call(method, path, parts, body=None if method == "GET" else {}, root="")
        statuses = [
            call.send(site.stack.service_url(service), each).status for each in (*NO_TOKENS, operator)
        ]
        assert statuses == [401, 401, 401, 403], (method, path)
        if service != "gateway":
            assert call.send(site.stack.url, operator).status in (404, 405), (method, path)


@pytest.mark.parametrize("operation", ["models", "models/{name}", *ROUTER_OPERATIONS])
@pytest.mark.parametrize("root", ["/v1/", "/service/{id}/{name}/v1/"])
def test_a_route_of_the_router_serves_only_the_endpoints_team(site, blue, root, operation):
    endpoint, url = site.records.answering_endpoint, site.stack.router_url
    body = {
        "model": endpoint["name"],
        "messages": [{"role": "user", "content": "Hi"}],
        "prompt": "Hi",
        "input": "Hi",
    }
    method, body = ("GET", None) if operation.startswith("models") else ("POST", body)
    call = Call(
        method, root + operation, {part: endpoint[part] for part in ("id", "name")}, body=body, root=""
    )

    assert [call.send(url, headers).status for headers in (*NO_TOKENS, bearer(site.launcher))] == [401] * 4
    for caller, headers in blue.items():
        answer = call.send(url, headers)
        assert answer.status == 404 or (call.target == "/v1/models" and MARK not in answer.text), caller
    answer = call.send(url, rightful(VIEWER, site.records))
    assert answer.status == 200, answer


def test_a_pipeline_is_told_that_it_cannot_chat(site):
    name = "POST /endpoints/{endpoint_id}/chat"
    token = site.keys("pipeline-controller").sign(Identity(kind="run", name="ada", team="red", role="member"))
    answer = Call.of(name, ROUTES[name], site.records).send(
        site.stack.url, {"Authorization": f"Bearer {token}"}
    )
    assert answer.status == 403, answer
