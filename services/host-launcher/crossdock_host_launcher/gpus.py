"""Which of a host's GPUs a job gets. Pure."""

from collections.abc import Iterable, Mapping, Sequence

Shares = Mapping[str, float]
"""By device, as CUDA_VISIBLE_DEVICES names it."""

_ROUNDING = 1e-6


def assign(wanted: float, devices: Sequence[str], held: Iterable[Shares]) -> Shares | None:
    """None if it does not fit now. A fraction joins the fullest GPU that has room, to keep others whole."""
    free = dict.fromkeys(devices, 1.0)
    for shares in held:
        for device in shares.keys() & free.keys():
            free[device] -= shares[device]
    share, count = (wanted, 1) if 0 < wanted < 1 else (1.0, round(wanted))
    fitting = sorted(
        (device for device in devices if free[device] + _ROUNDING >= share), key=free.__getitem__
    )
    return dict.fromkeys(fitting[:count], share) if len(fitting) >= count else None
