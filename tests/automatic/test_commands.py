"""Click's and Typer's parameters are recorded, and a clone's edits replace them."""

import ast

import pytest

CLICK = """
import enum, pathlib, click
Optimizer = enum.Enum("Optimizer", {"adam": 1, "sgd": 2})

@click.group()
@click.option("-v", "--verbose", count=True)
@click.pass_context
def app(ctx, verbose):
    ctx.obj = verbose

@app.command()
@click.argument("data", type=click.Path(path_type=pathlib.Path))
@click.option("--epochs", type=click.IntRange(1), default=1, help="How many.")
@click.option("--lr", default=0.5)
@click.option("--cache/--no-cache", default=True)
@click.option("--layers", type=int, multiple=True, default=[1, 2])
@click.option("--size", type=(int, int), default=(3, 4))
@click.option("--agent", default="007")
@click.option("--resume")
@click.option("--patience", default=3)
@click.option("--optimizer", type=click.Choice(Optimizer), default="adam")
@click.option("--names", default="a+b", callback=lambda ctx, param, value: value.split("+"))
@click.option("--password", hide_input=True)
@click.pass_obj
def fit(verbose, data, optimizer, layers, **rest):
    print({"verbose": verbose, "data": data.parts, "optimizer": optimizer.name, "layers": list(layers), **rest})

app()
"""
TYPER = """
import enum, pathlib, typer
from typing import Annotated, Optional
Optimizer = enum.Enum("Optimizer", {"ADAM": "adam", "SGD": "sgd"})
app = typer.Typer()

@app.callback()
def main(ctx: typer.Context, verbose: Annotated[int, typer.Option("-v", count=True)] = 0):
    ctx.obj = verbose

@app.command()
def fit(
    ctx: typer.Context,
    data: pathlib.Path,
    epochs: Annotated[int, typer.Option(min=1, help="How many.")] = 1,
    lr: float = 0.5,
    cache: bool = True,
    layers: list[int] = [1, 2],
    size: tuple[int, int] = (3, 4),
    agent: str = "007",
    resume: Optional[str] = None,
    patience: Optional[int] = 3,
    optimizer: Optimizer = Optimizer.ADAM,
    names: Annotated[str, typer.Option(callback=lambda value: value.replace("+", " "))] = "a+b",
    password: Annotated[str, typer.Option(hide_input=True)] = "",
):
    given = {**locals(), "verbose": ctx.obj, "data": data.parts, "optimizer": optimizer.value, "names": names.split()}
    del given["ctx"]
    print(given)

app()
"""
both = pytest.mark.parametrize("script", [CLICK, TYPER], ids=["click", "typer"])


def recorded(attempt):
    return attempt.folder.parameters().get("Args", {})


@both
def test_parameters_are_recorded_with_their_types_and_a_password_is_not(bare_attempt, script):
    done = bare_attempt.run(script, "-vv", "fit", "in/rows", "--epochs=2", "--password=opensesame")

    found = recorded(bare_attempt)
    assert {name: (each["value"], each["type"]) for name, each in found.items()} == {
        "verbose": ("2", "int"),
        "data": ("in/rows", "str"),
        "epochs": ("2", "int"),
        "lr": ("0.5", "float"),
        "cache": ("true", "bool"),
        "layers": ("[1, 2]", "list[int]"),
        "size": ("[3, 4]", "list[int]"),
        "agent": ("007", "str"),
        "resume": (None, "str"),
        "patience": ("3", "int"),
        "optimizer": ("adam", "str"),
        "names": ("a+b", "str"),
    }
    assert found["epochs"]["description"] == "How many."
    assert found["optimizer"]["choices"] == ["adam", "sgd"]
    assert [name for name, each in found.items() if each["optional"]] == ["resume"]
    assert done.stderr == ""


@both
def test_edits_replace_the_command_line_and_supply_what_is_required(bare_attempt, script):
    edits = {"verbose": "3", "data": "a/b", "epochs": "5", "lr": "1e-4", "cache": "no", "layers": "4,8"}
    edits |= {"size": "5 6", "agent": "0042", "patience": "None", "optimizer": "sgd", "names": "x+y"}
    bare_attempt.edit(edits | {"password": "other"})
    done = bare_attempt.run(script, "fit", "--epochs=2", "--cache", "--password=opensesame")

    assert ast.literal_eval(done.stdout) == {
        "verbose": 3,
        "data": ("a", "b"),
        "epochs": 5,
        "lr": 1e-4,
        "cache": False,
        "layers": [4, 8],
        "size": (5, 6),
        "agent": "0042",
        "resume": None,
        "patience": None,
        "optimizer": "sgd",
        "names": ["x", "y"],
        "password": "opensesame",
    }
    assert recorded(bare_attempt)["epochs"]["value"] == "5"


@both
@pytest.mark.parametrize(("value", "complaint"), [("abc", "Args/epochs"), ("0", "--epochs")])
def test_an_edit_that_the_script_would_not_take_is_a_usage_error(bare_attempt, script, value, complaint):
    bare_attempt.edit({"epochs": value})
    assert complaint in bare_attempt.run(script, "fit", "rows", status=2, env={"TERM": "dumb"}).stderr


def test_a_list_that_the_script_parses_by_itself_is_not_its_command_line(bare_attempt):
    bare_attempt.edit({"epochs": "5"})
    done = bare_attempt.run(CLICK.replace("\napp()", "\napp(['fit', 'rows'])"))
    assert ast.literal_eval(done.stdout)["epochs"] == 1
    assert recorded(bare_attempt) == {}


@pytest.mark.parametrize(
    ("switch", "left"), [("False", []), ("{'*': False, 'lr': True}", ["lr"]), ("{'lr': False}", ["epochs"])]
)
def test_arguments_can_be_left_out(bare_attempt, switch, left):
    bare_attempt.edit({"lr": "2", "epochs": "2"})
    done = bare_attempt.run(f"""
        import argparse
        from crossdock._automatic import asking
        asking.choose(asking.AttemptFolder.of_this_process(), True, {switch}, True)
        parser = argparse.ArgumentParser()
        parser.add_argument("--lr")
        parser.add_argument("--epochs")
        print(*(name for name, value in vars(parser.parse_args()).items() if value))
    """)
    assert list(recorded(bare_attempt)) == done.stdout.split() == left
