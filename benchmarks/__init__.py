"""Measurements, each beside the bare system in the same run: `make bench`."""
