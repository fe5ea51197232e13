"""The commands that need the server's extras. This module itself loads with the base install, on Python 3.9."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Optional, Union

import typer

from crossdock._cli.output import note
from crossdock.errors import CrossdockError, Invalid
from crossdock_embedded import detaching, welcome
from crossdock_embedded.home import Home, default_home

app = typer.Typer()

_PANEL = "Run Crossdock itself"
HomeOption = Annotated[
    Optional[Path],
    typer.Option("--home", metavar="DIR", help="Its data, keys and logs. Default: ~/.crossdock"),
]


@contextmanager
def _needing(extra: str) -> Iterator[None]:
    if sys.hexversion < 0x030B0000:
        raise CrossdockError(
            "the server needs Python 3.11 or later; the SDK and the other commands run on 3.9"
        )
    try:
        yield
    except ModuleNotFoundError as error:
        raise CrossdockError(
            f"this command needs {error.name}, which is not installed",
            f"Install Crossdock again from the same wheel, folder or git URL, with the extra [{extra}].",
        ) from None


def _home(path: Optional[Path]) -> Home:
    return default_home() if path is None else Home(path.expanduser().resolve())


@app.command(rich_help_panel=_PANEL)
def up(
    home: HomeOption = None,
    port: Annotated[
        Optional[int], typer.Option(min=1, max=65535, help="The gateway's port. It is remembered.")
    ] = None,
    host: Annotated[
        Optional[str],
        typer.Option(
            help="The address that the gateway and the router listen on. It is remembered. Default: 127.0.0.1"
        ),
    ] = None,
    config: Annotated[Optional[Path], typer.Option(metavar="FILE", help="A set-up file to apply.")] = None,
    split: Annotated[bool, typer.Option("--split", help="Give each service its own process.")] = False,
    detach: Annotated[bool, typer.Option("--detach", "-d", help="Return once all is ready.")] = False,
    tls_cert: Annotated[
        Optional[Path],
        typer.Option(
            metavar="FILE", help="Serve HTTPS with this certificate and its chain. It is remembered."
        ),
    ] = None,
    tls_key: Annotated[Optional[Path], typer.Option(metavar="FILE", help="The certificate's key.")] = None,
    ca_file: Annotated[
        Optional[Path], typer.Option(metavar="FILE", help="The certificate's authority, if that is private.")
    ] = None,
    no_tls: Annotated[bool, typer.Option("--no-tls", help="Forget the certificate.")] = False,
    notify: Annotated[Optional[int], typer.Option(hidden=True)] = None,
) -> None:
    """Start Postgres, NATS and every service on this machine."""
    if (tls_cert or tls_key or ca_file) and (no_tls or not (tls_cert and tls_key)):
        raise Invalid("give --tls-cert with --tls-key and perhaps --ca-file, or --no-tls alone")
    options = detaching.Options(_home(home), host, port, config, split, tls_cert, tls_key, ca_file, no_tls)
    announce = partial(welcome.announce, options.home)
    if notify is None and options.home.occupant():
        welcome.print_link(options.home)
        raise options.home.already_up()
    with _needing("server"):
        if detach and find_spec("rattler"):  # With no extras, the import below names what is missing.
            return announce(detaching.start(options, note))
        from crossdock_embedded import stack

    return stack.run(options, note, announce) if notify is None else stack.run_notifying(options, notify)


@app.command(rich_help_panel=_PANEL)
def down(home: HomeOption = None) -> None:
    """Stop what `up` started. Running tasks go on, and report when it is back."""
    with _needing("server"):
        from crossdock_embedded import stack

    found = _home(home)
    note("Crossdock has stopped." if stack.stop(found) else f"Crossdock is not up in {found.path}.")


@app.command(rich_help_panel=_PANEL)
def demo(
    home: Annotated[Optional[Path], typer.Option(metavar="DIR", help="Default: ~/.crossdock-demo")] = None,
    keep: Annotated[
        bool, typer.Option("--keep", help="Leave Crossdock and the endpoint up afterwards.")
    ] = False,
) -> None:
    """Fine-tune a small model on this machine, serve it, and ask it a question."""
    with _needing("server"):
        from crossdock_embedded import demo

    demo.run(_home(home or Path.home() / ".crossdock-demo"), keep)


@app.command(rich_help_panel=_PANEL)
def service(name: Annotated[str, typer.Argument(help="Such as scheduler or slurm-submitter.")]) -> None:
    """Run one service, with its settings in CROSSDOCK_* variables."""
    with _needing(name):
        from crossdock_chassis import process
        from crossdock_chassis.settings import BadSettings

    try:
        process.run({name: os.environ})
    except BadSettings as error:
        raise Invalid(str(error)) from None


@app.command(rich_help_panel=_PANEL)
def credentials(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="It gets a folder for each part.")],
    domain: Annotated[
        Optional[list[str]], typer.Option(metavar="SUFFIX", help="Each certificate also names PART.SUFFIX.")
    ] = None,
    public_name: Annotated[
        Optional[list[str]], typer.Option(metavar="HOST", help="A name or address that users and nodes dial.")
    ] = None,
    sender: Annotated[
        Optional[list[str]],
        typer.Option(metavar="NAME", help="A NATS user of its own for a sender of requests."),
    ] = None,
    renew: Annotated[bool, typer.Option("--renew", help="Renew certificates that are not yet due.")] = False,
) -> None:
    """Make the keys, passwords and certificates for running the services apart. What is there is kept."""
    with _needing("chassis"):
        from crossdock_chassis import process
        from crossdock_chassis.credentials import Credentials
        from crossdock_chassis.settings import BadSettings

    made = Credentials(folder, process.service_names())
    try:
        made.make(domain or (), public_name or (), renew, sender or ())
    except BadSettings as error:
        raise Invalid(str(error)) from None
    note(made.summary())


CredentialsOption = Annotated[
    Optional[Path],
    typer.Option(
        "--credentials",
        metavar="DIR",
        help="In place of --home, for services run one by one: the folder from `crossdock credentials`. "
        "Postgres and the file store are then those of the model-registry's CROSSDOCK_* variables.",
    ),
]


def _installation(home: Optional[Path], credentials: Optional[Path]) -> Union[Home, Path]:
    if home and credentials:
        raise Invalid("give --home or --credentials, not both")
    return credentials or _home(home)


@app.command(rich_help_panel=_PANEL)
def backup(
    file: Annotated[Path, typer.Argument(help="A new file, or - for standard output.")],
    home: HomeOption = None,
    credentials: CredentialsOption = None,
    files: Annotated[
        bool, typer.Option(help="Leave the file store out if it has backups of its own.")
    ] = True,
) -> None:
    """Write the database, the keys and the file store to one file, while Crossdock runs. It holds secrets."""
    with _needing("model-registry" if credentials else "server"):
        from crossdock_embedded.backups import running

        running.back_up(file, _installation(home, credentials), files)


@app.command(rich_help_panel=_PANEL)
def restore(
    file: Annotated[Path, typer.Argument(help="From `crossdock backup`, or - for standard input.")],
    home: HomeOption = None,
    credentials: CredentialsOption = None,
    check: Annotated[bool, typer.Option("--check", help="Only read the backup through.")] = False,
    keys_only: Annotated[
        bool, typer.Option("--keys-only", help="Only put its keys in --credentials.")
    ] = False,
) -> None:
    """Fill an empty, stopped installation from a backup."""
    if keys_only and (home or not credentials):
        raise Invalid("--keys-only goes with --credentials")
    with _needing("model-registry" if credentials or check else "server"):
        from crossdock_embedded.backups import running

        if check:
            running.check(file)
        elif keys_only and credentials:
            running.restore_keys(file, credentials)
        else:
            running.restore(file, _installation(home, credentials))


launcher = typer.Typer(help="Serve a cluster from another machine, such as a login node.")
app.add_typer(launcher, name="launcher", no_args_is_help=True, rich_help_panel=_PANEL)
JoinFile = Annotated[Path, typer.Argument(help="From `crossdock cluster join`.")]


@launcher.command()
def install(file: JoinFile) -> None:
    """Write a systemd user unit that runs the launcher."""
    with _needing("slurm-submitter"):
        from crossdock_embedded.keeping import Launcher

        unit = Launcher(file.resolve()).install()
    note(f"The launcher can reach Crossdock. Wrote {unit}, which reads {file} where it lies. To start it:")
    note(f"  systemctl --user daemon-reload && systemctl --user enable --now {unit.stem}")
    note("  loginctl enable-linger   # or it stops when you log out")


@launcher.command("run")
def run_launcher(file: JoinFile) -> None:
    """Run the launcher in the foreground, as its systemd unit does."""
    with _needing("slurm-submitter"):
        from crossdock_embedded.keeping import Launcher

        Launcher(file.resolve()).run()


@launcher.command()
def start(file: JoinFile) -> None:
    """Start the launcher in the background, unless it runs. It is started again if it dies."""
    with _needing("slurm-submitter"):
        from crossdock_embedded.keeping import Launcher

        kept = Launcher(file.resolve())
        started = kept.start()
    if started:
        note(f"The launcher has reached Crossdock, and runs in the background. Its log is {kept.log}.")
    elif sys.stderr.isatty():  # cron would mail it.
        note("The launcher runs already.")


@launcher.command()
def status(file: JoinFile) -> None:
    """Say where the launcher runs. Exits 1 if it does not."""
    with _needing("slurm-submitter"):
        from crossdock_embedded.keeping import Launcher

    kept = Launcher(file.resolve())
    if not (holder := kept.holder()):
        raise CrossdockError("the launcher is not running")
    if holder.foreground:
        print(f"The launcher runs on {holder.host}, as process {holder.pid}, under systemd or in a terminal.")
    else:
        print(f"The launcher runs on {holder.host}, in process group {holder.pid}. Its log is {kept.log}.")


@launcher.command()
def stop(file: JoinFile) -> None:
    """Stop the launcher. Its jobs go on."""
    with _needing("slurm-submitter"):
        from crossdock_embedded.keeping import Launcher

    note("The launcher has stopped." if Launcher(file.resolve()).stop() else "The launcher is not running.")
