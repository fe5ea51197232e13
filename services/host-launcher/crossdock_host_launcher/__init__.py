"""The host-launcher service."""
