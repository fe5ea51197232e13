"""The stores that hold files' bytes."""
