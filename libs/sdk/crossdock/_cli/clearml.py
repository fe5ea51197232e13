"""`crossdock clearml`."""

import shlex
from typing import Optional

import typer

from crossdock import _clearml
from crossdock._api import default_api
from crossdock._cli import output
from crossdock._cli.output import JsonFlag
from crossdock._transport import NETWORK_ERRORS, Transport
from crossdock.errors import Invalid

app = typer.Typer(help="Run scripts that import `clearml`, unchanged.")


@app.command()
def env(as_json: JsonFlag = False) -> None:
    """Print the exports that point the `clearml` package here, with your token: eval "$(crossdock clearml env)"."""
    api = default_api()
    api.get("/whoami")
    variables = _clearml.variables(api.credentials)
    _require_bridge(variables["CLEARML_API_HOST"], api.credentials.ca_file)
    if name := _clearml.overriding_bundle(api.credentials):
        output.note(
            f"The client trusts only {name} while that is set: it must include {api.credentials.ca_file}."
        )
    if as_json:
        return output.print_json(variables)
    print(f"unset {_clearml.OVERRIDING}")
    for name, value in variables.items():
        print(f"export {name}={shlex.quote(value)}")
    return None


def _require_bridge(api_host: str, ca_file: Optional[str]) -> None:
    """One that is only down is no obstacle, since the client waits for it."""
    try:
        status = Transport(ca_file).request("GET", f"{api_host}/auth.login").status
    except NETWORK_ERRORS:
        return
    if status == 404:
        raise Invalid(
            "this installation does not run clearml-bridge",
            "Ask its operator to run it, and to set the gateway's CROSSDOCK_CLEARML_BRIDGE_URL.",
        )
