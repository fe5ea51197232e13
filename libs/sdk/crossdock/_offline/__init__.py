"""What keeps a run on the user's own machine whole when Crossdock is out of reach, and uploads it later."""
