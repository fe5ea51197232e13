"""Files to and from the store, and the cache of what has been fetched."""
