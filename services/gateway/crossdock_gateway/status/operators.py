"""Lets operators ask for the status while Postgres, which holds their tokens, is down."""

from asyncpg import Record
from starlette.datastructures import Headers
from starlette.types import ASGIApp, Receive, Scope, Send

from crossdock_chassis.database import OUTBOX_KEY
from crossdock_chassis.service import Chassis
from crossdock_gateway import tokens
from crossdock_gateway.status.routes import PATH
from crossdock_proto.base import now


class RememberedOperators:
    def __init__(self, chassis: Chassis) -> None:
        self._chassis = chassis
        self._tokens: dict[str, Record] = {}

    async def follow(self) -> None:
        # Each change of a token commits with an event.
        with self._chassis.replicas.watch(OUTBOX_KEY) as changed:
            while True:
                rows = await self._chassis.database.fetch("SELECT * FROM live_tokens WHERE operator")
                self._tokens = {row["sha256"]: row for row in rows}
                await changed.wait()

    def before(self, front_door: ASGIApp) -> ASGIApp:
        async def admit(scope: Scope, receive: Receive, send: Send) -> None:
            asks = scope["path"] == PATH and scope.get("method") == "GET"
            if asks and (row := self._presented(scope)) and not await self._chassis.vitals.reaches_database():
                signed = self._chassis.keys.sign(tokens.identity_of(row))
                scope = {**scope, "headers": [(b"authorization", f"Bearer {signed}".encode())]}
            await front_door(scope, receive, send)

        return admit

    def _presented(self, scope: Scope) -> Record | None:
        token = Headers(scope=scope).get("authorization", "").partition(" ")[2].strip()
        row = self._tokens.get(tokens.hashed(token))
        return row if row and (row["expires_at"] is None or row["expires_at"] > now()) else None
