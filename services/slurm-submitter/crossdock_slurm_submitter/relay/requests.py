"""Which of a job's requests may go to the gateway, and in what form. Pure."""

import re
from dataclasses import dataclass
from typing import Annotated, Literal
from urllib.parse import unquote

from pydantic import BaseModel, Field, ValidationError

from crossdock._tracking.records import PAUSE_HEADER
from crossdock_chassis.problems import Invalid, TooLarge, Unauthenticated
from crossdock_proto.routes import API

LARGEST_BODY = 256 * 2**20
"""Files move in parts, of which the largest is 105 MiB."""
LARGEST_ANSWER = 2 * 2**30

_LONGEST_WAIT = 600
_SENT = (
    "accept",
    "authorization",
    "content-type",
    "idempotency-key",
    "last-event-id",
    "range",
    "traceparent",
    "user-agent",
)
ANSWERED = (
    "Content-Type",
    "Content-Length",
    "Content-Range",
    "Content-Encoding",
    "Content-Disposition",
    PAUSE_HEADER,
)


class _Head(BaseModel):
    method: Literal["GET", "POST", "PUT", "PATCH", "DELETE"]
    target: str
    headers: dict[str, Annotated[str, Field(pattern=r"^[ -~]*$")]]
    timeout: float = Field(gt=0)


@dataclass(frozen=True)
class Request:
    method: str
    target: str
    """The path and query, as they are sent."""
    headers: dict[str, str]
    timeout: float
    body_at: int
    body_size: int


def read(opening: bytes, size: int) -> Request:
    """From the first bytes of a request's file, and its size. Raises a Refusal for the job to read."""
    line, whole, _ = opening.partition(b"\n")
    if not whole:
        raise TooLarge(f"the relay takes an address and headers of {len(opening):,} bytes at most")
    try:
        head = _Head.model_validate_json(line)
    except ValidationError as error:
        [first, *_] = error.errors()
        where = "".join(f"{part}: " for part in first["loc"][:1])
        raise Invalid(f"the relay cannot read the request: {where}{first['msg']}") from None
    steps = re.split(r"[/\\]", unquote(head.target.partition("?")[0]))
    if not re.fullmatch(rf'{API}/[!"$-~]+', head.target) or {".", ".."} & set(steps):
        raise Invalid(f"the relay reaches only addresses under the gateway's {API}")
    headers = {name.lower(): value for name, value in head.headers.items() if name.lower() in _SENT}
    if "authorization" not in headers:
        raise Unauthenticated("the relay adds no token, and the request has none")
    if (body_size := size - len(line) - 1) > LARGEST_BODY:
        raise TooLarge(f"the relay takes a request of {LARGEST_BODY // 2**20} MiB at most")
    return Request(
        head.method, head.target, headers, min(head.timeout, _LONGEST_WAIT), len(line) + 1, body_size
    )
