import sys
import time

_BATCH = 1000
"""The most that `log_batch` takes."""


def start() -> float:
    began = time.perf_counter()
    import mlflow

    mlflow.start_run()
    return time.perf_counter() - began


def write(series: str, steps: str) -> str:
    import random

    from mlflow import MlflowClient
    from mlflow.entities import Metric

    client, batch = MlflowClient(), []
    run_id = str(client.create_run("0").info.run_id)
    input("=ready\n")
    for step in range(int(steps)):
        now = int(time.time() * 1000)
        batch += [Metric(f"s{number}", random.random(), now, step) for number in range(int(series))]
        if len(batch) == _BATCH or step == int(steps) - 1:
            client.log_batch(run_id, batch)
            batch = []
    return run_id


def read(run_id: str, count: str) -> float:
    from mlflow import MlflowClient

    client = MlflowClient()
    client.get_run(run_id)
    began = time.perf_counter()
    values = client.get_metric_history(run_id, "s0")
    seconds = time.perf_counter() - began
    assert len(values) == int(count)
    return seconds


if __name__ == "__main__":
    print(f"={globals()[sys.argv[1]](*sys.argv[2:])}", flush=True)
