"""Thousands of running tasks, each with a simulated runner."""
