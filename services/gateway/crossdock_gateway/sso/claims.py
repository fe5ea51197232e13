"""Checks an ID token, and reads a name and groups from claims. Pure."""

import base64
import hashlib
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

import jwt

from crossdock_chassis.problems import Forbidden, Unauthenticated

Claims = Mapping[str, Any]

MOST_GROUPS = 5000
_ALGORITHMS = [f"{kind}{bits}" for kind in ("RS", "PS", "ES") for bits in (256, 384, 512)] + ["EdDSA"]
"""Only those of a key pair: `none` proves nothing, and a shared secret could be the public key."""
_CLOCK_SKEW = 60
_NAME = re.compile(r"\w[\w.@+-]{0,127}", re.ASCII)
"""Narrower than other user names, so that none can be made to look like another's."""


class BadToken(Unauthenticated):
    def __init__(self, why: str) -> None:
        super().__init__(
            f"the identity provider's ID token is not valid: {why}",
            "Try again. If it lasts, tell an operator.",
        )


class UnknownKey(BadToken):
    """The provider may have a new one."""


def verified(
    id_token: str, keys: Sequence[Claims], issuer: str, client_id: str, nonce: str | None, access_token: str
) -> Claims:
    """`nonce` is None for the answer to a refresh, which need not repeat it."""
    try:
        header = jwt.get_unverified_header(id_token)
        if (algorithm := header.get("alg")) not in _ALGORITHMS:
            raise BadToken("it is not signed with a key pair")
        claims = _decoded(id_token, _candidates(keys, header), issuer, client_id)
    except jwt.PyJWTError as error:
        raise BadToken(str(error)[:200]) from None
    several = isinstance(claims["aud"], list) and len(set(claims["aud"])) > 1
    if claims.get("azp", None if several else client_id) != client_id:
        raise BadToken("it was issued to another client")
    if nonce is not None and claims.get("nonce") != nonce:
        raise BadToken("it has another sign-in's nonce")
    if "at_hash" in claims and claims["at_hash"] != _half_hash(access_token, str(algorithm)):
        raise BadToken("it came with another access token")
    if not (0 < len(claims["sub"]) <= 255 and claims["sub"].isprintable()):
        raise BadToken("its subject is not 1 to 255 printable characters")
    return claims


def _candidates(keys: Sequence[Claims], header: Claims) -> Iterator[jwt.PyJWK]:
    for key in keys:
        named = header.get("kid") in (None, key.get("kid"))
        if named and key.get("use", "sig") == "sig" and key.get("alg", header["alg"]) == header["alg"]:
            with suppress(jwt.PyJWTError, ValueError, TypeError):  # A key of another type.
                yield jwt.PyJWK(dict(key), header["alg"])


def _decoded(id_token: str, keys: Iterator[jwt.PyJWK], issuer: str, client_id: str) -> Claims:
    for key in keys:
        with suppress(jwt.InvalidSignatureError):
            return jwt.decode(
                id_token,
                key,
                _ALGORITHMS,
                {"require": ["iss", "sub", "aud", "exp", "iat"]},
                audience=client_id,
                issuer=issuer,
                leeway=_CLOCK_SKEW,
            )
    raise UnknownKey("none of the provider's keys signed it")


def _half_hash(access_token: str, algorithm: str) -> str:
    digest = hashlib.new(
        "sha512" if algorithm == "EdDSA" else f"sha{algorithm[2:]}", access_token.encode()
    ).digest()
    return base64.urlsafe_b64encode(digest[: len(digest) // 2]).decode().rstrip("=")


def find(claims: Claims, name: str) -> object:
    """Dots lead into an object, as in `realm_access.roles`, unless a claim has the whole name."""
    if name in claims:
        return claims[name]
    found: object = claims
    for part in name.split("."):
        found = found.get(part) if isinstance(found, Mapping) else None
    return found


def groups_in(claims: Claims, claim: str) -> list[str]:
    """A provider may leave the claim out for a person in no group."""
    found = find(claims, claim)
    if found is None and find(claims, f"_claim_names.{claim}") is not None:
        raise Forbidden(
            "you are in more groups than the identity provider will list",
            "Ask its admins to send only the groups that are assigned to Crossdock.",
        )
    listed = found if isinstance(found, list) else [found]
    if len(listed) > MOST_GROUPS:
        raise Forbidden(f"the identity provider lists more than {MOST_GROUPS} groups for you")
    names = {str(each) for each in listed if type(each) in (str, int)}
    return sorted(name for name in names if name.isprintable())


def name_in(claims: Claims, claim: str) -> str | None:
    """None if there is none fit to be a user's name."""
    found = find(claims, claim)
    if claim == "email" and claims.get("email_verified") in (False, "false"):
        return None
    return found if isinstance(found, str) and _NAME.fullmatch(found) else None
