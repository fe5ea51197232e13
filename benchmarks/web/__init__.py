"""How soon each page of the web UI is usable, at two sizes."""
