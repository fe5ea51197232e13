"""The whole round: fine-tune on Slurm and on Kubernetes at once, tag the better model, and serve it.

python pipeline.py                   # exits with 0 once the endpoint answers
python pipeline.py --reuse           # and trains only what has changed since the last run
python pipeline.py --set lr=2e-3     # any argument of train.py
"""

import argparse
from pathlib import Path

from crossdock import InputModel, PipelineController, Task

PROJECT = "Chat"
TAG = "champion"


def parse_arguments():
    parser = argparse.ArgumentParser(description="Train on two clusters, and serve the better model.")
    add = parser.add_argument
    add("--hpc-queue", default="train-hpc")
    add("--k8s-queue", default="train-k8s")
    add("--serve-queue", default="serve-k8s")
    add("--queue", default="cpu", help="for the step that picks")
    add("--endpoint", default="chat", help="made, or given the new model")
    add("--set", action="append", default=[], metavar="NAME=VALUE", help="an argument for train.py")
    add("--reuse", action="store_true", help="skip the steps whose inputs are those of an earlier run")
    args = parser.parse_args()
    if not all("=" in each for each in args.set):
        parser.error("--set takes NAME=VALUE")
    return args


def pick(a, b):
    """Runs as a task of its own. Moves the tag to the model with the lower loss, and returns its id."""
    losses = {task: task.get_reported_single_value("eval_loss") for task in map(Task.get_task, (a, b))}
    for task, loss in losses.items():
        print(f"eval_loss {loss:.4f}  {task.name}")
    best = min(losses, key=losses.get).get_models()["output"][-1]
    for earlier in InputModel.query_models(project_name=PROJECT, tags=[TAG]):
        earlier.tags = [tag for tag in earlier.tags if tag != TAG]
    best.tags = [*(tag for tag in best.tags if tag != TAG), TAG]
    return best.id


def main():
    args = parse_arguments()
    base = Task.create(
        project_name=PROJECT,
        task_name="Fine-tune",
        repo=str(Path(__file__).parent),
        script="train.py",
        argparse_args=[each.split("=", 1) for each in args.set],
    )
    pipe = PipelineController(name="round", project=PROJECT)
    pipe.add_parameter("epochs", 2)
    pipe.add_step(name="train_hpc", base_task_id=base.id, execution_queue=args.hpc_queue)
    pipe.add_step(
        name="train_k8s",
        base_task_id=base.id,
        execution_queue=args.k8s_queue,
        parameter_override={"Args/epochs": "${pipeline.epochs}"},
    )
    pipe.add_function_step(
        name="pick",
        function=pick,
        function_kwargs={"a": "${train_hpc.id}", "b": "${train_k8s.id}"},
        function_return=["model_id"],
    )
    pipe.add_endpoint_step(
        name="serve",
        model_id="${pick.model_id}",
        endpoint_name=args.endpoint,
        execution_queue=args.serve_queue,
    )
    pipe.start(queue=args.queue, reuse=args.reuse)
    pipe.wait()
    print(pipe.steps["serve"]["url"])


if __name__ == "__main__":
    main()
