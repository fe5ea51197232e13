"""One program for each tracker, run by that tracker's own Python. Its arguments name a function and its values."""
