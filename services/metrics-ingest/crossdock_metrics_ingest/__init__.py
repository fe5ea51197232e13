"""The metrics-ingest service."""
