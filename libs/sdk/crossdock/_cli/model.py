"""`crossdock model`."""

from itertools import islice
from pathlib import Path
from typing import Annotated, Optional

import typer

from crossdock._api import Record, default_api
from crossdock._cli import output
from crossdock._cli.output import JsonFlag
from crossdock._limits import in_units

app = typer.Typer(help="List, tag, push and pull models.", no_args_is_help=True)

ModelId = Annotated[str, typer.Argument(metavar="MODEL", help="A model's id, or a unique prefix of it.")]

_FILES_SHOWN = 50


@app.command("list")
def list_models(
    name: Annotated[Optional[str], typer.Option(help="Only the versions of this name.")] = None,
    project: Annotated[Optional[str], typer.Option(help="Only those in this project.")] = None,
    tag: Annotated[Optional[list[str]], typer.Option(help="Only those with this tag. Repeatable.")] = None,
    task: Annotated[Optional[str], typer.Option(help="Only those that this task made.")] = None,
    limit: Annotated[int, typer.Option(min=1, help="How many to show.")] = 50,
    as_json: JsonFlag = False,
) -> None:
    """List the team's models, newest first."""
    query = {"name": name, "project": project, "tag": tag, "task": task, "limit": min(limit, 500)}
    models = list(islice(default_api().pages("/models", query), limit))
    if as_json:
        return output.print_json(models)
    columns = ("id", "name", "version", "project", "size", "tags", "task", "created")
    return output.print_table(
        columns, map(_row, models), "No models. `crossdock model push FOLDER` adds one."
    )


@app.command()
def show(model_id: ModelId, as_json: JsonFlag = False) -> None:
    """Show a model, its lineage and its files."""
    api = default_api()
    model = api.get("/models/{model_id}", model_id=model_id)
    if as_json:
        return output.print_json(model)
    _, *ancestors = api.get("/models/{model_id}/lineage", model_id=model["id"])["models"]
    output.print_fields(
        {
            "id": model["id"],
            "name": model["name"],
            "version": model["version"],
            "project": model["project"],
            "framework": model["framework"],
            "tags": ", ".join(model["tags"]),
            "comment": model["comment"],
            "task": model["task_id"],
            "attempt": model["attempt"],
            "made from": " <- ".join(f"{_title(each)} ({each['id'][:8]})" for each in ancestors),
            "size": in_units(model["size"]),
            "digest": model["digest"],
            "store": model["output_uri"],
            "created": f"{output.ago(model['created_at'])} by {model['user']}",
        }
    )
    print()
    files = [(file["path"], in_units(file["size"]), file["digest"][:12]) for file in model["files"]]
    output.print_table(("file", "size", "digest"), files[:_FILES_SHOWN])
    if len(files) > _FILES_SHOWN:
        output.note(f"and {len(files) - _FILES_SHOWN} more, which --json lists")
    return None


@app.command()
def tag(
    model_id: ModelId,
    tags: Annotated[Optional[list[str]], typer.Argument(metavar="[TAG]...", help="Tags to add.")] = None,
    remove: Annotated[Optional[list[str]], typer.Option(help="A tag to remove. Repeatable.")] = None,
    as_json: JsonFlag = False,
) -> None:
    """Add and remove tags, and print those that the model then has."""
    edit = {"add_tags": tags or [], "remove_tags": remove or []}
    model = default_api().patch("/models/{model_id}", edit, model_id=model_id)
    if as_json:
        output.print_json(model)
    else:
        output.console().print(output.text(", ".join(model["tags"])))


@app.command()
def push(
    path: Annotated[Path, typer.Argument(help="A folder, or one file.")],
    name: Annotated[Optional[str], typer.Option(help="Default: the folder's or file's name.")] = None,
    project: Annotated[Optional[str], typer.Option(help="The project to file it under.")] = None,
    tag: Annotated[Optional[list[str]], typer.Option(help="A tag. Repeatable.")] = None,
    framework: Annotated[Optional[str], typer.Option(help="Such as PyTorch.")] = None,
    comment: Annotated[Optional[str], typer.Option(help="Free text.")] = None,
    parent: Annotated[Optional[str], typer.Option(help="The id of the model that it was made from.")] = None,
    output_uri: Annotated[
        Optional[str], typer.Option(help="s3://bucket/path. Default: the default store.")
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Register the next version of a model, and print its id. Run it again to resume an upload."""
    from crossdock._models import OutputModel

    model = OutputModel(None, name or path.resolve().name, framework, tag, comment, parent, project=project)
    if output_uri:
        model.set_upload_destination(output_uri)
    model.update_weights(path, auto_delete_file=False)
    if as_json:
        output.print_json(model._record)
    else:
        output.note(f"Registered {_title(model._record)} ({in_units(model._record['size'])}).")
        print(model.id)


@app.command()
def pull(
    model_id: ModelId,
    folder: Annotated[
        Optional[Path], typer.Argument(help="Where to put its files, replacing those of the same names.")
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Fetch a verified copy, into the cache unless a folder is given, and print its path."""
    from crossdock._files.folders import download_folder
    from crossdock._models import InputModel

    model = InputModel(model_id)
    if folder:
        download_folder(model._api, model._record["files"], folder)
    path = str(folder) if folder else model.get_local_copy()
    if as_json:
        output.print_json({**model._record, "path": path})
    else:
        print(path)


def _title(model: Record) -> str:
    return f"{model['name']} v{model['version']}"


def _row(model: Record) -> tuple[object, ...]:
    return (
        model["id"][:8],
        model["name"],
        model["version"],
        model["project"],
        in_units(model["size"]),
        ", ".join(model["tags"]),
        (model["task_id"] or "")[:8],
        output.ago(model["created_at"]),
    )
