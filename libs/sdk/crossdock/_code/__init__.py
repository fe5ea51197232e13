"""How a task's code gets to a node: as a snapshot of a working tree, or as a clone."""
