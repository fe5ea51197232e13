"""`crossdock offline`."""

import typer

app = typer.Typer(help="Upload runs that were recorded with no connection.")
