"""Crossdock SDK."""
