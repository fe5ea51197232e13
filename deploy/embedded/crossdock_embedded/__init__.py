"""The whole of Crossdock on one machine: `crossdock up` and `crossdock demo`."""
