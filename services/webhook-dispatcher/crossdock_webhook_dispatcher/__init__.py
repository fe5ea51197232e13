"""Hands each team its events: as a feed, and signed, to its own URLs."""
