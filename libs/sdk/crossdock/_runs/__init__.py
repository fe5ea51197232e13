"""Pipelines and sweeps: work that Crossdock hands out as tasks by itself."""
