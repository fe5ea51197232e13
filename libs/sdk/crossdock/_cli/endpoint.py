"""`crossdock endpoint`: serve models."""

import itertools
from typing import Annotated, Optional

import typer

from crossdock._api import default_api
from crossdock._cli import endpoint_compare, endpoint_view, output, ui
from crossdock._cli import endpoint_options as shared
from crossdock._cli.model_lineage import print_tree
from crossdock._cli.output import JsonFlag
from crossdock._cli.task_options import Volumes
from crossdock._cli.traffic import recent_traffic
from crossdock._endpoint import Endpoint
from crossdock.errors import NotFound

app = typer.Typer(help="Serve models behind OpenAI-compatible URLs.", no_args_is_help=True)

Which = Annotated[str, typer.Argument(metavar="ENDPOINT", help="Its name, its id, or the start of its id.")]
WaitFlag = Annotated[
    bool, typer.Option("--wait", help="Wait until it answers; exit 1 if the model cannot load.")
]


@app.command()
def create(
    context: typer.Context,
    model: Annotated[
        str, typer.Argument(help="The model: its id or the start of it, NAME@ALIAS or NAME@v3.")
    ],
    name: Annotated[Optional[str], typer.Option(help="Default: made from the model's name.")] = None,
    queue: Annotated[str, typer.Option(help="Where its replicas run.")] = "local",
    cluster: Annotated[Optional[str], typer.Option(help="Use only this one of the queue's clusters.")] = None,
    volume: Volumes = None,
    follow: shared.Follow = None,
    gpus: shared.Gpus = None,
    cpus: shared.Cpus = None,
    memory: shared.Memory = None,
    engine: shared.Engine = None,
    options: shared.Options = None,
    args: shared.Args = None,
    adapters: shared.Adapters = None,
    image: shared.Image = None,
    command: shared.Command = None,
    requirements: shared.Requirements = None,
    health_path: shared.HealthPath = None,
    key_variable: shared.KeyVariable = None,
    replicas: shared.Replicas = None,
    min_replicas: shared.MinReplicas = None,
    max_replicas: shared.MaxReplicas = None,
    target_in_flight: shared.TargetInFlight = None,
    scale_down_after: shared.ScaleDownAfter = None,
    idle_after: shared.IdleAfter = None,
    hold_timeout: shared.HoldTimeout = None,
    drain_timeout: shared.DrainTimeout = None,
    silence_limit: shared.SilenceLimit = None,
    update_timeout: shared.UpdateTimeout = None,
    probation: shared.Probation = None,
    wait: WaitFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Serve a model."""
    chosen = shared.chosen(context.params)
    made = Endpoint.create(model, name, queue, cluster=cluster, volumes=volume or (), **chosen)
    if not as_json:
        ui.note_page(default_api(), "endpoint", made.id)
    _finish(made, wait, as_json)


@app.command("list")
def list_endpoints(
    limit: Annotated[int, typer.Option(min=1, help="Show at most this many.")] = 100,
    as_json: JsonFlag = False,
) -> None:
    """List the team's endpoints, newest first."""
    records = list(itertools.islice(default_api().pages("/endpoints"), limit))
    (output.print_json if as_json else endpoint_view.print_endpoints)(records)


@app.command()
def show(endpoint: Which, as_json: JsonFlag = False) -> None:
    """Show an endpoint, its replicas, and why it waits or has failed."""
    _finish(Endpoint.get(endpoint), False, as_json)


@app.command()
def lineage(endpoint: Which, as_json: JsonFlag = False) -> None:
    """Show what an endpoint serves: its model, and the task, commit, datasets and models behind that."""
    record = Endpoint.get(endpoint).record
    adapters = [each["model_id"] for each in record["adapters"]]
    earlier = (each["model_id"] for each in record["replicas"] if each["status"] != "stopping")
    lineages = {
        model_id: default_api().get("/models/{model_id}/lineage", model_id=model_id)
        for model_id in dict.fromkeys([record["model_id"], *adapters, *earlier])
    }
    if as_json:
        present = [record["model_id"], *adapters]
        others = {
            "adapters": [lineages[each] for each in adapters],
            "earlier": [lineages[each] for each in lineages if each not in present],
        }
        output.print_json({"endpoint": record, **lineages[record["model_id"]], **others})
    else:
        print_tree(
            list(lineages.values()), f"endpoint {record['name']} ({record['id'][:8]}), {record['status']}"
        )


@app.command()
def chat(
    endpoint: Which,
    prompt: Annotated[str, typer.Argument(help="The message to send.")],
    adapter: Annotated[Optional[str], typer.Option(help="Ask this one of its adapters.")] = None,
    max_tokens: Annotated[Optional[int], typer.Option(min=1, help="The longest answer.")] = None,
    temperature: Annotated[
        Optional[float], typer.Option(min=0, help="0 always takes the likeliest word.")
    ] = None,
) -> None:
    """Ask the model a question."""
    found = Endpoint.get(endpoint)
    if adapter is not None and adapter not in (each["name"] for each in found.record["adapters"]):
        raise NotFound(
            f'the endpoint "{found.name}" has no adapter "{adapter}"',
            f"`crossdock endpoint show {found.name}` lists its adapters.",
        )
    if found.record["status"] == "idle":
        output.note(f"{found.name} is idle, so this waits for a replica to start.")
    options = {"model": adapter, "max_tokens": max_tokens, "temperature": temperature}
    given = {name: value for name, value in options.items() if value is not None}
    output.console().print(output.text(found.chat(prompt, **given)), soft_wrap=True)


app.command()(endpoint_compare.compare)


@app.command()
def update(
    context: typer.Context,
    endpoint: Which,
    model: Annotated[Optional[str], typer.Option(help="Serve this model instead, at the same URL.")] = None,
    follow: shared.Follow = None,
    gpus: shared.Gpus = None,
    cpus: shared.Cpus = None,
    memory: shared.Memory = None,
    engine: shared.Engine = None,
    options: shared.Options = None,
    args: shared.Args = None,
    adapters: shared.Adapters = None,
    image: shared.Image = None,
    command: shared.Command = None,
    requirements: shared.Requirements = None,
    health_path: shared.HealthPath = None,
    key_variable: shared.KeyVariable = None,
    replicas: shared.Replicas = None,
    min_replicas: shared.MinReplicas = None,
    max_replicas: shared.MaxReplicas = None,
    target_in_flight: shared.TargetInFlight = None,
    scale_down_after: shared.ScaleDownAfter = None,
    idle_after: shared.IdleAfter = None,
    hold_timeout: shared.HoldTimeout = None,
    drain_timeout: shared.DrainTimeout = None,
    silence_limit: shared.SilenceLimit = None,
    update_timeout: shared.UpdateTimeout = None,
    probation: shared.Probation = None,
    wait: WaitFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Change an endpoint while it serves; what is left out stays. With no options, have a failed one try again now."""
    found = Endpoint.get(endpoint)
    _finish(found.update(model, **shared.chosen(context.params, found.record["engine"])), wait, as_json)


@app.command()
def revisions(endpoint: Which, as_json: JsonFlag = False) -> None:
    """List what an endpoint has been set to run, from the present one back."""
    found = Endpoint.get(endpoint)
    if as_json:
        output.print_json(found.revisions())
    else:
        endpoint_view.print_revisions(found.revisions(), found.record["revision"])


@app.command()
def rollback(
    endpoint: Which,
    to: Annotated[
        Optional[int],
        typer.Option(metavar="REVISION", help="Default: the last that served and did not fail."),
    ] = None,
    wait: WaitFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Go back to an earlier revision."""
    _finish(Endpoint.get(endpoint).rollback(to), wait, as_json)


@app.command()
def delete(
    endpoint: Which,
    now: Annotated[bool, typer.Option("--now", help="Cut the requests that are in flight.")] = False,
) -> None:
    """Delete an endpoint. Its replicas finish their requests and stop, and the model stays."""
    found = Endpoint.get(endpoint)
    found.delete(drain=not now)
    output.note(f"Deleted the endpoint {found.name}.")


@app.command()
def engines(
    name: Annotated[Optional[str], typer.Argument(help="Show this one, with its options.")] = None,
    as_json: JsonFlag = False,
) -> None:
    """List the catalogue of engines."""
    catalogue = {each["name"]: each for each in default_api().pages("/engines")}
    if name is None:
        (output.print_json if as_json else endpoint_view.print_engines)(list(catalogue.values()))
    elif name.lower() in catalogue:
        (output.print_json if as_json else endpoint_view.print_engine)(catalogue[name.lower()])
    else:
        raise NotFound(f'there is no engine "{name}"', f"The catalogue has {', '.join(catalogue)}.")


def _finish(endpoint: Endpoint, wait: bool, as_json: bool) -> None:
    if wait and endpoint.record["status"] != "stopped":
        endpoint.wait(on_change=lambda line: output.note(f"{endpoint.name}: {line}"))
    if as_json:
        output.print_json(endpoint.record)
    else:
        endpoint_view.print_endpoint(endpoint.record, recent_traffic(endpoint.id))
