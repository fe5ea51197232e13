"""The model-registry service."""
