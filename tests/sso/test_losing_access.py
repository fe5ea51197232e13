"""What a person's groups gave ends with them, and nobody has to sign in for that."""

import time

import pytest

from crossdock._api import Api
from crossdock._credentials import Credentials
from crossdock.errors import Conflict
from tests.gateway.browsers import request
from tests.gateway.test_owners import refusal
from tests.harness.waiting import wait_until
from tests.sso.journeys import SignedOn, attempt, holder_of
from tests.sso.provider import RULES, SETUP

pytestmark = pytest.mark.slow


def at_router(site, token):
    return request("GET", f"{site.router_url}/v1/models", headers={"Authorization": f"Bearer {token}"}).status


def child_of(site, token, **fields):
    return Api(Credentials(site.url, token)).post("/tokens", fields)["token"]


@pytest.mark.parametrize("in_token", [True, False], ids=["ID token", "userinfo"])
def test_a_lost_group_ends_the_sign_in_and_every_token_for_that_team_for_good(site, provider, in_token):
    provider.control(groupsInToken=in_token)
    ada = provider.person("reds", "blues")
    blue, red = SignedOn(site, ada).token(), SignedOn(site, ada).switch("red")
    tokens = [own := red.token(), child_of(site, own), child_of(site, site.token, team="red", user=ada)]
    wait_until(lambda: at_router(site, own) == 200)

    provider.person("blues", subject=ada)
    wait_until(lambda: red.who() is None)
    assert [holder_of(site, token) for token in tokens] == [None] * 3
    assert holder_of(site, blue) == (ada, "blue", "member")
    wait_until(lambda: at_router(site, own) == 401)
    [entry] = site.api.pages("/audit", {"action": "member.delete", "record": ada})
    assert (entry["team"], entry["via"]) == ("red", "provider")

    provider.person("reds", subject=ada)
    assert SignedOn(site, ada).who() == (ada, "red", "member")
    assert [holder_of(site, token) for token in tokens] == [None] * 3


def test_an_admin_who_becomes_a_member_loses_the_tokens_that_they_made_for_others(site, provider):
    browser = SignedOn(site, ada := provider.person("red-leads"))
    own, puppet = browser.token(), browser.token(user=f"{ada}-puppet", role="admin")
    puppets_own = child_of(site, puppet)
    provider.person("reds", subject=ada)
    wait_until(lambda: browser.who() == (ada, "red", "member"))
    assert [holder_of(site, each) for each in (own, puppet, puppets_own)] == [browser.who(), None, None]


def test_an_operators_tokens_end_with_the_group_but_a_clusters_does_not(site, provider):
    browser = SignedOn(site, ada := provider.person("platform"))
    made = [
        browser.token(operator=True),
        browser.token(team="blue"),
        browser.token(user="spare", operator=True),
    ]
    launcher = browser.token(cluster="local")
    provider.person("chess-club", subject=ada)
    assert attempt(site.url, ada).status == 403
    assert [browser.who(), *(holder_of(site, token) for token in made)] == [None] * 4
    assert holder_of(site, launcher)[0] == "local"


def test_a_change_of_the_set_up_holds_while_the_provider_is_down(site, provider):
    browser = SignedOn(site, ada := provider.person("reds"))
    provider.control(down=True)
    site.apply(SETUP | {"single_sign_on": RULES | {"teams": {"red": {"viewer": ["reds"]}}}})
    wait_until(lambda: browser.who() == (ada, "red", "viewer"))


def test_a_person_whom_the_provider_disowns_is_suspended_until_they_sign_in(site, provider):
    browser = SignedOn(site, ada := provider.person("reds"))
    tokens = [browser.token(), child_of(site, site.token, team="red", user=ada)]
    provider.control(changedPeople={ada: None})
    wait_until(lambda: list(site.api.pages("/audit", {"action": "member.suspend", "record": ada})))
    assert [browser.who(), *(holder_of(site, token) for token in tokens)] == [None] * 3
    wait_until(lambda: at_router(site, tokens[0]) == 401)

    SignedOn(site, provider.person("reds", subject=ada))
    assert [holder_of(site, token) for token in tokens] == [(ada, "red", "member")] * 2
    wait_until(lambda: at_router(site, tokens[0]) == 200)


def test_the_local_run_of_a_suspended_person_only_stores_its_own_results(site, provider):
    browser = SignedOn(site, ada := provider.person("reds"))
    task, _, run = site.local_run(Api(Credentials(site.url, browser.token())))
    assert not refusal(run.get, "/models")
    provider.control(changedPeople={ada: None})
    assert "must sign in" in wait_until(lambda: refusal(run.get, "/models"))
    assert refusal(run.post, "/tasks", {"name": "another"})
    assert not refusal(run.patch, f"/tasks/{task['id']}", {"patch": {"comment": "still here"}})

    SignedOn(site, provider.person("reds", subject=ada))
    wait_until(lambda: not refusal(run.post, "/tasks", {"name": "another"}))


def test_access_outlasts_the_grace_only_while_the_provider_vouches(site, provider):
    vouched = SignedOn(site, provider.person("reds"))
    provider.control(refreshes=False)
    began, unasked = time.monotonic(), SignedOn(site, provider.person("reds"))
    wait_until(lambda: unasked.who() is None)
    assert time.monotonic() - began >= 12
    assert vouched.who()

    provider.control(down=True)
    wait_until(lambda: vouched.who() is None)
    provider.control(down=False)
    wait_until(vouched.who)


def test_an_admin_cannot_overrule_the_groups(site, provider):
    browser = SignedOn(site, ada := provider.person("reds"))
    admin = site.api_for("red", "local-admin", "admin")
    for overrule in (
        lambda: admin.put(f"/members/{ada}", {"role": "admin"}),
        lambda: admin.post("/tokens", {"user": ada, "role": "admin"}),
        lambda: admin.delete(f"/members/{ada}"),
    ):
        with pytest.raises(Conflict, match="comes from their groups"):
            overrule()
    assert browser.who() == (ada, "red", "member")
