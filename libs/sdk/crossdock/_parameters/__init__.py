"""A script's settings: recorded as it reads them, and replaced by a clone's edits."""
