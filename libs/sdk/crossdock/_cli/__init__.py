"""The `crossdock` command.

No module here postpones its annotations: on Python 3.9 Typer would then not see the options in them.
"""
