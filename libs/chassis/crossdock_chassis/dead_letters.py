"""The operator's routes for messages that a service could not apply."""

from collections.abc import Mapping

from asyncpg import Record
from fastapi import APIRouter

from crossdock_chassis.database import DATABASE_DOWN
from crossdock_chassis.dependencies import Db, Operator
from crossdock_chassis.inbox import Consumer
from crossdock_chassis.paging import Cursor
from crossdock_chassis.problems import Conflict, NotFound, Refusal
from crossdock_proto.base import Page
from crossdock_proto.messages import DeadLetter, Message
from crossdock_proto.routes import API

_TAKE = "DELETE FROM dead_letters WHERE id = $1 RETURNING *"


def router(service: str, consumers: Mapping[str, Consumer]) -> APIRouter:
    routes = APIRouter(prefix=f"{API}/services/{service}/dead-letters", tags=["operations"])

    def found(row: Record | None, letter_id: int) -> Record:
        if row is None:
            raise NotFound(f"{service} has no dead letter {letter_id}")
        return row

    @routes.get("", operation_id=f"list_{service}_dead_letters".replace("-", "_"))
    async def list_dead_letters(_: Operator, db: Db, cursor: Cursor = None) -> Page[DeadLetter]:
        rows = await db.fetch("SELECT * FROM dead_letters WHERE id > $1 ORDER BY id LIMIT 100", cursor or 0)
        items = [DeadLetter.read(dict(row)) for row in rows]
        return Page(items=items, next_cursor=str(items[-1].id) if len(items) == 100 else None)

    @routes.get("/{letter_id}", operation_id=f"get_{service}_dead_letter".replace("-", "_"))
    async def get_dead_letter(letter_id: int, _: Operator, db: Db) -> DeadLetter:
        row = await db.fetchrow("SELECT * FROM dead_letters WHERE id = $1", letter_id)
        return DeadLetter.read(dict(found(row, letter_id)))

    @routes.delete(
        "/{letter_id}", status_code=204, operation_id=f"discard_{service}_dead_letter".replace("-", "_")
    )
    async def discard_dead_letter(letter_id: int, _: Operator, db: Db) -> None:
        """The message is then never applied."""
        found(await db.fetchrow(_TAKE, letter_id), letter_id)

    @routes.post(
        "/{letter_id}/replay", status_code=204, operation_id=f"replay_{service}_dead_letter".replace("-", "_")
    )
    async def replay_dead_letter(letter_id: int, _: Operator, db: Db) -> None:
        """Apply the message now. It stays on the list if it fails again."""
        try:
            async with db.transaction() as tx:  # What a handler defers fails only at the commit.
                row = found(await tx.fetchrow(_TAKE, letter_id), letter_id)
                await consumers[row["source"]].handle(tx, Message.read(row["message"]))
        except (Refusal, *DATABASE_DOWN):
            raise
        except Exception as error:
            raise Conflict(f"dead letter {letter_id} failed again: {error!r}") from error

    return routes
