"""`make chaos`: work under faults, and then a check that nothing was lost. docs/chaos.md has the method."""
