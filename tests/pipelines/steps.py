"""Steps that leave a mark each time that they run, and can be held or made to fail."""

from crossdock import PipelineController
from crossdock._api import new_id


def mark(folder, name, value=None):
    import os
    import time

    with open(f"{folder}/ran", "a") as ran:
        print(name, file=ran)
    while os.path.exists(f"{folder}/hold {name}"):
        time.sleep(0.02)
    if os.path.exists(f"{folder}/break {name}"):
        raise RuntimeError(f"{name} is broken")
    return f"{name}({value})"


def ran(folder):
    return (folder / "ran").read_text().split() if (folder / "ran").exists() else []


def add(pipe, folder, name, value=None, **options):
    arguments = {"folder": str(folder), "name": name, "value": value}
    pipe.add_function_step(name, mark, arguments, ["out"], **options)


def chain(folder, name=None, seed="a", **options):
    pipe = PipelineController(name or new_id(), **options)
    pipe.add_parameter("seed", seed)
    add(pipe, folder, "one", "fixed")
    add(pipe, folder, "two", "${one.out}+${pipeline.seed}")
    add(pipe, folder, "three", "${two.out}")
    return pipe


def statuses(pipe):
    return {name: step["status"] for name, step in pipe.steps.items()}


def result(pipe, step):
    return pipe.get_task(step).artifacts["out"].get()
