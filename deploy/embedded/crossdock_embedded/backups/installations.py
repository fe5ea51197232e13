"""Where an installation keeps what a backup holds: in a home, or where the model-registry's settings say."""

import os
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from crossdock.errors import Conflict, Invalid
from crossdock_chassis.settings import variable
from crossdock_embedded.backups.archive import Addresses
from crossdock_embedded.backups.keyring import Keyring
from crossdock_embedded.detaching import Say
from crossdock_embedded.home import Home
from crossdock_model_registry.settings import RegistrySettings

_KEPT_PORTS = ("gateway", "inference-router")
_MADE_BY_A_RESTORE = ("postgres", "state.json", "keys", "data")


@dataclass(frozen=True)
class Installation:
    settings: RegistrySettings
    keyring: Keyring
    addresses: Addresses | None = None


def of_services(credentials: Path, with_files: bool) -> Installation:
    if not any(os.environ.get(variable(name)) for name in ("database_url", "database_url_file")):
        raise Invalid("CROSSDOCK_DATABASE_URL is not set", "With --credentials, it says where Postgres is.")
    no_store = {} if with_files else {variable("data_dir"): os.devnull}
    return Installation(
        RegistrySettings.from_env(no_store | dict(os.environ)), Keyring(credentials, flat=False)
    )


@contextmanager
def of_home(home: Home, say: Say) -> Iterator[Installation]:
    """Up or down."""
    if not (home.path / "postgres").is_dir():
        raise Invalid(
            f"there is no installation in {home.path}",
            "Give its --home, or --credentials for one that `crossdock up` does not run.",
        )
    if home.occupant():
        yield _in(home)
    else:
        with home.occupied(), _postgres_alone(home, say, None):
            yield _in(home)


@contextmanager
def new_home(home: Home, say: Say, earlier: Addresses | None) -> Iterator[Installation]:
    """After an error, the home is left without what was made for it."""
    if home.occupant():
        raise Conflict(f"Crossdock is up in {home.path}", "Restore into a new --home.")
    made = [path for name in _MADE_BY_A_RESTORE if not (path := home.path / name).exists()]
    made += [] if home.path.exists() else [home.path]
    home.create()
    with home.occupied():
        try:
            with _postgres_alone(home, say, earlier):
                yield _in(home)
        except BaseException:
            for path in made:
                shutil.rmtree(path, ignore_errors=True)
                path.unlink(missing_ok=True)
            raise


def _in(home: Home) -> Installation:
    from crossdock_embedded import addresses

    state = addresses.load(home)
    own: Mapping[str, str] = {
        variable("database_url"): state.database_url,
        variable("data_dir"): str(home.path / "data" / "model-registry"),
    }
    ports = {part: port for part, port in state.ports.items() if part in _KEPT_PORTS}
    host = "127.0.0.1" if state.tls else state.host  # Without its certificate, it must not open to others.
    return Installation(
        RegistrySettings.from_env({**os.environ, **own}),
        Keyring(home.path / "keys", flat=True),
        Addresses(host=host, ports=ports),
    )


@contextmanager
def _postgres_alone(home: Home, say: Say, earlier: Addresses | None) -> Iterator[None]:
    from crossdock_embedded import addresses, daemons, postgres, stack  # These need the extra `server`.

    daemons.stop(home, [*stack.SERVICES, "postgres"])  # An `up` that was killed has left them.
    if earlier and not addresses.load(home).ports:
        addresses.save(home, addresses.State(host=earlier.host, ports=earlier.ports))
    postgres.daemon(home, addresses.settle(home, ["postgres"], None, None), say).start()
    try:
        yield
    finally:
        daemons.stop(home, ["postgres"])
