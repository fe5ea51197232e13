"""Real clusters and servers on one machine, for tests, benchmarks and the lab demo."""
