"""GET /status: how the installation is doing, even while parts of it are down."""

from crossdock_chassis.service import Chassis
from crossdock_gateway.status.operators import RememberedOperators
from crossdock_gateway.status.routes import router

__all__ = ["router", "wire"]


def wire(chassis: Chassis) -> None:
    """Call it after the front door is wrapped around the routes."""
    operators = RememberedOperators(chassis)
    chassis.run(operators.follow)
    chassis.wrap(operators.before)
