"""Saving a task's checkpoints, fetching them again, and the warning that it is about to be stopped."""
