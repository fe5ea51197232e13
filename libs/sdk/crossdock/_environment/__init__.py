"""The Python environment that a task runs in: chosen, built with uv and cached on the node."""
