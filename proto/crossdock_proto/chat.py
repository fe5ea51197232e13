"""A chat with an endpoint through the gateway, for callers that hold no key, such as a browser."""

from typing import Literal

from pydantic import Field

from crossdock_proto.base import Contract, Text
from crossdock_proto.routing import EndpointName


class ChatMessage(Contract):
    role: Literal["system", "user", "assistant"]
    content: Text


class Chat(Contract):
    """What is left out is left to the engine."""

    messages: list[ChatMessage] = Field(min_length=1, max_length=1000)
    """The whole conversation."""
    model: EndpointName | None = None
    """One of the endpoint's adapters. Default: its own model."""
    temperature: float | None = Field(None, ge=0, le=2)
    max_tokens: int | None = Field(None, ge=1, le=10**7)
