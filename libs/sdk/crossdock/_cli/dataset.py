"""`crossdock dataset`."""

from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Annotated, Optional

import typer

from crossdock._api import Api, Record, default_api, new_id
from crossdock._cli import output
from crossdock._cli.output import JsonFlag
from crossdock._datasets.inputs import find, title
from crossdock._limits import in_units
from crossdock.errors import Invalid, NotFound

app = typer.Typer(help="Push, list, pull and delete versioned datasets.")

Reference = Annotated[
    str, typer.Argument(metavar="DATASET", help="NAME@v3, NAME for its newest version, or an id.")
]

_SHOWN = 20


@app.command()
def push(
    path: Annotated[Path, typer.Argument(help="A folder, or one file: the whole of the new version.")],
    name: Annotated[Optional[str], typer.Option(help="Default: the folder's or file's name.")] = None,
    project: Annotated[Optional[str], typer.Option(help="The project to file it under.")] = None,
    tag: Annotated[Optional[list[str]], typer.Option(help="A tag. Repeatable.")] = None,
    description: Annotated[str, typer.Option(help="Free text.", show_default=False)] = "",
    parent: Annotated[
        Optional[list[str]],
        typer.Option(
            metavar="DATASET", help="What it was made from. Repeatable. Default: the version before."
        ),
    ] = None,
    output_uri: Annotated[
        Optional[str], typer.Option(help="s3://bucket/path. Default: the default store.")
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Register the next version, and print NAME@VERSION. Only files that the store lacks are sent."""
    from crossdock._datasets.contents import MOST_FILES, Contents, checked_name
    from crossdock._files.folders import files_at

    api, name = default_api(), checked_name(name or path.resolve().name)
    sources = files_at(path, MOST_FILES)
    if not sources:
        raise Invalid(f"{path} holds no file")
    parents = (
        [find(api, each) for each in parent]
        if parent
        else api.get("/datasets", query={"name": name, "limit": 1})["items"]
    )
    fields: Record = {"id": new_id(), "name": name, "project": project, "tags": tag or []}
    fields.update(description=description, parents=[each["id"] for each in parents])
    contents = Contents()
    contents.store(api, sources, output_uri)
    dataset = contents.register(api, fields, output_uri)
    if as_json:
        return output.print_json(dataset)
    made = dataset["id"] == fields["id"]
    output.note(
        f"Registered {_amount(dataset)}." if made else "Nothing has changed, so there is no new version."
    )
    return print(title(dataset))


@app.command("list")
def list_datasets(
    name: Annotated[Optional[str], typer.Option(help="Only the versions of this name.")] = None,
    project: Annotated[Optional[str], typer.Option(help="Only those in this project.")] = None,
    tag: Annotated[Optional[list[str]], typer.Option(help="Only those with this tag. Repeatable.")] = None,
    task: Annotated[Optional[str], typer.Option(help="Only those that this task made.")] = None,
    limit: Annotated[int, typer.Option(min=1, help="How many to show.")] = 50,
    as_json: JsonFlag = False,
) -> None:
    """List the versions of the team's datasets, newest first."""
    query = {"name": name, "project": project, "tag": tag, "task": task, "limit": min(limit, 500)}
    datasets = list(islice(default_api().pages("/datasets", query), limit))
    if as_json:
        return output.print_json(datasets)
    columns = ("dataset", "project", "files", "size", "tags", "task", "created")
    return output.print_table(
        columns, map(_row, datasets), "No datasets. `crossdock dataset push FOLDER` adds one."
    )


@app.command()
def show(reference: Reference, as_json: JsonFlag = False) -> None:
    """Show a version: what it was made from, the tasks that took it, and its files."""
    api = default_api()
    dataset = find(api, reference)
    uses = api.pages("/datasets/{dataset}/uses", {"limit": 500}, dataset=dataset["id"])
    if as_json:
        from crossdock._datasets.fetching import manifest

        return output.print_json({**dataset, "uses": list(uses), "files": manifest(api, dataset)})
    takers = [use["task_id"] for use in islice(uses, _SHOWN + 1)]
    more = ["and more, which --json lists"] * (len(takers) > _SHOWN)
    output.print_fields(
        {
            "dataset": title(dataset),
            "id": dataset["id"],
            "project": dataset["project"],
            "tags": ", ".join(dataset["tags"]),
            "description": dataset["description"],
            "size": _amount(dataset),
            "digest": dataset["digest"],
            "created": f"{output.ago(dataset['created_at'])} by {dataset['user']}",
            "made from": ", ".join(map(title, dataset["parents"])),
            "made by": dataset["task_id"] and _task(api, dataset["task_id"]),
            "used by": "\n".join([*(_task(api, each) for each in takers[:_SHOWN]), *more]),
        }
    )
    print()
    files = api.get("/datasets/{dataset}/files", query={"limit": _SHOWN}, dataset=dataset["id"])["items"]
    rows = ((file["path"], in_units(file["size"]), file["digest"][:12]) for file in files)
    output.print_table(("file", "size", "digest"), rows)
    if dataset["file_count"] > _SHOWN:
        output.note(f"and {dataset['file_count'] - _SHOWN:,} more, which --json lists")
    return None


@app.command()
def pull(
    reference: Reference,
    folder: Annotated[
        Optional[Path], typer.Argument(help="Where to put its files, replacing those of the same names.")
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Fetch a verified copy, into the cache unless a folder is given, and print its path."""
    from crossdock._datasets import fetching
    from crossdock._datasets.dataset import Dataset

    dataset = Dataset.get(reference)
    if folder:
        fetching.copy_to(dataset._take(), dataset._record, folder)
    path = str(folder) if folder else dataset.get_local_copy()
    return output.print_json({**dataset._record, "path": path}) if as_json else print(path)


@app.command()
def delete(
    reference: Annotated[str, typer.Argument(metavar="DATASET", help="NAME@v3, or an id.")],
) -> None:
    """Delete one version, unless an unfinished task needs it. Other versions stay whole."""
    api = default_api()
    dataset = find(api, reference)
    api.delete("/datasets/{dataset}", dataset=reference)
    output.note(f"Deleted {title(dataset)}. `crossdock gc` frees the files that nothing else has.")


def _task(api: Api, task_id: str) -> str:
    with suppress(NotFound):
        task = api.get("/tasks/{task_id}/state", task_id=task_id)
        return f"task {task_id[:8]}  {task['status']}  {' '.join(task['name'].split())[:60]}"
    return f"task {task_id[:8]}  deleted"


def _amount(dataset: Record) -> str:
    count = dataset["file_count"]
    return f"{in_units(dataset['size'])} in {count:,} file{'s' * (count != 1)}"


def _row(dataset: Record) -> tuple[object, ...]:
    return (
        title(dataset),
        dataset["project"],
        f"{dataset['file_count']:,}",
        in_units(dataset["size"]),
        ", ".join(dataset["tags"]),
        (dataset["task_id"] or "")[:8],
        output.ago(dataset["created_at"]),
    )
