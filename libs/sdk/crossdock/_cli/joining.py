"""`crossdock cluster join` and `leave`: the credentials of a launcher on another machine."""

import base64
import os
import re
import shlex
import tempfile
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Optional
from urllib.parse import urlsplit

import typer

from crossdock._api import Api, default_api, new_id
from crossdock._cli.output import note
from crossdock._pem import certificates_in
from crossdock._text_files import read_text_file
from crossdock.errors import Invalid, NotFound

LAUNCHERS = {"host": "host-launcher", "slurm": "slurm-submitter", "kubernetes": "k8s-renderer"}

_Cluster = Annotated[str, typer.Argument(help="One with `external: true` in the set-up.")]


def add_to(clusters: typer.Typer) -> None:
    clusters.command()(join)
    clusters.command()(leave)


def join(
    cluster: _Cluster,
    url: Annotated[
        Optional[str],
        typer.Option(help="The gateway, as the launcher reaches it. Default: its public address."),
    ] = None,
    ca_file: Annotated[
        Optional[Path],
        typer.Option(metavar="FILE", help="A private certificate authority. Default: the one you trust."),
    ] = None,
    output: Annotated[Optional[Path], typer.Option(metavar="FILE", help="Default: CLUSTER.env")] = None,
) -> None:
    """As an operator: write the file that lets a cluster's launcher in. An earlier one stops working."""
    api, file = default_api(), output or Path(f"{cluster}.env")
    settings = {
        "CROSSDOCK_CLUSTER": cluster,
        "CROSSDOCK_LAUNCHER": _launcher_of(api, cluster),
        "CROSSDOCK_GATEWAY_URL": (url := _checked(url or api.get("/info")["url"])),
    }
    if authority := ca_file or (url.startswith("https:") and api.credentials.ca_file):
        settings["CROSSDOCK_CA_BASE64"] = _certificates(Path(authority))
    issued = api.post("/tokens", {"id": new_id(), "cluster": cluster, "label": "crossdock cluster join"})
    try:
        _write(file, settings | {"CROSSDOCK_LAUNCHER_TOKEN": issued["token"]})
    except OSError as error:
        api.post("/tokens/{token_id}/revoke", token_id=issued["id"])
        raise Invalid(f"cannot write {file}: {error.strerror}") from None
    # Only now, so that a failure above leaves the present launcher at work.
    earlier = api.post("/clusters/{name}/tokens/revoke", {"keep": issued["id"]}, name=cluster)["items"]
    note(f"Wrote {file}, which holds a secret. Copy it to the launcher's machine, and run there one of:")
    note(f"  crossdock launcher install {shlex.quote(file.name)}   # as a systemd user unit")
    note(f"  crossdock launcher start {shlex.quote(file.name)}     # in the background")
    if earlier:
        note("The cluster's earlier file no longer works.")
    if url.startswith("http:"):
        note(f"warning: {url} is not behind TLS. Beyond this machine, give a TLS address as --url.")


def leave(cluster: _Cluster) -> None:
    """As an operator: shut a cluster's launcher out. Its jobs go on."""
    api = default_api()
    if not api.post("/clusters/{name}/tokens/revoke", name=cluster)["items"]:
        _launcher_of(api, cluster)
        return note(f'No launcher had a token for "{cluster}".')
    return note(f'The launcher of "{cluster}" is shut out. Its jobs go on.')


def _launcher_of(api: Api, name: str) -> str:
    clusters = api.get("/setup")["setup"]["clusters"]
    if name not in clusters:
        near = "".join(f'; did you mean "{each}"?' for each in get_close_matches(name, clusters, 1))
        raise NotFound(f'the set-up has no cluster "{name}"{near}', "Add it, with `external: true`.")
    if not clusters[name].get("external"):
        raise Invalid(
            f'the cluster "{name}" is served by the installation\'s own launcher',
            "Give it `external: true`, and apply the set-up.",
        )
    return LAUNCHERS[clusters[name]["kind"]]


def _checked(url: str) -> str:
    try:
        has_host = bool(urlsplit(url).hostname)
    except ValueError:
        has_host = False
    if not (has_host and url.isprintable() and re.fullmatch(r"https?://[^\s?#@]+", url)):
        raise Invalid("--url is not an address like https://crossdock.example.org")
    return url.rstrip("/")


def _certificates(file: Path) -> str:
    if not (pem := certificates_in(read_text_file(file))):
        raise Invalid(f"{file} holds no PEM certificate")
    return base64.b64encode(pem.encode()).decode()


def _write(file: Path, settings: dict[str, str]) -> None:
    with tempfile.TemporaryDirectory(dir=file.parent, prefix=".join-") as folder:
        staged = Path(folder, "env")
        staged.touch(mode=0o600)
        staged.write_text("".join(f"{name}={value}\n" for name, value in settings.items()))
        os.replace(staged, file)
