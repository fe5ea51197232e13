"""An installation with something real to see on every page."""
