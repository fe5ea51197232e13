"""ID tokens that no real provider would make, and the settings and the set-up file."""

import json
import time

import jwt
import pytest
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa

from crossdock_chassis.problems import Forbidden, Invalid, Unauthenticated
from crossdock_chassis.settings import BadSettings
from crossdock_gateway.sso import claims, flows
from crossdock_gateway.sso.settings import SignOnSettings
from crossdock_gateway.vault import Vault
from crossdock_proto.base import now
from crossdock_scheduler import setup_file

ISSUER = "https://id.example.org"
KEYS = {
    "RS256": rsa.generate_private_key(65537, 2048),
    "ES256": ec.generate_private_key(ec.SECP256R1()),
    "EdDSA": ed25519.Ed25519PrivateKey.generate(),
}
PUBLISHED = [
    jwt.get_algorithm_by_name(name).to_jwk(key.public_key(), as_dict=True) for name, key in KEYS.items()
]


def check(algorithm="RS256", key=..., published=PUBLISHED, **changes):
    said = {"iss": ISSUER, "sub": "1", "aud": "us", "nonce": "n", "iat": 0, "exp": 300} | changes
    said = {
        name: value + int(time.time()) if name in ("iat", "exp", "nbf") else value
        for name, value in said.items()
        if value is not None
    }
    token = jwt.encode(said, KEYS[algorithm] if key is ... else key, algorithm)
    return claims.verified(token, published, ISSUER, "us", "n", "access")


@pytest.mark.parametrize("algorithm", KEYS)
def test_a_token_may_have_any_kind_of_key_pair_and_a_clock_that_is_a_little_off(algorithm):
    assert check(algorithm, iat=30, aud=["us", "api"], azp="us")["sub"] == "1"


@pytest.mark.parametrize(
    ("changes", "why"),
    [
        ({"iss": f"{ISSUER}/"}, "issuer"),
        ({"iss": None}, "iss"),
        ({"aud": "them"}, "Audience"),
        ({"aud": ["us", "them"]}, "another client"),
        ({"azp": "them"}, "another client"),
        ({"exp": -90}, "expired"),
        ({"exp": None}, "exp"),
        ({"iat": 600}, "not yet valid"),
        ({"nbf": 600}, "not yet valid"),
        ({"nonce": None}, "nonce"),
        ({"sub": None}, "sub"),
        ({"sub": 1}, "Subject"),
        ({"sub": "a\0"}, "subject"),
        ({"at_hash": "other"}, "another access token"),
        ({"algorithm": "none", "key": None}, "key pair"),
        ({"algorithm": "HS256", "key": PUBLISHED[0]["n"]}, "key pair"),
        (
            {"algorithm": "ES256", "key": ec.generate_private_key(ec.SECP256R1())},
            "none of the provider's keys",
        ),
        ({"published": [PUBLISHED[0] | {"use": "enc"}]}, "none of the provider's keys"),
        ({"published": [PUBLISHED[0] | {"alg": "PS256"}, {"kty": "RSA"}, {}]}, "none of the provider's keys"),
    ],
)
def test_a_bad_token_is_refused_with_its_fault(changes, why):
    with pytest.raises(claims.BadToken, match=why):
        check(**changes)


@pytest.mark.parametrize(
    ("said", "claim", "groups"),
    [
        ({"groups": ["b", 7, "b", None, {}, "a\0"]}, "groups", ["7", "b"]),
        ({"groups": "only one"}, "groups", ["only one"]),
        ({"realm_access": {"roles": ["a"]}}, "realm_access.roles", ["a"]),
        ({"https://example.org/groups": ["a"]}, "https://example.org/groups", ["a"]),
        ({}, "groups", []),
    ],
)
def test_groups_are_read_in_the_shapes_that_providers_give(said, claim, groups):
    assert claims.groups_in(said, claim) == groups


@pytest.mark.parametrize("said", [{"_claim_names": {"groups": "src1"}}, {"groups": ["a"] * 5001}])
def test_too_many_groups_are_not_taken_for_none(said):
    with pytest.raises(Forbidden, match="more"):
        claims.groups_in(said, "groups")


@pytest.mark.parametrize("name", ["\N{CYRILLIC SMALL LETTER A}da", "ada\n", "red/ada", "", 7, "a" * 129])
def test_a_name_that_could_pass_for_another_is_not_used(name):
    assert claims.name_in({"name": name}, "name") is None


def test_an_address_is_a_name_unless_it_is_known_to_be_unverified():
    assert claims.name_in({"email": "a@example.org"}, "email") == "a@example.org"
    assert claims.name_in({"email": "a@example.org", "email_verified": False}, "email") is None


def test_an_old_flow_is_refused():
    vault, flow = Vault(b"key"), flows.Flow(expires_at=now())
    with pytest.raises(Unauthenticated, match="15 minutes"):
        flows.read(vault, flows.seal(vault, flow), flow.state)


@pytest.mark.parametrize(
    ("given", "why"),
    [
        ({"ISSUER": "http://id.example.org", "CLIENT_ID": "us"}, "CROSSDOCK_OIDC_ISSUER.*https"),
        ({"ISSUER": ISSUER}, "CROSSDOCK_OIDC_CLIENT_ID"),
        ({"RECHECK": "1h", "GRACE": "1h"}, "at least twice"),
    ],
)
def test_bad_settings_stop_the_gateway(given, why):
    environ = {f"CROSSDOCK_OIDC_{name}": value for name, value in given.items()}
    with pytest.raises(BadSettings, match=why):
        SignOnSettings.from_env(environ | {"CROSSDOCK_NATS_URL": "nats://unused"})


@pytest.mark.parametrize(
    ("rules", "why"),
    [
        ({"teams": {"reserch": {"member": ["a"]}}}, 'team "reserch" does not exist; did you mean "research"'),
        ({"teams": {"research": {"members": ["a"]}}}, 'did you mean "member"'),
        ({"users": {name: {"issuer": ISSUER, "subject": 7} for name in "ab"}}, "are the same person"),
    ],
)
def test_a_mistake_in_the_set_up_file_is_named(rules, why):
    with pytest.raises(Invalid, match=why):
        setup_file.parse(json.dumps({"teams": {"research": {}}, "single_sign_on": rules}), None)
