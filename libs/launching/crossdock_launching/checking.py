"""Tries an external launcher's way out, and says what is wrong with it."""

from crossdock_chassis.dialing import in_words
from crossdock_chassis.peers import Peers
from crossdock_chassis.problems import Refusal, Unauthenticated
from crossdock_chassis.settings import BadSettings
from crossdock_launching.service import LauncherSettings
from crossdock_proto.routes import API

_WAYS_OUT = "Set CROSSDOCK_CA_FILE for a private authority, or CROSSDOCK_PROXY_URL for the site's proxy."
_JOIN_AGAIN = "Have an operator run `crossdock cluster join` again, and use the new file."


class Unreachable(Exception):
    """Its arguments are a message and a remedy."""


async def check(settings: LauncherSettings, kind: str) -> None:
    if not settings.gateway_url or not settings.launcher_token:
        raise BadSettings("CROSSDOCK_GATEWAY_URL and CROSSDOCK_LAUNCHER_TOKEN must both be set")
    async with settings.dialer.session() as session:
        peers = Peers(session, settings, settings.launcher_token.get_secret_value)
        try:
            await peers.call("gateway", "GET", f"{API}/launchers/work?kind={kind}&urgent=true")
        except Refusal as refusal:
            if cause := refusal.__cause__:
                raise Unreachable(
                    f"cannot reach {settings.gateway_url}: {in_words(cause)}", _WAYS_OUT
                ) from None
            remedy = _JOIN_AGAIN if isinstance(refusal, Unauthenticated) else refusal.problem.remedy
            raise Unreachable(
                f"the gateway refuses this launcher: {refusal.problem.message}", remedy
            ) from None
