"""`crossdock model alias`."""

from itertools import islice
from typing import Annotated, Optional

import typer

from crossdock._api import Record, default_api
from crossdock._cli import output
from crossdock._cli.output import JsonFlag

app = typer.Typer(
    help="Names such as chat@champion, which move from version to version.", no_args_is_help=True
)

ModelId = Annotated[
    str, typer.Argument(metavar="MODEL", help="An id or the start of it, NAME@ALIAS, NAME@v3 or NAME@latest.")
]
Alias = Annotated[str, typer.Argument(metavar="NAME@ALIAS", help="Such as chat@champion.")]
Expected = Annotated[
    Optional[str],
    typer.Option(
        "--expect", metavar="MODEL", help="Only if it points at this model now; `none`: at no model."
    ),
]
Limit = Annotated[int, typer.Option(min=1, help="How many to show.")]


@app.command("set")
def set_alias(alias: Alias, model_id: ModelId, expected: Expected = None, as_json: JsonFlag = False) -> None:
    """Make an alias, or move it to another version of its name."""
    from crossdock._models import aliases

    move = aliases.move(default_api(), alias, model_id, expected)
    if as_json:
        return output.print_json(move)
    before = f", after v{move['previous_version']}" if move["previous_version"] else ""
    return output.note(f"{move['name']}@{move['alias']} is {_target(move)}{before}.")


@app.command()
def remove(alias: Alias, expected: Expected = None) -> None:
    """Remove an alias. Its model and its history stay."""
    from crossdock._models import aliases

    aliases.remove(default_api(), alias, expected)
    output.note(f"Removed the alias {alias}.")


@app.command("list")
def list_aliases(
    name: Annotated[Optional[str], typer.Argument(help="Only those of this model name.")] = None,
    limit: Limit = 100,
    as_json: JsonFlag = False,
) -> None:
    """List the team's aliases, newest first."""
    moves = list(islice(default_api().pages("/aliases", {"name": name}), limit))
    if as_json:
        return output.print_json(moves)
    rows = (
        (f"{each['name']}@{each['alias']}", _target(each), _who(each), output.ago(each["moved_at"]))
        for each in moves
    )
    empty = "No aliases. `crossdock model alias set NAME@ALIAS MODEL` makes one."
    return output.print_table(("alias", "model", "by", "moved"), rows, empty)


@app.command()
def history(alias: Alias, limit: Limit = 100, as_json: JsonFlag = False) -> None:
    """Show each move of an alias, newest first."""
    moves = list(islice(default_api().pages("/aliases/{alias}/history", alias=alias), limit))
    if as_json:
        return output.print_json(moves)
    rows = (
        (
            f"{output.moment(each['moved_at']).astimezone():%Y-%m-%d %H:%M:%S %Z}",
            f"v{each['previous_version']}" if each["previous_version"] else "",
            _target(each),
            _who(each),
        )
        for each in moves
    )
    return output.print_table(("when", "from", "to", "by"), rows)


def _target(move: Record) -> str:
    return f"v{move['version']} ({move['model_id'][:8]})" if move["model_id"] else "removed"


def _who(move: Record) -> str:
    return f"{move['user']}, in task {move['by_task'][:8]}" if move["by_task"] else str(move["user"])
