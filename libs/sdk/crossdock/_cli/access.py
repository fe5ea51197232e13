"""`crossdock login`, `whoami`, `token`, `member` and `secret`."""

import getpass
import os
import stat
import sys
from pathlib import Path
from typing import Annotated, Optional

import typer

from crossdock import _credentials, _sending
from crossdock._api import Api, Record, default_api, new_id
from crossdock._cli import browser_login, output
from crossdock._cli.output import JsonFlag
from crossdock._keys import KEY_PREFIX
from crossdock.errors import Invalid

tokens = typer.Typer(help="Make, list and revoke tokens.")
members = typer.Typer(help="Your team's members and their roles.")
secrets = typer.Typer(help="Your team's secrets, which tasks take with --secret.")

Team = Annotated[Optional[str], typer.Option(help="For an operator: a team other than your own.")]
_ROLES = "admin, member or viewer"
_LONGEST_INPUT = 1024 * 1024


def read_hidden(what: str) -> str:
    """From a prompt or a pipe, never from the command line, which other users can see."""
    try:
        piped = None if sys.stdin.isatty() else sys.stdin.buffer.read(_LONGEST_INPUT)
        text = getpass.getpass(f"{what}: ") if piped is None else str(piped, "utf-8-sig")
    except UnicodeDecodeError:
        raise Invalid(
            f"the {what.lower()} is not UTF-8 text", "Encode binary data with base64 first."
        ) from None
    text = text.replace("\r\n", "\n")
    # `echo` ends a one-line value with a newline. A key file needs its last one.
    text = text.rstrip("\n") if text.count("\n") == 1 else text
    if not text:
        raise Invalid(f"no {what.lower()} was given", "Type it at the prompt, or pipe it in.")
    return text


def _identity(caller: Record) -> str:
    operator = " and an operator" if caller["operator"] else ""
    return f'{caller["name"]}, {caller["role"]} of team "{caller["team"]}"{operator}'


def _piped_in() -> bool:
    return not stat.S_ISCHR(os.fstat(sys.stdin.fileno()).st_mode)


def _token_for(api: Api, sso: Optional[bool]) -> str:
    if sso is None and not _piped_in():
        sso = bool(api.get("/info").get("single_sign_on"))
    return browser_login.token_from(api) if sso else read_hidden("Token").strip()


def login(
    url: Annotated[str, typer.Argument(help="The gateway's address.")],
    ca_file: Annotated[
        Optional[Path],
        typer.Option(envvar="CROSSDOCK_CA_FILE", help="A private certificate authority, as PEM."),
    ] = None,
    sso: Annotated[
        Optional[bool],
        typer.Option(
            "--sso/--token",
            help="Through a browser, or with a token from a prompt or a pipe. "
            "Default: a browser, if the gateway has single sign-on and no token is piped in.",
        ),
    ] = None,
) -> None:
    """Log in, and save the address and a token."""
    address = (url if "://" in url else f"https://{url}").rstrip("/")
    stranger = _credentials.Credentials(address, "", str(ca_file.resolve()) if ca_file else None)
    credentials = stranger._replace(token=_token_for(Api(stranger, patience=0), sso))
    caller = Api(credentials, patience=0).get("/whoami")
    output.note(f"Logged in as {_identity(caller)}. Saved in {_credentials.save(credentials)}.")
    if os.environ.get("CROSSDOCK_TOKEN"):
        output.note("warning: CROSSDOCK_TOKEN is set in this shell, and is used first")


def whoami(as_json: JsonFlag = False) -> None:
    """Show whose token is in use."""
    api = default_api()
    caller = api.get("/whoami")
    return output.print_json(caller) if as_json else print(f"{_identity(caller)}, at {api.credentials.url}")


