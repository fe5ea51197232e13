"""The serving-manager service."""
