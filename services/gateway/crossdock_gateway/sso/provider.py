"""Talks to the identity provider: discovery, its keys, the token endpoint and userinfo."""

import base64
import hashlib
import json
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import Annotated, Any, TypeVar
from urllib.parse import quote_plus

import aiohttp
from pydantic import AfterValidator, Field, ValidationError
from yarl import URL

from crossdock_chassis.dialing import in_words
from crossdock_chassis.problems import Unauthenticated, Unavailable, describe_errors
from crossdock_gateway.sso import claims
from crossdock_gateway.sso.claims import Claims
from crossdock_gateway.sso.settings import SignOnSettings, secure
from crossdock_proto.base import Contract

_KEPT_FOR = 300
"""Seconds for which the discovery document and the keys are used, so a withdrawn key is soon refused."""
_LARGEST_ANSWER = 1024 * 1024
_TIMEOUT = aiohttp.ClientTimeout(total=10)
_SCOPES = ("profile", "email", "groups", "offline_access")
_TELL = "Try again shortly. If it lasts, tell an operator."

_Endpoint = Annotated[str, AfterValidator(secure)]
Answer = TypeVar("Answer", bound=Contract)


class _Discovery(Contract):
    issuer: str
    authorization_endpoint: _Endpoint
    token_endpoint: _Endpoint
    jwks_uri: _Endpoint
    userinfo_endpoint: _Endpoint | None = None
    scopes_supported: list[str] = Field(default_factory=lambda: ["profile", "email"])
    token_endpoint_auth_methods_supported: list[str] = Field(default_factory=lambda: ["client_secret_basic"])
    authorization_response_iss_parameter_supported: bool = False


class _KeySet(Contract):
    keys: list[dict[str, Any]]


class Tokens(Contract):
    access_token: str = Field(repr=False, pattern=r"^[!-~]+$")
    id_token: str | None = Field(None, repr=False)
    refresh_token: str | None = Field(None, repr=False)


class GrantRefused(Unauthenticated):
    """The provider no longer honours this code or refresh token."""


