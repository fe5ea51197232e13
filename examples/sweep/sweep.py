"""Searches for train.py's best learning rate and batch size.

python sweep.py                                    # on the queue `local`
python sweep.py --queue train-hpc train-k8s        # wherever there is room
"""

import argparse
from pathlib import Path

from crossdock import Range, Sweep, Task

parser = argparse.ArgumentParser(description="Sweep the learning rate and the batch size.")
parser.add_argument("--queue", nargs="+", default=["local"])
parser.add_argument("--trials", type=int, default=12)
parser.add_argument("--parallel", type=int, default=2)
args = parser.parse_args()

base = Task.create(
    project_name="Spirals", task_name="Train", repo=str(Path(__file__).parent), script="train.py", packages=[]
)
sweep = Sweep(
    base,
    space={"Args/lr": Range(1e-4, 1.0, log=True), "Args/batch_size": [8, 32, 128]},
    objective="loss/eval",
    goal="min",
    method="bayes",
    max_trials=args.trials,
    parallel=args.parallel,
)
sweep.start(queue=args.queue)
sweep.wait()
print(sweep.table())
print("Best:", sweep.best["parameters"])
