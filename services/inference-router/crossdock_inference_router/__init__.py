"""The inference-router service."""
