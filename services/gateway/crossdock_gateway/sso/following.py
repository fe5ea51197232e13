"""Keeps people's access true after they have signed in: to the set-up file, and to the provider's word."""

import asyncio
import logging
from datetime import timedelta

from asyncpg import Record

from crossdock_chassis.database import Database, Queries
from crossdock_chassis.peers import Peers
from crossdock_chassis.problems import Refusal, Unavailable
from crossdock_gateway.sso import accounts, claims
from crossdock_gateway.sso.provider import GrantRefused, Provider
from crossdock_gateway.vault import Vault
from crossdock_proto.routes import INTERNAL
from crossdock_proto.single_sign_on import SignOnRules

log = logging.getLogger(__name__)

_PERIOD = 2
_AT_ONCE = 8
_DUE = """
UPDATE accounts SET ask_at = now() + $2 WHERE "user" IN (
    SELECT "user" FROM accounts WHERE issuer = $1 AND sealed_refresh_token IS NOT NULL AND ask_at <= now()
    ORDER BY ask_at LIMIT $3 FOR NO KEY UPDATE SKIP LOCKED)
RETURNING *
"""
"""Taking a turn moves the next one, so two replicas do not spend one refresh token."""


class Follower:
    def __init__(self, db: Database, peers: Peers, vault: Vault, provider: Provider) -> None:
        self.provider = provider
        self._db = db
        self._peers = peers
        self._vault = vault
        self._rules: SignOnRules | None = None

    async def rules(self) -> SignOnRules:
        """Those in force, by the scheduler's word."""
        query = {"unless": str(self._rules.revision)} if self._rules else {}
        if answer := await self._peers.call("scheduler", "GET", f"{INTERNAL}/sign-on-rules", query=query):
            self._rules = SignOnRules.read(answer)
        assert self._rules is not None, "the first answer is never empty"
        return self._rules

    async def keep(self, db: Queries, user: str, refresh_token: str) -> None:
        sealed = self._vault.seal_batch(_purpose(user), refresh_token.encode())
        await db.execute('UPDATE accounts SET sealed_refresh_token = $2 WHERE "user" = $1', user, sealed)

    async def follow_setup(self) -> None:
        while True:
            await asyncio.sleep(_PERIOD)
            try:
                rules = await self.rules()
            except Unavailable:
                continue
            for row in await self._db.fetch(
                'SELECT "user" FROM accounts WHERE revision < $1', rules.revision
            ):
                async with self._db.transaction() as tx:
                    await accounts.follow(tx, row["user"], rules)

    async def follow_provider(self) -> None:
        recheck = timedelta(seconds=self.provider.settings.oidc_recheck)
        while True:
            due = self._rules and await self._db.fetch(_DUE, self.provider.issuer, recheck, _AT_ONCE)
            await asyncio.gather(*map(self._recheck, due or ()))
            if len(due or ()) < _AT_ONCE:
                await asyncio.sleep(_PERIOD / 2)

    async def _recheck(self, account: Record) -> None:
        """Each write is dropped if a sign-in has brought a newer refresh token meanwhile."""
        user, sealed, settings = account["user"], account["sealed_refresh_token"], self.provider.settings
        try:
            if (refresh_token := self._vault.open_batch(_purpose(user), sealed)) is None:
                raise GrantRefused("the refresh token was sealed under another secrets.key")
            tokens = await self.provider.refresh(refresh_token.decode())
            if tokens.refresh_token:  # The old one may be spent, so this is kept whatever fails next.
                renewed = self._vault.seal_batch(_purpose(user), tokens.refresh_token.encode())
                swap = 'UPDATE accounts SET sealed_refresh_token = $3 WHERE "user" = $1 AND sealed_refresh_token = $2'
                await self._db.execute(swap, user, sealed, renewed)
                sealed = renewed
            found = await self.provider.claims_of(tokens, subject=account["subject"])
            groups = claims.groups_in(found, settings.oidc_groups_claim)
        except GrantRefused:
            groups = None
        except Refusal as refusal:
            log.warning("the groups of %s could not be checked: %s", user, refusal)
            return
        async with self._db.transaction() as tx:
            latest = await accounts.lock(tx, user)
            if not (latest and self._rules and latest["sealed_refresh_token"] == sealed):
                return
            if groups is None:
                await accounts.suspend(tx, user)
            else:
                await accounts.confirm(tx, user, groups, settings)
                await accounts.follow(tx, user, self._rules)


def _purpose(user: str) -> str:
    return f"refresh token of {user}"
