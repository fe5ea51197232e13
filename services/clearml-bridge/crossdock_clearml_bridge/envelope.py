"""The shape of every answer. The client retries, for ever and with no pause, any JSON that lacks it."""

import json
from datetime import datetime
from typing import Any, ClassVar

from pydantic_core import to_jsonable_python

from crossdock_chassis.problems import Conflict, Invalid, NotFound, Refusal, Unavailable
from crossdock_proto.base import new_id

API_VERSION = "2.23"
"""The newest that the client speaks."""

Json = dict[str, Any]


class Coded(Invalid):
    """A refusal that the client tells from others by its subcode."""

    subcode: ClassVar[int]


class UnknownTask(Coded):
    subcode = 101


class WrongStatus(Coded):
    subcode = 110


class UnknownModel(Coded):
    subcode = 201


class UnknownProject(Coded):
    subcode = 401


class UnknownQueue(Coded):
    subcode = 701


class Unsupported(Invalid):
    """ClearML has it, and Crossdock does not."""


class Broken(Unavailable):
    """A fault of Crossdock's that a repeat would meet again."""

    status, code = 500, "internal"


def answer(call: str, data: Json) -> Json:
    return _envelope(call, 200, 0, "OK", data)


def refusal(call: str, error: Refusal) -> Json:
    """Its `result_code` is also the HTTP status. The client repeats a call after 503, and after no other of these."""
    bad_request = error.status in (Invalid.status, Conflict.status, NotFound.status)
    message = ". ".join(filter(None, (error.problem.message, error.problem.remedy)))
    subcode = error.subcode if isinstance(error, Coded) else 0
    return _envelope(call, 400 if bad_request else error.status, subcode, message, {})


def written(reply: Json) -> str:
    return json.dumps(reply, separators=(",", ":"), default=_plain)


def _plain(value: object) -> object:
    """A time ends in `+00:00`, since the client's optimizer cannot read one that ends in `Z`."""
    return value.isoformat() if isinstance(value, datetime) else to_jsonable_python(value)


def _envelope(call: str, code: int, subcode: int, message: str, data: Json) -> Json:
    call_id = new_id()
    meta = {
        "id": call_id,
        "trx": call_id,
        "endpoint": {"name": call, "requested_version": API_VERSION, "actual_version": API_VERSION},
        "result_code": code,
        "result_subcode": subcode,
        "result_msg": message,
    }
    return {"meta": meta, "data": data}
