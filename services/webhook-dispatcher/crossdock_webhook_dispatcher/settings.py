"""The dispatcher's settings."""

from ipaddress import ip_network
from typing import Annotated

from pydantic import BeforeValidator, Field

from crossdock_chassis.settings import Settings
from crossdock_proto.resources import parse_duration
from crossdock_webhook_dispatcher.destinations import Network


def _networks(given: object) -> object:
    if not isinstance(given, str):
        return given
    try:
        return tuple(ip_network(each.strip()) for each in given.split(",") if each.strip())
    except ValueError as error:
        raise ValueError(
            f"{error}; give networks with commas between, such as 10.2.0.0/16,fd00::/8"
        ) from None


Seconds = Annotated[float, BeforeValidator(parse_duration)]


class DispatcherSettings(Settings):
    webhook_networks: Annotated[tuple[Network, ...], BeforeValidator(_networks)] = ()
    """Where webhooks may go besides public addresses."""
    webhook_timeout: Seconds = Field(15, gt=0, le=60)
    """For one try, from looking the name up to the answer's headers."""
    webhook_retry_period: Seconds = Field(86400, gt=0, le=6 * 86400)
    """From when a delivery is queued. It must end before the delivery leaves the log."""
