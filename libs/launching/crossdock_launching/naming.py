"""The name by which the scheduler tells a launcher from the others of its clusters."""

import secrets
import socket

from crossdock_chassis.settings import Settings


def launcher_name(settings: Settings) -> str:
    """Only one process can listen on a port, so one that starts again there need not wait for its own lease."""
    return f"{socket.gethostname()[:200]}:{settings.port or secrets.token_hex(4)}"
