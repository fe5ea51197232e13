"""What runs on a node as one replica of an endpoint."""
