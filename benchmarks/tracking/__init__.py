"""Scalars beside MLflow and clearml."""
