"""Chooses the next trial's parameters, with Optuna. The study is made anew from the trials, so it needs no storage."""

import warnings
import zlib
from collections.abc import Sequence

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.trial import FrozenTrial, TrialState

from crossdock_pipeline_controller.sweeps import space
from crossdock_pipeline_controller.sweeps.records import StoredTrial
from crossdock_proto.sweeps import Dimension, NewSweep, TrialStatus

optuna.logging.set_verbosity(optuna.logging.ERROR)
warnings.filterwarnings("ignore", category=optuna.exceptions.ExperimentalWarning)

Point = dict[str, int | float]

_MODELLED_DRAWS = 5
_DRAWS = 10_000


def next_point(sweep: NewSweep, trials: Sequence[StoredTrial]) -> Point:
    """One that no trial has had."""
    distributions = {name: _distribution(dimension) for name, dimension in sweep.space.items()}
    seed, taken = zlib.crc32(f"{sweep.seed}/{len(trials)}".encode()), {_key(each.point) for each in trials}
    if sweep.method == "grid":
        # The sampler shuffles the grid by its seed, and gives trial N the Nth point.
        axes = {name: _axis(each) for name, each in distributions.items()}
        study = optuna.create_study(sampler=optuna.samplers.GridSampler(axes, seed=sweep.seed))
        study.add_trials([optuna.trial.create_trial(state=TrialState.FAIL)] * len(trials))
        return study.ask(distributions).params
    if sweep.method == "bayes":
        sampler = optuna.samplers.TPESampler(
            seed=seed,
            n_startup_trials=min(10, max(3, (sweep.max_trials or 0) // 4)),
            multivariate=True,
            constant_liar=True,  # Steers clear of the trials that are still running.
        )
        study = optuna.create_study(
            sampler=sampler, direction="minimize" if sweep.goal == "min" else "maximize"
        )
        study.add_trials(
            [_told(each, distributions) for each in trials if each.status is not TrialStatus.ABORTED]
        )
        for _ in range(_MODELLED_DRAWS):
            if _key(point := study.ask(distributions).params) not in taken:
                return point
    study = optuna.create_study(sampler=optuna.samplers.RandomSampler(seed))
    for _ in range(_DRAWS):
        if _key(point := study.ask(distributions).params) not in taken:
            break
    return point


def _key(point: Point) -> frozenset[tuple[str, float]]:
    return frozenset(point.items())


def _distribution(dimension: Dimension) -> BaseDistribution:
    if dimension.values is not None:
        return CategoricalDistribution(range(len(dimension.values)))
    if dimension.step:
        return IntDistribution(0, int(space.size_of(dimension)) - 1)
    low, high = space.bounds(dimension)
    if dimension.integer:
        return IntDistribution(int(low), int(high), log=dimension.log)
    return FloatDistribution(low, high, log=dimension.log)


def _axis(distribution: BaseDistribution) -> range:
    if isinstance(distribution, IntDistribution):
        return range(distribution.low, distribution.high + 1)
    assert isinstance(distribution, CategoricalDistribution), "a grid has no other kind"
    return range(len(distribution.choices))


def _told(trial: StoredTrial, distributions: dict[str, BaseDistribution]) -> FrozenTrial:
    """One that was stopped or failed counts as worse than any that completed, so the search leaves its area."""
    if trial.status is TrialStatus.COMPLETED:
        return optuna.trial.create_trial(params=trial.point, distributions=distributions, value=trial.value)
    return optuna.trial.create_trial(
        state=TrialState.PRUNED if trial.status.ended else TrialState.RUNNING,
        params=trial.point,
        distributions=distributions,
        intermediate_values={} if trial.value is None else {0: trial.value},
    )