class Provider:
    def __init__(self, session: aiohttp.ClientSession, settings: SignOnSettings, public_url: str) -> None:
        self.issuer = settings.oidc_issuer or ""
        self.settings = settings
        self._session = session
        self._return_url = f"{public_url.rstrip('/')}/sign-in/return"
        self._discovery: tuple[float, _Discovery] | None = None
        self._keys: tuple[float, _KeySet] | None = None

    async def authorization_url(self, state: str, nonce: str, verifier: str) -> str:
        found = await self._discover()
        offered = [scope for scope in _SCOPES if scope in found.scopes_supported]
        given = self.settings.oidc_scopes
        scopes = dict.fromkeys(["openid", *(given.replace(",", " ").split() if given else offered)])
        challenge = base64.urlsafe_b64encode(hashlib.sha256(verifier.encode()).digest()).decode().rstrip("=")
        query = {
            "response_type": "code",
            "client_id": self.settings.oidc_client_id,
            "redirect_uri": self._return_url,
            "scope": " ".join(scopes),
            "state": state,
            "nonce": nonce,
            "code_challenge": challenge,
            "code_challenge_method": "S256",
        }
        if "offline_access" in scopes and self.settings.oidc_ask_consent:
            query["prompt"] = "consent"
        return str(URL(found.authorization_endpoint).update_query(query))

    async def redeem(self, code: str, verifier: str, said_issuer: str | None) -> Tokens:
        promised = (await self._discover()).authorization_response_iss_parameter_supported
        if (promised or said_issuer is not None) and said_issuer != self.issuer:
            raise Unauthenticated(
                "the answer is not from this installation's identity provider", "Sign in again."
            )
        return await self._grant(
            grant_type="authorization_code", code=code, code_verifier=verifier, redirect_uri=self._return_url
        )

    async def refresh(self, refresh_token: str) -> Tokens:
        return await self._grant(grant_type="refresh_token", refresh_token=refresh_token)

    async def claims_of(
        self, tokens: Tokens, *, nonce: str | None = None, subject: str | None = None
    ) -> Claims:
        """Give the `nonce` of a sign-in, or the `subject` of a refresh. Userinfo adds what the ID token lacks."""
        if tokens.id_token:
            found = await self._verified(tokens.id_token, tokens.access_token, nonce)
        elif subject:
            found = {"sub": subject}
        else:
            raise claims.BadToken("there is none")
        if subject not in (None, found["sub"]):
            raise claims.BadToken("it is about another person")
        wanted = [self.settings.oidc_groups_claim] + [self.settings.oidc_name_claim] * (subject is None)
        if all(claims.find(found, name) is not None for name in wanted):
            return found
        if (url := (await self._discover()).userinfo_endpoint) is None:
            if not tokens.id_token:
                raise _trouble("renews no ID token, and has no userinfo endpoint")
            return found
        status, more = await self._ask("GET", url, {"Authorization": f"Bearer {tokens.access_token}"})
        if status != 200:
            raise _trouble(f"answers {status} for userinfo")
        if more.get("sub") != found["sub"]:
            raise claims.BadToken("userinfo is about another person")
        return {**more, **found}

    async def _verified(self, id_token: str, access_token: str, nonce: str | None) -> Claims:
        def check(known: _KeySet) -> Claims:
            client_id = self.settings.oidc_client_id
            return claims.verified(id_token, known.keys, self.issuer, client_id, nonce, access_token)

        if self._keys and time.monotonic() < self._keys[0]:
            with suppress(
                claims.UnknownKey
            ):  # Tokens come from the provider alone, so no stranger causes a fetch.
                return check(self._keys[1])
        fresh = await self._get((await self._discover()).jwks_uri, _KeySet, "keys")
        self._keys = time.monotonic() + _KEPT_FOR, fresh
        return check(fresh)

    async def _discover(self) -> _Discovery:
        if self._discovery is None or time.monotonic() > self._discovery[0]:
            url = f"{self.issuer.rstrip('/')}/.well-known/openid-configuration"
            found = await self._get(url, _Discovery, "discovery document")
            if found.issuer != self.issuer:
                raise _trouble(
                    f'calls itself "{found.issuer[:200]}", and CROSSDOCK_OIDC_ISSUER is "{self.issuer}"'
                )
            self._discovery = time.monotonic() + _KEPT_FOR, found
        return self._discovery[1]

    async def _grant(self, **form: str) -> Tokens:
        found, headers = await self._discover(), {}
        client_id, secret = self.settings.oidc_client_id, self.settings.oidc_client_secret
        if secret is None:
            form["client_id"] = client_id
        elif "client_secret_basic" in found.token_endpoint_auth_methods_supported:
            pair = f"{quote_plus(client_id)}:{quote_plus(secret.get_secret_value())}"
            headers["Authorization"] = f"Basic {base64.b64encode(pair.encode()).decode()}"
        else:
            form |= {"client_id": client_id, "client_secret": secret.get_secret_value()}
        status, answer = await self._ask("POST", found.token_endpoint, headers, form)
        if status == 200:
            return _read(Tokens, answer, "tokens")
        if (error := answer.get("error")) == "invalid_grant":
            raise GrantRefused("the identity provider's code has been used, or is too old", "Sign in again.")
        if error == "invalid_client":
            raise _trouble("does not accept CROSSDOCK_OIDC_CLIENT_ID with CROSSDOCK_OIDC_CLIENT_SECRET")
        raise _trouble(f"answers {status} for tokens ({str(error)[:60]})")

    async def _get(self, url: str, kind: type[Answer], what: str) -> Answer:
        status, answer = await self._ask("GET", url, {})
        if status != 200:
            raise _trouble(f"answers {status} for its {what}")
        return _read(kind, answer, what)

    async def _ask(
        self, method: str, url: str, headers: Mapping[str, str], form: Mapping[str, str] | None = None
    ) -> tuple[int, Claims]:
        content = bytearray()
        try:
            async with self._session.request(
                method,
                url,
                headers={"Accept": "application/json", **headers},
                data=form,
                timeout=_TIMEOUT,
                allow_redirects=False,
            ) as response:
                async for chunk in response.content.iter_any():
                    content += chunk
                    if len(content) > _LARGEST_ANSWER:
                        raise _trouble(f"sent more than {_LARGEST_ANSWER // 2**20} MiB")
        except (aiohttp.ClientError, TimeoutError) as error:
            raise _trouble(f"does not answer ({in_words(error)})") from None
        with suppress(ValueError, RecursionError):
            if isinstance(answer := json.loads(content), dict):
                return response.status, answer
        if response.status == 200:
            raise _trouble(f"did not send a JSON object from {URL(url).path}")
        return response.status, {}


def _read(kind: type[Answer], answer: Claims, what: str) -> Answer:
    try:
        return kind.read(answer)
    except ValidationError as error:
        raise _trouble(f"has a fault in its {what}: {describe_errors(error.errors())}") from None


def _trouble(what: str) -> Unavailable:
    return Unavailable(f"the identity provider {what}", _TELL)
