import pytest

from tests.checkpoints.jobs import Job


@pytest.fixture
def start(stack, tmp_path):
    jobs = []

    def started(source, stack=stack, **fields):
        jobs.append(Job(stack, tmp_path / f"gates-{len(jobs)}", source, **fields))
        return jobs[-1]

    yield started
    for job in jobs:
        job.api.post("/tasks/{task_id}/abort", task_id=job.id)
