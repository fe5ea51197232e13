"""The way in, against node-oidc-provider."""

import jwt
import pytest
from cryptography.hazmat.primitives.asymmetric import rsa
from yarl import URL

from tests.gateway.browsers import Browser, error_of, request
from tests.harness.replicas import another_gateway
from tests.sso.journeys import SignedOn, at_provider, attempt, come_back, holder_of, start
from tests.sso.provider import CLIENT_SECRET, RULES, SETUP

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("in_token", [True, False], ids=["ID token", "userinfo"])
def test_groups_give_the_highest_role_that_they_name(site, provider, in_token):
    provider.control(groupsInToken=in_token)
    ada = provider.person("guests", "red-leads", "chess-club")
    assert SignedOn(site, ada).who() == (ada, "red", "admin")
    [entry] = site.api.pages("/audit", {"user": ada, "action": "sign-in"})
    assert (entry["team"], entry["via"], entry["address"]) == ("red", "browser", "127.0.0.1")
    assert entry["details"] == {"with": "provider", "subject": ada, "name": ada}


def test_a_person_in_several_teams_switches_without_a_longer_sign_in(site, provider):
    ada = provider.person("reds", "blues", "platform")
    browser = SignedOn(site, ada)
    first = browser.answer
    assert [each["team"] for each in first.json()["choices"]] == ["blue", "default", "red"]
    assert browser.switch("default").who() == (ada, "default", "operator")
    assert browser.switch("red").who() == (ada, "red", "member")
    [entered] = site.api.pages("/audit", {"user": ada, "team": "red"})
    assert (entered["action"], entered["details"]) == ("sign-in.create", {"with": "switch"})
    assert browser.answer.json()["expires_at"] == first.json()["expires_at"]
    assert SignedOn(site, answer=first).who() is None
    assert SignedOn(site, ada).who() == (ada, "red", "member")
    assert browser.ask("POST", "/sso/switches", {"team": "green"}).status == 403


def test_a_token_for_one_team_does_not_open_the_persons_others(site, provider):
    with_token = Browser(site, token=SignedOn(site, provider.person("blues", "platform")).token())
    assert with_token.ask("GET", "/sso/teams").json()["items"] == []
    assert with_token.ask("POST", "/sso/switches", {"team": "default"}).status == 403


def test_a_person_in_no_team_is_told_their_groups_and_takes_no_name(site, provider):
    refused = attempt(site.url, stranger := provider.person("chess-club", name="wanted"))
    assert error_of(refused) == (403, "you are known as wanted, but none of your groups belongs to a team")
    assert "Your groups are chess-club." in refused.json()["error"]["remedy"]
    assert "Set-Cookie" not in refused.headers
    entry = next(site.api.pages("/audit", {"action": "sign-in", "outcome": "refused"}))
    assert (entry["team"], entry["user"], entry["details"]["subject"]) == (None, None, stranger)
    assert SignedOn(site, provider.person("reds", name="wanted")).who()[0] == "wanted"


def test_a_changed_name_keeps_its_user_and_a_recycled_one_gets_nothing(site, provider):
    first = provider.person("reds", name="sam")
    SignedOn(site, first)
    provider.person("reds", name="admin", subject=first)
    assert SignedOn(site, first).who()[0] == "sam"
    for name in ("sam", "SAM"):
        assert error_of(attempt(site.url, provider.person("reds", name=name))) == (
            403,
            f'the user name "{name}" is taken',
        )


def test_the_name_of_a_member_past_or_present_or_of_a_unix_account_is_taken(site, provider):
    site.api_for("blue", "present")
    site.api_for("blue", "past")
    site.api.delete("/members/past", query={"team": "blue"})
    hpc = {"kind": "slurm", "capacity": {"cpu": 1}, "workdir": "/tmp/unused", "external": True}
    hpc["run_as"] = {"users": {"red/mapped": "u1234"}}
    site.apply(SETUP | {"clusters": SETUP["clusters"] | {"hpc": hpc}})
    for name in ("present", "past", "mapped", "admin"):
        assert error_of(attempt(site.url, provider.person("reds", name=name)))[1].endswith("is taken")


def test_the_line_in_the_refusal_gives_the_name_and_ends_its_last_holders_access(site, provider):
    before = SignedOn(site, leaver := provider.person("reds", name="kim"))
    token = before.token()
    newcomer = provider.person("reds", name="kim")
    line = attempt(site.url, newcomer).json()["error"]["remedy"].split("`")[-2]
    assert line == f'kim: {{issuer: "{provider.issuer}", subject: "{newcomer}"}}'
    site.apply(
        SETUP
        | {"single_sign_on": RULES | {"users": {"kim": {"issuer": provider.issuer, "subject": newcomer}}}}
    )
    assert SignedOn(site, newcomer).who() == ("kim", "red", "member")
    assert (before.who(), holder_of(site, token)) == (None, None)
    assert attempt(site.url, leaver).status == 403


