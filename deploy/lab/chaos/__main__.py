"""The command line of `make chaos`."""

import argparse
import shutil
import signal
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from deploy.lab import kubernetes, s3, slurm
from deploy.lab.chaos import plan, plants, report, rules, trial
from deploy.lab.chaos.evidence import Evidence

_FEWEST_TASKS = 20


def main() -> None:
    parser = argparse.ArgumentParser(prog="make chaos", description="Work under faults, and then a check.")
    parser.add_argument("--seed", type=int, default=1, help="chooses the work and the faults")
    parser.add_argument("--tasks", type=int, default=1000)
    parser.add_argument("--plant", action="store_true", help="break promises on purpose, with no other fault")
    parser.add_argument("--folder", type=Path, help="keep the logs and the evidence here, even if it passes")
    options = parser.parse_args()
    if options.tasks < _FEWEST_TASKS:
        parser.error(f"a run needs at least {_FEWEST_TASKS} tasks")
    if reason := s3.unavailable() or (
        not options.plant and (slurm.unavailable() or kubernetes.unavailable())
    ):
        sys.exit(f"This machine cannot host the labs: {reason}.")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if options.folder:
        options.folder.mkdir(parents=True, exist_ok=True)
    folder = Path(tempfile.mkdtemp(prefix="crossdock-chaos-", dir=options.folder)).absolute()
    say = partial(print, flush=True)
    folder.chmod(0o711)
    say(f"The logs are in {folder / 'home/logs'}")
    evidence = (_planted if options.plant else _run)(options.seed, options.tasks, folder / "home", say)
    findings = rules.check(evidence)
    say(f"\n{report.text(evidence, findings)}")
    failed = any(findings.values())
    if failed or options.folder:
        (folder / "evidence.json").write_text(evidence.model_dump_json())
        say(f"The logs and the evidence are kept in {folder}")
    else:
        shutil.rmtree(folder)
    sys.exit(failed)


def _run(seed: int, tasks: int, folder: Path, say: trial.Say) -> Evidence:
    with trial.prepared(plan.make(seed, tasks, list(plan.SHARES)), folder, say) as run:
        run.work()
        return run.evidence()


def _planted(seed: int, tasks: int, folder: Path, say: trial.Say) -> Evidence:
    with (
        trial.prepared(plan.make(seed, tasks, ["host"], []), folder, say) as run,
        ThreadPoolExecutor() as pool,
    ):
        say("Planting: the quotas are lifted, a task is run twice, and another's output is deleted")
        plants.lift_the_quotas(run.installation, run.setup)
        twice = pool.submit(plants.run_a_task_twice, run.installation, run.clusters)
        run.work()
        twice.result()
        plants.lose_some_output(run.installation)
        return run.evidence()


if __name__ == "__main__":
    main()
