"""What follows from a try: when the next one is, and when there is none. Pure."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from email.utils import parsedate_to_datetime

from crossdock_proto.webhooks import DeliveryStatus, DeliveryTry

LONGEST_PAUSE = 600
LONGEST_RETRY_AFTER = 3600


@dataclass(frozen=True)
class Outcome:
    tried: DeliveryTry
    paused_until: datetime | None = None
    """What the receiver asked for with Retry-After."""

    @property
    def taken(self) -> bool:
        return self.tried.error is None

    @property
    def gone(self) -> bool:
        return self.tried.status_code == 410


def after_try(
    outcome: Outcome, earlier_failures: int, give_up_at: datetime, at: datetime, chance: float
) -> tuple[DeliveryStatus, datetime | None]:
    """The delivery's status and its next try. `chance` is random, from 0 to 1."""
    if outcome.taken:
        return DeliveryStatus.DELIVERED, None
    if at >= give_up_at:
        return DeliveryStatus.FAILED, None
    pause = min(2 ** min(earlier_failures, 20), LONGEST_PAUSE) * (0.8 + 0.4 * chance)
    return DeliveryStatus.PENDING, min(at + timedelta(seconds=pause), give_up_at)


def retry_after(header: str, at: datetime) -> datetime | None:
    """The header holds seconds or an HTTP date. None if it holds neither, or a time that has passed."""
    try:
        if header.strip().isdecimal():
            seconds = float(header)
        else:
            asked = parsedate_to_datetime(header)
            seconds = (asked.replace(tzinfo=asked.tzinfo or UTC) - at).total_seconds()
    except (ValueError, OverflowError):
        return None
    return at + timedelta(seconds=min(seconds, LONGEST_RETRY_AFTER)) if seconds > 0 else None
