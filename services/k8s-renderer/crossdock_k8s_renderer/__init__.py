"""The k8s-renderer service."""
