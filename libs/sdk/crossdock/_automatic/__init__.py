"""Metrics that a script reports to other libraries: taken from its trainer, or read from the files that it writes."""
