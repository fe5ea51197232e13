"""`crossdock model`."""

from itertools import islice
from pathlib import Path
from typing import Annotated, Optional

import typer

from crossdock._api import Record, default_api
from crossdock._cli import model_alias, output
from crossdock._cli.model_alias import ModelId
from crossdock._cli.model_lineage import print_tree, source_text, title
from crossdock._cli.output import JsonFlag
from crossdock._limits import in_units

app = typer.Typer(
    help="List, push, import, pull and delete models, and move their aliases.", no_args_is_help=True
)
app.add_typer(model_alias.app, name="alias")

Project = Annotated[Optional[str], typer.Option(help="The project to file it under.")]
NewTags = Annotated[Optional[list[str]], typer.Option("--tag", help="A tag. Repeatable.")]
Framework = Annotated[Optional[str], typer.Option(help="Such as PyTorch.")]
Comment = Annotated[Optional[str], typer.Option(help="Free text.")]
Parent = Annotated[
    Optional[str], typer.Option(help="The model that it was made from; for an adapter, its base.")
]
OutputUri = Annotated[Optional[str], typer.Option(help="s3://bucket/path. Default: the default store.")]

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
    columns = ("id", "name", "version", "aliases", "kind", "project", "size", "tags", "task", "created")
    return output.print_table(
        columns, map(_row, models), "No models. `crossdock model push FOLDER` adds one."
    )


@app.command()
def show(model_id: ModelId, as_json: JsonFlag = False) -> None:
    """Show a model and its files."""
    api = default_api()
    model = api.get("/models/{model_id}", model_id=model_id)
    if as_json:
        return output.print_json(model)
    lineage = api.get("/models/{model_id}/lineage", model_id=model["id"])
    titles = {
        each["id"]: f"{title(each)} ({each['id'][:8]})" + ", deleted" * bool(each["deleted_at"])
        for each in lineage["models"]
    }
    output.print_fields(
        {
            "id": model["id"],
            "name": model["name"],
            "version": model["version"],
            "aliases": ", ".join(model["aliases"]),
            "adapter": model["adapter"] and _adapter_text(model["adapter"], titles),
            "project": model["project"],
            "framework": model["framework"],
            "tags": ", ".join(model["tags"]),
            "comment": model["comment"],
            "task": model["task_id"],
            "attempt": model["attempt"],
            "made from": titles.get(model["parent"]),
            "source": model["source"] and source_text(model["source"]),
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
def lineage(model_id: ModelId, as_json: JsonFlag = False) -> None:
    """Show the task, commit, datasets and models that a model was made from, and theirs in turn."""
    found = default_api().get("/models/{model_id}/lineage", model_id=model_id)
    return output.print_json(found) if as_json else print_tree([found])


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
    project: Project = None,
    tag: NewTags = None,
    framework: Framework = None,
    comment: Comment = None,
    parent: Parent = None,
    output_uri: OutputUri = None,
    as_json: JsonFlag = False,
) -> None:
    """Register the next version of a model, and print its id. Run it again to resume an upload."""
    from crossdock._models import OutputModel

    model = OutputModel(None, name or path.resolve().name, framework, tag, comment, parent, project=project)
    if output_uri:
        model.set_upload_destination(output_uri)
    model.update_weights(path, auto_delete_file=False)
    _print_registered(model._record, as_json)


@app.command("import")
def import_model(
    source: Annotated[str, typer.Argument(help="hf://ORG/NAME, hf://ORG/NAME@REVISION, a folder or a file.")],
    name: Annotated[Optional[str], typer.Option(help="Default: ORG/NAME, or the folder's name.")] = None,
    include: Annotated[
        Optional[list[str]],
        typer.Option(
            help="Only files like this, such as '*.gguf'. Repeatable. Default: one format of weights."
        ),
    ] = None,
    exclude: Annotated[Optional[list[str]], typer.Option(help="No files like this. Repeatable.")] = None,
    project: Project = None,
    tag: NewTags = None,
    framework: Framework = None,
    comment: Comment = None,
    parent: Parent = None,
    output_uri: OutputUri = None,
    as_json: JsonFlag = False,
) -> None:
    """Copy a model from the Hugging Face Hub or a folder, unless it is there already, and print its id."""
    from crossdock._models import importing

    fields = {"name": name, "project": project, "tags": tag, "framework": framework, "comment": comment}
    stated = {**fields, "parent": parent, "output_uri": output_uri}
    model, is_new, skipped = importing.import_model(
        default_api(), source, stated, include or [], exclude or []
    )
    if skipped and is_new:
        more = f" and {len(skipped) - 5} more" if len(skipped) > 5 else ""
        output.note(
            f"Left out as other formats of the weights: {', '.join(skipped[:5])}{more}. --include '*' takes all."
        )
    _print_registered(model, as_json, "Registered" if is_new else "Already imported as")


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
        model._record_use()
    path = str(folder) if folder else model.get_local_copy()
    if as_json:
        output.print_json({**model._record, "path": path})
    else:
        print(path)


@app.command()
def delete(model_id: ModelId) -> None:
    """Delete a model, unless an alias, an adapter or an endpoint uses it. Lineage keeps its record."""
    api = default_api()
    model = api.get("/models/{model_id}", model_id=model_id)
    api.delete("/models/{model_id}", model_id=model["id"])
    output.note(f"Deleted {title(model)}. Garbage collection frees the files that nothing else uses.")


def _print_registered(model: Record, as_json: bool, verb: str = "Registered") -> None:
    if as_json:
        return output.print_json(model)
    output.note(f"{verb} {title(model)} ({in_units(model['size'])}).")
    return print(model["id"])


def _adapter_text(adapter: Record, titles: dict[str, str]) -> str:
    outside = (
        f"{adapter['base_name']}, from outside the registry" if adapter["base_name"] else "an unknown base"
    )
    return f"{adapter['kind']}, on {titles.get(adapter['base_id'], outside)}"


def _row(model: Record) -> tuple[object, ...]:
    return (
        model["id"][:8],
        model["name"],
        model["version"],
        ", ".join(model["aliases"]),
        f"{model['adapter']['kind']} adapter" if model["adapter"] else "model",
        model["project"],
        in_units(model["size"]),
        ", ".join(model["tags"]),
        (model["task_id"] or "")[:8],
        output.ago(model["created_at"]),
    )
