"""What answers one of the client's calls, such as `tasks.get_by_id`, and what it is given."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any, Self, TypeVar, get_type_hints

from pydantic import BaseModel, ConfigDict
from starlette.requests import Request

from crossdock_chassis.database import Database
from crossdock_chassis.peers import Peers
from crossdock_clearml_bridge import addresses, logins
from crossdock_clearml_bridge.api import Api
from crossdock_clearml_bridge.envelope import Json
from crossdock_clearml_bridge.holds import Holds
from crossdock_clearml_bridge.local_runs import LocalRuns


class Body(BaseModel):
    """A call's arguments. The client adds stray fields, so unknown ones are passed over."""

    model_config = ConfigDict(extra="ignore", coerce_numbers_to_str=True)

    @classmethod
    def read(cls, sent: bytes) -> Self:
        return cls.model_validate_json(sent.strip() or b"{}")


@dataclass(frozen=True)
class Call:
    api: Api
    database: Database
    files_url: str
    """The file host, as the caller reaches it."""
    worker: str
    """The name of the caller's machine."""
    presented: str = field(repr=False)
    """The credential as it came, which is another for each login."""
    holds: Holds
    runs: LocalRuns

    @classmethod
    def of(cls, request: Request) -> Self:
        provided, headers = request.app.state.provided, request.headers
        return cls(
            Api(provided[Peers], logins.token_in(headers.get("authorization"))),
            provided[Database],
            addresses.files_url(headers),
            headers.get("x-clearml-worker", "")[:256] or "an unnamed machine",
            headers["authorization"].rpartition(" ")[2],
            provided[Holds],
            provided[LocalRuns],
        )


B = TypeVar("B", bound=Body)
Answerer = Callable[[Call, B], Awaitable[Json]]


class Calls(dict[str, tuple[type[Body], Answerer[Any]]]):
    """By name: the type of a call's arguments, and the function that answers it."""

    def on(self, *names: str) -> Callable[[Answerer[B]], Answerer[B]]:
        """The function's second parameter is called `body`, and its annotation says how to read the arguments."""

        def register(answerer: Answerer[B]) -> Answerer[B]:
            self.update(dict.fromkeys(names, (get_type_hints(answerer)["body"], answerer)))
            return answerer

        return register
