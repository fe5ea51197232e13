import sys
import time


def start() -> float:
    began = time.perf_counter()
    from crossdock import Task

    Task.init(project_name="bench", task_name="start")
    return time.perf_counter() - began


def call(count: str) -> float:
    import random

    from crossdock import Task

    log = Task.init(project_name="bench", task_name="call").get_logger()
    values = [random.random() for _ in range(int(count))]
    began = time.perf_counter()
    for step, value in enumerate(values):
        log.report_scalar(title="loss", series="train", value=value, iteration=step)
    return (time.perf_counter() - began) / len(values)


def write(series: str, steps: str) -> str:
    import random

    from crossdock import Task

    task = Task.init(project_name="bench", task_name="write")
    log, names = task.get_logger(), [f"s{number}" for number in range(int(series))]
    input("=ready\n")
    for step in range(int(steps)):
        for name in names:
            log.report_scalar(title="loss", series=name, value=random.random(), iteration=step)
    task.close()
    return task.id


def read(task_id: str, count: str) -> float:
    from crossdock import Task

    task = Task.get_task(task_id=task_id)
    began = time.perf_counter()
    values = task.get_reported_scalars()["loss"]["s0"]["y"]
    seconds = time.perf_counter() - began
    assert len(values) == int(count)
    return seconds


if __name__ == "__main__":
    print(f"={globals()[sys.argv[1]](*sys.argv[2:])}", flush=True)
