"""The S3 lab."""

import pytest

from deploy.lab import s3


@pytest.fixture(scope="session")
def s3_lab():
    if reason := s3.unavailable():
        pytest.skip(reason)
    with s3.running() as lab:
        yield lab


@pytest.fixture(scope="session")
def minio_lab():
    if reason := s3.unavailable():
        pytest.skip(reason)
    with s3.running_minio() as lab:
        yield lab
