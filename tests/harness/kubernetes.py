"""The Kubernetes lab, for any test."""

import pytest

from deploy.lab import kubernetes


@pytest.fixture(scope="session")
def k8s_lab():
    if reason := kubernetes.unavailable():
        pytest.skip(reason)
    with kubernetes.running() as lab:
        yield lab
