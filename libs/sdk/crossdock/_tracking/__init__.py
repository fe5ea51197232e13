"""Scalars and console: from the training loop to a spool on disk, from there to Crossdock, and back."""
