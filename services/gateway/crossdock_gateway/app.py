"""The gateway's wiring."""

from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator, Field, IPvAnyNetwork, SecretStr, field_validator

from crossdock_chassis.keys import read_key
from crossdock_chassis.service import Chassis, Service
from crossdock_gateway import chat, members, pages, public, runner_archive, status, team_secrets, tokens
from crossdock_gateway.admitting import Admitter
from crossdock_gateway.audit import routes as audit_routes
from crossdock_gateway.audit import store as audit_store
from crossdock_gateway.audit.recording import Auditor
from crossdock_gateway.bridging import Bridging
from crossdock_gateway.changes import routes as change_routes
from crossdock_gateway.changes.hub import Hub
from crossdock_gateway.front_door import FrontDoor
from crossdock_gateway.request_desk import RequestDesk
from crossdock_gateway.sessions import routes as session_routes
from crossdock_gateway.sessions import store as session_store
from crossdock_gateway.sessions.exchange import Exchange
from crossdock_gateway.sign_in import routes as sign_in_routes
from crossdock_gateway.sign_in import terminals
from crossdock_gateway.sign_in.bodies import kept_small
from crossdock_gateway.sso import routes as sso_routes
from crossdock_gateway.sso.following import Follower
from crossdock_gateway.sso.provider import Provider
from crossdock_gateway.sso.settings import SignOnSettings
from crossdock_gateway.tracing import Tracing
from crossdock_gateway.vault import Vault
from crossdock_gateway.workbenches import addresses, passes, starting
from crossdock_gateway.workbenches.proxy import WorkbenchProxy
from crossdock_gateway.workbenches.tunnels import Tunnels
from crossdock_proto.identity import TOKEN_PREFIX
from crossdock_proto.resources import Duration


class GatewaySettings(SignOnSettings):
    public_url: str | None = None
    """Where users and nodes reach the gateway. Default: its host and port."""
    operator_token: SecretStr | None = None
    """The first operator's token. Every other token descends from it."""
    workbench_url: Annotated[str, AfterValidator(addresses.checked)] | None = None
    """Such as `https://*.workbenches.example.org`, where the star is a workbench's id."""
    ui_dir: Path = pages.BUILT
    """The web UI's built files."""
    trusted_proxies: Annotated[
        list[IPvAnyNetwork], BeforeValidator(lambda text: text.replace(",", " ").split())
    ] = Field(default_factory=list)
    """The addresses or networks whose X-Forwarded-For the audit log believes, with commas between."""
    audit_retention: Duration = 400 * 86400

    @field_validator("operator_token")
    @classmethod
    def _hard_to_guess(cls, token: SecretStr) -> SecretStr:
        if not token.get_secret_value().startswith(TOKEN_PREFIX) or len(token) < 36:
            raise ValueError(f"it must be {TOKEN_PREFIX} and at least 32 random characters")
        return token


async def wire(chassis: Chassis, settings: GatewaySettings) -> None:
    vault = Vault(read_key(settings.keys_dir, "secrets.key").strip())
    exchange = Exchange(chassis, vault)
    scheme = "https" if settings.tls_cert_file else "http"
    public_url = settings.public_url or f"{scheme}://{settings.host}:{settings.port}"
    workbenches, tunnels = addresses.Addresses(settings.workbench_url, public_url), Tunnels(chassis, exchange)
    chassis.exits.push_async_callback(tunnels.close)
    hub = Hub(chassis.bus)
    auditor = Auditor(chassis.database, settings.trusted_proxies)
    chassis.provide(
        auditor,
        hub,
        vault,
        exchange,
        runner_archive.build(),
        public.PublicAddress(
            public_url, chassis.dialer.authorities(), settings.oidc_issuer and settings.oidc_label
        ),
        _sign_on(chassis, settings, vault, public_url),
        workbenches,
        tokens.Hashes(chassis),
    )
    door_to = partial(
        FrontDoor, chassis=chassis, admitter=Admitter(chassis, public_url), vault=vault, auditor=auditor
    )
    chassis.wrap(kept_small)
    chassis.wrap(lambda own_routes: door_to(pages.Pages(own_routes, settings.ui_dir)))
    status.wire(chassis)
    if chassis.telemetry.exporting:
        chassis.wrap(partial(Tracing, telemetry=chassis.telemetry))
    chassis.wrap(partial(Bridging, session=chassis.session, bridge_url=settings.clearml_bridge_url))
    chassis.wrap(lambda gateway: WorkbenchProxy(gateway, chassis, workbenches, tunnels))
    chassis.run(hub.run)
    chassis.lead(partial(session_store.sweep, chassis.database))
    chassis.lead(partial(audit_store.prune, chassis.database, timedelta(seconds=settings.audit_retention)))
    RequestDesk(chassis, door_to).open()
    if settings.operator_token:
        await tokens.install_operator(chassis.database, settings.operator_token.get_secret_value())


def _sign_on(chassis: Chassis, settings: GatewaySettings, vault: Vault, public_url: str) -> sso_routes.SignOn:
    if not settings.oidc_issuer:
        return sso_routes.SignOn(None)
    follower = Follower(
        chassis.database, chassis.peers, vault, Provider(chassis.session, settings, public_url)
    )
    chassis.lead(follower.follow_setup)
    chassis.lead(follower.follow_provider)
    return sso_routes.SignOn(follower)


SERVICE = Service(
    name="gateway",
    settings=GatewaySettings,
    wire=wire,
    routers=(
        public.router,
        members.router,
        tokens.router,
        team_secrets.router,
        session_routes.router,
        passes.router,
        starting.router,
        chat.router,
        sign_in_routes.router,
        sso_routes.router,
        terminals.router,
        change_routes.router,
        status.router,
        audit_routes.router,
    ),
    migrations=Path(__file__).with_name("migrations"),
    websockets=True,
)
