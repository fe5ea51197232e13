"""`crossdock dead-letters`."""

import json
from collections.abc import Callable
from typing import Annotated, Optional

import typer

from crossdock._api import Record, default_api
from crossdock._cli import output
from crossdock._cli.output import JsonFlag
from crossdock.errors import Conflict, Invalid, NotFound, Unavailable

app = typer.Typer(help="For operators: messages that a service could not apply, and passed over.")

_KEEPS_NONE = "inference-router"

Service = Annotated[str, typer.Argument(help="Such as scheduler.")]
Ids = Annotated[Optional[list[int]], typer.Argument(help="From `crossdock dead-letters list`.", min=1)]
Every = Annotated[bool, typer.Option("--all", help="Every one of the service's, oldest first.")]


@app.command("list")
def list_letters(
    service: Annotated[Optional[str], typer.Argument(help="Default: every service.")] = None,
    as_json: JsonFlag = False,
) -> None:
    """List them, oldest first."""
    unread = []
    if service:
        letters = _letters(service)
    else:
        status = default_api().get("/status")
        services = [each for each in status["services"] if each["name"] != _KEEPS_NONE]
        having = [each["name"] for each in services if (each["messaging"] or {}).get("dead_letters")]
        unread = [each["name"] for each in services if each["problem"] and not each["messaging"]]
        letters = [letter for name in having for letter in _letters(name)]
    if as_json:
        output.print_json(letters)
    else:
        columns = ("service", "id", "failed", "type", "subject", "error")
        output.print_table(columns, map(_row, letters), "" if unread else "There are no dead letters.")
    if unread:
        raise Unavailable(f"the list leaves out {', '.join(unread)}", "`crossdock status` says why.")


@app.command()
def show(service: Service, id: Annotated[int, typer.Argument(min=1)], as_json: JsonFlag = False) -> None:
    """Show one, with its whole message and error."""
    letter = default_api().get("/services/{service}/dead-letters/{letter_id}", service=service, letter_id=id)
    if as_json:
        return output.print_json({"service": service, **letter})
    output.print_fields({"failed": letter["failed_at"], "error": letter["error"]})
    return print(json.dumps(letter["message"], indent=2))


@app.command()
def replay(service: Service, ids: Ids = None, every: Every = False) -> None:
    """Apply them now. One that fails again stays on the list."""

    def act(letter: int) -> None:
        default_api().post(
            "/services/{service}/dead-letters/{letter_id}/replay", service=service, letter_id=letter
        )

    _for_each(service, ids, every, act, "Applied")


@app.command()
def discard(service: Service, ids: Ids = None, every: Every = False) -> None:
    """Delete them, so that they are never applied."""

    def act(letter: int) -> None:
        default_api().delete(
            "/services/{service}/dead-letters/{letter_id}", service=service, letter_id=letter
        )

    _for_each(service, ids, every, act, "Discarded")


def _for_each(
    service: str, ids: Optional[list[int]], every: bool, act: Callable[[int], None], done: str
) -> None:
    if bool(ids) == every:
        raise Invalid("give either ids or --all")
    listed = [letter["id"] for letter in _letters(service)]
    chosen, failed = ids or listed, 0
    for letter in chosen:
        try:
            act(letter)
        except (Conflict, Invalid, NotFound) as error:
            failed += 1
            output.note(error.message)
    print(f"{done} {len(chosen) - failed} of {len(chosen)}.")
    if failed:
        raise typer.Exit(1)


def _letters(service: str) -> list[Record]:
    try:
        found = list(default_api().pages("/services/{service}/dead-letters", service=service))
    except NotFound:
        raise NotFound(
            f'there is no service "{service}" that keeps dead letters',
            "`crossdock status` shows the services.",
        ) from None
    return [{"service": service, **letter} for letter in found]


def _row(letter: Record) -> tuple[object, ...]:
    message = letter["message"]
    kind = message["type"].removeprefix("crossdock.").removesuffix(".v1")
    when, error = output.ago(letter["failed_at"]), output.brief(letter["error"], 60)
    return letter["service"], letter["id"], when, kind, message["subject"][:8], error