@tokens.command("create")
def create_token(
    team: Team = None,
    user: Annotated[Optional[str], typer.Option(help="Added to the team if new. Default: you.")] = None,
    role: Annotated[
        Optional[str], typer.Option(help=f"Sets the user's role: {_ROLES}. A new one is a member.")
    ] = None,
    cluster: Annotated[
        Optional[str], typer.Option(help="A token for this external cluster's launcher instead.")
    ] = None,
    operator: Annotated[
        bool, typer.Option("--operator", help="It may apply set-up files and manage every team.")
    ] = False,
    label: Annotated[str, typer.Option(help="What it is for.")] = "",
    expires: Annotated[
        Optional[str], typer.Option(metavar="TIME", help="Such as 30d. Default: never.")
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Print a new token. It is not shown again."""
    wanted = {
        "team": team,
        "user": user,
        "role": role and role.lower(),
        "cluster": cluster,
        "expires_in": expires,
    }
    issued = default_api().post(
        "/tokens", {"id": new_id(), "label": label, "operator": operator, **_sending.stated(wanted)}
    )
    return output.print_json(issued) if as_json else print(issued["token"])


@tokens.command("list")
def list_tokens(team: Team = None, as_json: JsonFlag = False) -> None:
    """List your tokens or, for an admin, the team's."""
    found = list(default_api().pages("/tokens", {"team": team}))
    if as_json:
        return output.print_json(found)
    rows = (
        (
            token["id"][:8],
            (token["user"] or f"cluster {token['cluster']}") + " (operator)" * token["operator"],
            token["label"],
            output.ago(token["created_at"]),
            "revoked" if token["revoked_at"] else (token["expires_at"] or "never")[:10],
        )
        for token in found
    )
    return output.print_table(("id", "for", "label", "created", "expires"), rows, "There are no tokens.")


@tokens.command("revoke")
def revoke_token(
    token_id: Annotated[str, typer.Argument(help="From `token list`.")],
    team: Team = None,
    as_json: JsonFlag = False,
) -> None:
    """Stop a token from working."""
    if token_id.startswith("cdk_"):
        raise Invalid("that is a token, not a token's id", "`crossdock token list` shows the ids.")
    if token_id.startswith(KEY_PREFIX):
        raise Invalid("that is an application's key, not a token's id", "Use `crossdock key revoke`.")
    token = default_api().post("/tokens/{token_id}/revoke", token_id=token_id, query={"team": team})
    return output.print_json(token) if as_json else output.note(f"Token {token['id'][:8]} is revoked.")


@members.command("list")
def list_members(team: Team = None, as_json: JsonFlag = False) -> None:
    """List the team's members."""
    found = list(default_api().pages("/members", {"team": team}))
    rows = ((member["user"], member["role"] + " (from groups)" * member["from_groups"]) for member in found)
    return (
        output.print_json(found)
        if as_json
        else output.print_table(("user", "role"), rows, "There are no members.")
    )


@members.command("set")
def set_member(
    user: str,
    role: Annotated[str, typer.Option(help=f"{_ROLES.capitalize()}.")],
    team: Team = None,
    as_json: JsonFlag = False,
) -> None:
    """Add a member, or change one's role."""
    member = default_api().put("/members/{user}", {"role": role.lower()}, user=user, query={"team": team})
    return (
        output.print_json(member)
        if as_json
        else output.note(f'{user} has the role {member["role"]} in team "{member["team"]}".')
    )


@members.command("remove")
def remove_member(user: str, team: Team = None) -> None:
    """Remove a member, and revoke their tokens."""
    default_api().delete("/members/{user}", user=user, query={"team": team})
    output.note(f"{user} is removed.")


@secrets.command("set")
def set_secret(
    name: Annotated[str, typer.Argument(help="The variable's name, such as HF_TOKEN.")],
    as_json: JsonFlag = False,
) -> None:
    """Store a secret, which is read from a prompt or from standard input."""
    if "=" in name:
        raise Invalid(
            "a secret's value does not go on the command line",
            "Give its name alone, and type or pipe the value.",
        )
    secret = default_api().put("/secrets/{name}", {"value": read_hidden("Value")}, name=name)
    return output.print_json(secret) if as_json else output.note(f"Secret {name} is stored.")


@secrets.command("list")
def list_secrets(as_json: JsonFlag = False) -> None:
    """List the secrets' names."""
    found = list(default_api().pages("/secrets"))
    rows = ((secret["name"], secret["updated_by"], output.ago(secret["updated_at"])) for secret in found)
    return (
        output.print_json(found)
        if as_json
        else output.print_table(("name", "set by", "when"), rows, "There are no secrets.")
    )


@secrets.command("delete")
def delete_secret(name: str) -> None:
    """Delete a secret."""
    default_api().delete("/secrets/{name}", name=name)
    output.note(f"Secret {name} is deleted.")
