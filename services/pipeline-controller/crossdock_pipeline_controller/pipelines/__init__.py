"""Pipelines. `references`, `graph` and `specs` are pure."""
