"""`python -m crossdock` is the `crossdock` command."""

from crossdock._cli.main import main

main()
