"""The Slurm lab."""

import pytest

from deploy.lab import slurm


@pytest.fixture(scope="session")
def slurm_lab():
    if reason := slurm.unavailable():
        pytest.skip(reason)
    with slurm.running() as lab:
        yield lab
