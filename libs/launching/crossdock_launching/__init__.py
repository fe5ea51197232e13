"""What the launchers share: the Backend protocol, the reconcile loop and the bootstrap of a job."""