def test_a_name_is_not_given_to_the_same_subject_of_another_issuer(site, provider):
    subject = provider.person("reds", name="lee")
    users = {"lee": {"issuer": "https://former.example.org", "subject": subject}}
    site.apply(SETUP | {"single_sign_on": RULES | {"users": users}})
    assert error_of(attempt(site.url, subject)) == (403, 'the user name "lee" is taken')


def test_a_sign_in_may_start_at_one_replica_and_end_at_another(site, provider, tmp_path):
    ada = provider.person("reds")
    with another_gateway(site, tmp_path / "log", site.settings) as (other, _):
        for first, second in ((site.url, other), (other, site.url)):
            started = start(first)
            query = at_provider(started["url"], ada)
            assert SignedOn(site, answer=come_back(second, started["flow"], query)).who()[0] == ada
    logs = "".join(file.read_text() for file in (tmp_path / "log", *site.home.rglob("*.log")))
    assert "started" in logs
    assert not [secret for secret in (CLIENT_SECRET, query["code"]) if secret in logs]


def test_a_new_signing_key_is_taken_up_at_once(site, provider):
    ada = provider.person("reds")
    SignedOn(site, ada)
    provider.control(key="second")
    assert [key["kid"] for key in request("GET", f"{provider.issuer}/jwks").json()["keys"]] == ["second"]
    assert SignedOn(site, ada).who()[0] == ada


def test_an_answer_works_once_and_only_with_its_own_flow(site, provider):
    mine, theirs = start(site.url), start(site.url)
    query = at_provider(theirs["url"], ada := provider.person("reds"))
    elsewhere = (401, "this sign-in was not started in this browser")
    spent = (401, "the identity provider's code has been used, or is too old")
    assert error_of(come_back(site.url, mine["flow"], query)) == elsewhere
    assert error_of(come_back(site.url, theirs["flow"][:-8] + "AAAAAAAA", query)) == elsewhere
    assert come_back(site.url, theirs["flow"], query, **{"Sec-Fetch-Site": "cross-site"}).status == 403
    for wrong in ("https://other.example.org", None):
        assert "not from this" in error_of(come_back(site.url, theirs["flow"], query | {"iss": wrong}))[1]
    assert come_back(site.url, theirs["flow"], query).status == 200
    assert error_of(come_back(site.url, theirs["flow"], query)) == spent

    # With the state put right, only PKCE tells that the code is another flow's.
    query = at_provider(theirs["url"], ada) | {"state": URL(mine["url"]).query["state"]}
    assert error_of(come_back(site.url, mine["flow"], query)) == spent


def test_an_id_token_with_another_nonce_is_refused(site, provider):
    started = start(site.url)
    query = at_provider(str(URL(started["url"]).update_query(nonce="other")), provider.person("reds"))
    assert error_of(come_back(site.url, started["flow"], query))[1].endswith("another sign-in's nonce")


def test_what_the_provider_did_not_sign_is_refused(site, provider):
    ada, key = provider.person("reds"), rsa.generate_private_key(65537, 2048)
    forgeries = {
        "none of the provider's keys signed it": {
            "/token": {"id_token": jwt.encode({"sub": ada}, key, "RS256", {"kid": "first"})}
        },
        "there is none": {"/token": {"id_token": None}},
        "userinfo is about another person": {"/me": {"sub": "someone-else"}},
    }
    for why, forged in forgeries.items():
        provider.control(forged=forged, groupsInToken=False)
        assert error_of(attempt(site.url, ada)) == (
            401,
            f"the identity provider's ID token is not valid: {why}",
        )


def test_a_provider_that_is_down_or_misnamed_or_refuses_our_secret_is_named_as_the_cause(
    site, provider, tmp_path
):
    (tmp_path / "secret").write_text("wrong")
    settings = site.settings | {"CROSSDOCK_OIDC_CLIENT_SECRET_FILE": str(tmp_path / "secret")}
    with another_gateway(site, tmp_path / "log", settings) as (other, _):
        for ways, cause in (
            ({"down": True}, "does not answer"),
            (
                {"down": False, "forged": {"/.well-known/openid-configuration": {"issuer": "x"}}},
                'calls itself "x"',
            ),
        ):
            provider.control(**ways)
            status, message = error_of(request("POST", f"{other}/api/v1/sso/starts"))
            assert (status, cause in message) == (503, True), message
        provider.control(forged=None)
        assert "CROSSDOCK_OIDC_CLIENT_SECRET" in error_of(attempt(other, provider.person("reds")))[1]
