"""Starts and stops the embedded installation: Postgres, NATS and every service."""

import http.client
import os
import signal
import socket
import ssl
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from importlib.metadata import entry_points
from pathlib import Path
from typing import Literal
from urllib.parse import urlsplit

import psutil

from crossdock._api import Api
from crossdock._credentials import Credentials
from crossdock._text_files import read_text_file
from crossdock.errors import CrossdockError, Invalid
from crossdock_chassis.dialing import Dialer
from crossdock_chassis.keys import create_keys
from crossdock_chassis.problems import Refusal
from crossdock_chassis.settings import BadSettings
from crossdock_embedded import addresses, daemons, nats_server, postgres, wiring
from crossdock_embedded.addresses import State
from crossdock_embedded.daemons import Daemon
from crossdock_embedded.detaching import CROSSDOCK, Options, Say
from crossdock_embedded.home import Home
from crossdock_embedded.own_tls import Tls

SERVICES = sorted(entry_points(group="crossdock.services").names)

PARTS = ["postgres", "nats", *SERVICES]
_START_TIME = 180
_WATCH_PERIOD = 1


def run(options: Options, say: Say, ready: Say) -> None:
    """Returns after SIGTERM or SIGINT, with everything stopped. `ready` is told the gateway's address."""
    home, setup = options.home, _checked_setup(options.config)
    home.create()
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, signal.default_int_handler)
    with home.occupied():
        _stop_children(home)
        try:
            state = addresses.settle(home, PARTS, options.host, options.port, _tls_in(options))
            create_keys(home.path / "keys", SERVICES)
            children = [nats_server.daemon(home, state, say), postgres.daemon(home, state, say)]
            for child in children:
                child.start()
            _serve(options, state, children, setup, say, ready)
        except KeyboardInterrupt:
            pass
        finally:
            for number in (signal.SIGTERM, signal.SIGINT):
                signal.signal(number, signal.SIG_IGN)
            _stop_children(home)


def run_notifying(options: Options, descriptor: int) -> None:
    """The other end of `detaching.start`."""

    def tell(kind: str, text: str) -> None:
        with suppress(OSError):  # Nobody listens once we are ready, or if the starter was interrupted.
            os.write(descriptor, f"{kind} {text}".encode() + (b"" if kind == "failed" else b"\n"))

    try:
        run(options, lambda text: tell("say", text), lambda url: tell("ready", url))
    except CrossdockError as error:
        tell("failed", "\n".join(filter(None, (error.message, error.remedy))))
        raise


def stop(home: Home) -> bool:
    """False if it was not up."""
    if pid := home.occupant():
        with suppress(psutil.NoSuchProcess):
            process = psutil.Process(pid)
            process.terminate()
            deadline = time.monotonic() + 3 * daemons.STOP_TIME
            while home.occupant() == pid:
                if time.monotonic() > deadline:
                    process.kill()
                time.sleep(0.02)
    if (home.path / "run").is_dir():
        with home.occupied():
            _stop_children(home)
    return pid is not None


def operator_api(state: State) -> Api:
    return Api(Credentials(state.url("gateway"), state.operator_token, state.ca_file))


def _tls_in(options: Options) -> Tls | Literal[False] | None:
    if not (options.tls_cert and options.tls_key):
        return False if options.no_tls else None
    # Links are not followed, since a renewal moves them.
    authority = options.ca_file and options.ca_file.absolute()
    return Tls(cert=options.tls_cert.absolute(), key=options.tls_key.absolute(), ca_file=authority)


def _checked_setup(config: Path | None) -> str | None:
    if config is None:
        return None
    from crossdock_scheduler import setup_file

    text = read_text_file(config)
    try:
        setup_file.parse(text, wiring.this_machine())
    except Refusal as refusal:
        raise Invalid(f"{config}: {refusal.problem.message}", refusal.problem.remedy) from None
    return text


def _serve(
    options: Options,
    state: State,
    children: list[Daemon],
    setup: str | None,
    say: Say,
    ready: Say,
) -> None:
    environments = wiring.environments(options.home, state, SERVICES)
    stopping, errors = threading.Event(), []

    def attend() -> None:
        try:
            _wait_until(lambda: all(_answers(state, each) for each in SERVICES), children, stopping)
            if setup is not None:
                for warning in operator_api(state).put("/setup", {"text": setup})["warnings"]:
                    say(f"warning: {warning}")
            addresses.write_env(options.home, state)
            ready(state.url("gateway"))
            _restart_the_dead(children, stopping)
        except Exception as error:
            if not stopping.is_set():
                errors.append(error)
                os.kill(os.getpid(), signal.SIGTERM)

    attendant = threading.Thread(target=attend)
    try:
        if options.split:
            wiring.spread_prometheus_ports(environments)
            for name in SERVICES:
                children.append(
                    Daemon(options.home, name, [*CROSSDOCK, "service", name], os.environ | environments[name])
                )
                children[-1].start()
            attendant.start()
            with suppress(KeyboardInterrupt):
                stopping.wait()
        else:
            from crossdock_chassis import process

            _wait_until(
                lambda: _listens(state.ports["nats"]) and _listens(state.ports["postgres"]),
                children,
                stopping,
            )
            attendant.start()
            process.run(environments)
    except BadSettings as error:
        raise Invalid(str(error)) from None
    finally:
        stopping.set()
        if attendant.is_alive():
            attendant.join()
    if errors:
        raise errors[0]


def _wait_until(condition: Callable[[], bool], children: Sequence[Daemon], stopping: threading.Event) -> None:
    deadline = time.monotonic() + _START_TIME
    while not condition():
        for child in children:
            child.require_alive()
        if stopping.wait(0.05) or time.monotonic() > deadline:
            raise CrossdockError(
                "Crossdock did not become ready", f"Its logs are in {children[0].home.folder('logs')}."
            )


def _restart_the_dead(children: Sequence[Daemon], stopping: threading.Event) -> None:
    while not stopping.wait(_WATCH_PERIOD):
        for child in children:
            if child.died():
                child.start()


def _stop_children(home: Home) -> None:
    daemons.stop(home, SERVICES)
    daemons.stop(home, ["nats", "postgres"])


def _listens(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def _answers(state: State, service: str) -> bool:
    url = urlsplit(state.url(service))
    connection = http.client.HTTPConnection(url.netloc, timeout=5)
    if url.scheme == "https":
        trust = Dialer(Path(state.ca_file) if state.ca_file else None).tls
        connection = http.client.HTTPSConnection(url.netloc, timeout=5, context=trust)
    try:
        with closing(connection):
            connection.request("GET", "/readyz")
            return connection.getresponse().status == 200
    except (socket.gaierror, ssl.SSLCertVerificationError) as error:
        remedy = "The services call each other by that name. Give --host another."
        raise Invalid(f"{url.hostname} does not lead to this machine: {error.strerror}", remedy) from None
    except (OSError, http.client.HTTPException):
        return False
