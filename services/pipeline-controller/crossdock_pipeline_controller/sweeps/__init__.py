"""Sweeps. `space`, `search`, `stopping` and `spreading` are pure."""
