"""Whose turn it is: teams by their use for their weight, and a team's tasks by priority and arrival."""

import heapq
from collections.abc import Callable, Container, Iterable, Iterator, Sequence

from crossdock_scheduler.policy.ledger import Ledger
from crossdock_scheduler.policy.rules import Rules
from crossdock_scheduler.policy.snapshot import Ask, History, Waiting

Share = tuple[float, float]
_Head = tuple[Waiting, Iterator[Waiting]]

_MOST_REFUSALS = 5000
"""In one round, split evenly among the teams, so that thousands of different asks cannot make a pass slow."""
_FEWEST_REFUSALS = 5


def share(rules: Rules, ledger: Ledger, history: History, team: str, kind: str) -> Share:
    """What the team borrows and has borrowed of late; then, for a tie, all of its use."""
    terms = rules.terms(team)
    held, recent = ledger.team(team).due.get(kind, 0), history.recent.get(team, {}).get(kind, 0)
    own = terms.guaranteed.get(kind)
    if own is None:
        own = sum(amount for each, amount in terms.guaranteed.items() if each.startswith(kind))
    scale = terms.weight * (rules.total[kind] or 1)
    return (max(0, held - own) + max(0, recent - own)) / scale, (held + recent) / scale


def take_turns(
    lanes: Iterable[Sequence[Waiting]],
    served: Container[str],
    share_of: Callable[[Ask], Share],
    offer: Callable[[Waiting], bool],
) -> None:
    """Offers room to one task after another. When one cannot be served, nor can the rest of its lane."""
    heads: dict[str, list[_Head]] = {}
    for lane in lanes:
        _advance(heads.setdefault(lane[0].ask.team, []), iter(lane), served)
    refusals_left = dict.fromkeys(heads, max(_FEWEST_REFUSALS, _MOST_REFUSALS // (len(heads) or 1)))
    teams = [(share_of(own[0][0].ask), own[0][0].since, team) for team, own in heads.items() if own]
    heapq.heapify(teams)
    while teams:
        team = heapq.heappop(teams)[2]
        own = heads[team]
        task, rest = heapq.heappop(own)
        if offer(task):
            _advance(own, rest, served)
        else:
            refusals_left[team] -= 1
        if own and refusals_left[team]:
            heapq.heappush(teams, (share_of(own[0][0].ask), own[0][0].since, team))


def _advance(heads: list[_Head], lane: Iterator[Waiting], served: Container[str]) -> None:
    for task in lane:
        if task.task_id not in served:
            return heapq.heappush(heads, (task, lane))
    return None
