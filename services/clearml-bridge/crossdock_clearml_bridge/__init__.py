"""Lets the unmodified `clearml` package talk to Crossdock."""
