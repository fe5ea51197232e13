import sys
import time


def start() -> float:
    began = time.perf_counter()
    from clearml import Task

    Task.init(project_name="bench", task_name="start")
    return time.perf_counter() - began


def call(count: str) -> float:
    import random

    from clearml import Task

    task: Task = Task.init(project_name="bench", task_name="call")
    log = task.get_logger()
    values = [random.random() for _ in range(int(count))]
    began = time.perf_counter()
    for step, value in enumerate(values):
        log.report_scalar(title="loss", series="train", value=value, iteration=step)
    return (time.perf_counter() - began) / len(values)


if __name__ == "__main__":
    print(f"={globals()[sys.argv[1]](*sys.argv[2:])}", flush=True)
