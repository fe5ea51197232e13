"""The slurm-submitter service."""
