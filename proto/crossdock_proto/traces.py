"""Stages of a journey, as spans of one W3C trace."""

import secrets
from datetime import datetime

from pydantic import Field

from crossdock_proto.base import Contract


class Span(Contract):
    trace_id: str
    span_id: str
    parent_id: str | None
    name: str
    service: str
    team: str
    started_at: datetime
    ended_at: datetime | None = None
    """Null while the stage lasts."""
    error: str | None = None
    attributes: dict[str, str] = Field(default_factory=dict)

    @classmethod
    def begin(
        cls, name: str, *, parent: str | None, service: str, team: str, at: datetime, **attributes: str
    ) -> "Span":
        """A new span under the traceparent `parent`, or the root of a new trace."""
        trace_id, parent_id = parent.split("-")[1:3] if parent else (secrets.token_hex(16), None)
        return cls.model_validate(
            {
                "trace_id": trace_id,
                "span_id": secrets.token_hex(8),
                "parent_id": parent_id,
                "name": name,
                "service": service,
                "team": team,
                "started_at": at,
                "attributes": attributes,
            }
        )

    def ended(self, at: datetime, error: str | None = None) -> "Span":
        return self.model_copy(update={"ended_at": max(at, self.started_at), "error": error})

    @property
    def traceparent(self) -> str:
        return f"00-{self.trace_id}-{self.span_id}-01"


class Journey(Contract):
    trace_id: str | None
    spans: list[Span]
    """The first span and all that descend from it: each parent before its children, in order of start."""
    url: str | None = None
    """The trace's page on the tracing server, if the installation names one."""
