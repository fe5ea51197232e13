"""`crossdock backup` and `restore`. They need only the extra `model-registry`."""
