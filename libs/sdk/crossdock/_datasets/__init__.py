"""Datasets: making a version, fetching one, and giving it to a task."""
