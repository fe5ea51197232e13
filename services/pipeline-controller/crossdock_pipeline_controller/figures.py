"""Pure: finds a figure among a task's metrics, by the name that a user gave."""

from crossdock_chassis.problems import Invalid, suggestion
from crossdock_proto.metrics import Metrics, SeriesState


def series_named(metrics: Metrics, name: str) -> SeriesState | None:
    """By `title/series`, or by the title alone if it has one series."""
    titled = [each for each in metrics.series if each.title == name]
    whole = (each for each in metrics.series if f"{each.title}/{each.series}" == name)
    return next(whole, titled[0] if len(titled) == 1 else None)


def figure(metrics: Metrics, name: str) -> float:
    """A single value, or else a series' last."""
    if name in metrics.values:
        return float(metrics.values[name])
    if series := series_named(metrics, name):
        return float(series.last)
    known = [*metrics.values, *(f"{each.title}/{each.series}" for each in metrics.series)]
    hint = suggestion(name, known) or f"; it reported {', '.join(known[:10]) or 'nothing'}"
    raise Invalid(f'task {metrics.task_id[:8]} reported no "{name}"{hint}')
