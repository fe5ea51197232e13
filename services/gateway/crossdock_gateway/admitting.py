"""Finds who an API request is from: by its token, or by a browser's cookie with its proof or ticket."""

from dataclasses import dataclass
from functools import partial

from starlette.datastructures import Headers

from crossdock_chassis.batching import Batcher
from crossdock_chassis.dependencies import missing_token
from crossdock_chassis.problems import Unauthenticated
from crossdock_chassis.service import Chassis
from crossdock_gateway import tokens
from crossdock_gateway.sign_in import browser, store
from crossdock_proto.browsers import PROOF_HEADER
from crossdock_proto.identity import TOKEN_PREFIX
from crossdock_proto.keys import KEY_PREFIX

SIGNED_IN = "crossdock.signed_in"
"""In the scope of a browser's request for one of the gateway's own routes: its `SignedIn`."""

_SIGN_IN = "Sign in: `crossdock ui` prints a link."


@dataclass(frozen=True, slots=True)
class SignedIn:
    proof_sha256: str
    cookie_sha256: str
    cookie_name: str
    token_sha256: str


class Admitter:
    def __init__(self, chassis: Chassis, public_url: str) -> None:
        self._keys = chassis.keys
        self._public_url = public_url
        self._identify = Batcher(partial(tokens.identify, chassis.database))
        self._holder = Batcher(partial(store.holders, chassis.database))

    async def admit(self, headers: Headers, proof_sha256: str | None) -> tuple[str, str | SignedIn]:
        """A signed identity, and the token or sign-in behind it. `proof_sha256` is a ticket's."""
        if proof_sha256 is None:
            scheme, _, token = headers.get("authorization", "").partition(" ")
            # Another scheme may be a proxy's, which the browser adds to every request.
            if scheme.lower() == "bearer" and (token := token.strip()):
                return await self._by_token(token), token
            if (proof := headers.get(PROOF_HEADER)) is None:
                if browser.cookies_in(headers):
                    raise Unauthenticated(f"the request has a cookie, but no {PROOF_HEADER}", _SIGN_IN)
                raise missing_token()
            proof_sha256 = tokens.hashed(proof)
        return await self._by_sign_in(headers, proof_sha256)

    async def _by_token(self, token: str) -> str:
        if token.startswith(TOKEN_PREFIX):
            if (identity := await self._identify(token)) is None:
                raise Unauthenticated(
                    "the token is unknown, expired or revoked",
                    "Ask a team admin to run `crossdock token create`. With single sign-on, run `crossdock login URL`.",
                )
            return self._keys.sign(identity)
        if token.startswith(KEY_PREFIX):
            raise Unauthenticated(
                "that is an application's key, which can only call endpoints",
                "Give it to an OpenAI client, with an endpoint's URL. This API takes a token: "
                "`crossdock token create`.",
            )
        self._keys.verify(token)
        return token

    async def _by_sign_in(self, headers: Headers, proof_sha256: str) -> tuple[str, SignedIn]:
        browser.require_own_page(headers, self._public_url)
        names = {tokens.hashed(value): name for name, value in browser.cookies_in(headers)}
        holder = await self._holder(proof_sha256) if names else None
        if holder is None or (name := names.get(holder.cookie_sha256)) is None:
            raise Unauthenticated("this browser is not signed in, or its sign-in has ended", _SIGN_IN)
        signed_in = SignedIn(proof_sha256, holder.cookie_sha256, name, holder.token_sha256)
        return self._keys.sign(holder.identity), signed_in
