"""What holds of admission whatever teams do. `test_moving.py` asks the same of the running scheduler."""

import random
from collections import Counter
from contextlib import suppress

import pytest

from crossdock_chassis.problems import Invalid
from crossdock_scheduler.policy.admission import decide
from tests.scheduler.world import World, setup_of

SEEDS = range(150)
ROUNDING = 1e-6


def random_world(dice):
    clusters = {
        f"c{number}": {
            "gpu_types": {dice.choice("ab"): dice.choice([2, 4, 8])},
            "cpu": dice.choice([8, 16, 64]),
        }
        for number in range(dice.randint(1, 3))
    }
    teams = {}
    for number in range(dice.randint(1, 4)):
        terms = teams[f"t{number}"] = {"weight": dice.randint(1, 3)}
        for name, chance, sizes in (
            ("guaranteed", 0.7, (1, 2)),
            ("limit", 0.4, (2, 6)),
            ("user_limit", 0.2, (2, 4)),
        ):
            if dice.random() < chance:
                terms[name] = {"gpu": dice.choice(sizes)}
        if dice.random() < 0.3:
            terms.setdefault("guaranteed", {})["cpu"] = dice.choice([4, 8])
        if dice.random() < 0.2:
            terms.setdefault("limit", {})["gpu_types"] = {"a": 2}
    return World(setup_of(clusters, teams, spill_after=100))


def act(world, dice):
    setup, roll = world.rules.setup, dice.random()
    world.now += dice.choice([0, 1, 30])
    if roll < 0.55:
        with suppress(Invalid):
            world.submit(
                dice.choice(list(setup.teams)),
                dice.choice([0, 0.5, 1, 1, 2, 4]),
                dice.choice(list(setup.queues)),
                priority=dice.choice([0, 0, 1, 2]),
                user=dice.choice(["ada", "bob"]),
                cpu=dice.choice([1, 1, 8]),
                nodes=dice.choice([1, 1, 1, 2]),
                time_limit=dice.choice([None, 60, 600]),
                preemptible=dice.random() < 0.9,
                requeue=dice.random() < 0.9,
            )
    elif roll < 0.6 and world.queued:
        del world.queued[dice.choice(list(world.queued))]
    elif roll < 0.65:
        world.stalled = set(dice.sample(list(setup.clusters), dice.randint(0, 1)))
    elif world.holdings:
        stopping = [each for each in world.holdings if each.stop_by is not None]
        holding = dice.choice(stopping if stopping and roll < 0.85 else world.holdings)
        world.release(holding, requeue=holding in stopping or dice.random() < 0.3)


def check_bounds(world):
    used = {}
    for each in world.holdings:
        team, user = each.ask.team, each.ask.user
        firm = [("guaranteed", team)] * (not each.preemptible)
        for key in [("capacity", each.cluster), ("limit", team), ("user_limit", team, user), *firm]:
            used.setdefault(key, Counter()).update(each.amounts)
    setup = world.rules.setup
    for (bound, owner, *_), amounts in used.items():
        quota = getattr(setup.clusters[owner] if bound == "capacity" else setup.teams[owner], bound)
        assert all(amounts[kind] <= most + ROUNDING for kind, most in quota.amounts().items()), (bound, owner)


def settle(world):
    """With no arrivals and no ends but the victims'."""
    world.stalled = set()
    for each in world.holdings:
        if each.node_at is None and each.stop_by is None:
            each.node_at = each.saved_at = world.now
    for _ in range(50):
        world.now += 1
        plan = world.let_go()
        check_bounds(world)
        if not (plan.places or world.stopping()):
            return
    pytest.fail("preemption does not stop")


def played(seed):
    dice = random.Random(seed)
    world = random_world(dice)
    for _ in range(60):
        act(world, dice)
        if dice.random() < 0.7:
            before = list(world.holdings)
            plan = world.admit()
            check_bounds(world)
            assert all(each.holding.preemptible for each in plan.preemptions)
            assert len({each.holding.attempt_id for each in plan.preemptions}) == len(plan.preemptions)
            assert world.holdings[: len(before)] == before
    return world, dice


def test_no_bound_is_exceeded_preemption_stops_and_every_task_runs_in_the_end():
    for seed in SEEDS:
        world, _ = played(seed)
        settle(world)
        while world.holdings:
            world.release(world.holdings[0])
            settle(world)
        assert not world.queued, seed


def test_two_teams_do_not_preempt_each_other_in_a_circle():
    world = World(
        setup_of({"hpc": {"gpu": 2, "cpu": 8}}, {team: {"guaranteed": {"gpu": 1}} for team in "ab"})
    )
    for team, gpu, cpu, priority in (("a", 1, 8, 0), ("a", 0, 8, 1), ("b", 1, 1, 0), ("b", 2, 1, 1)):
        world.submit(team, gpu, priority=priority, cpu=cpu)
    settle(world)
    assert world.holdings


def test_a_team_under_its_guarantee_is_served_if_others_borrow_what_it_needs():
    served = 0
    for seed in SEEDS:
        dice = random.Random(seed)
        shares = {f"t{number}": dice.randint(1, 3) for number in range(dice.randint(2, 4))}
        total = sum(shares.values()) + dice.randint(0, 2)
        first = dice.randint(1, total - 1)
        teams = {
            team: {"guaranteed": {"gpu": share}, "weight": dice.randint(1, 9)}
            for team, share in shares.items()
        }
        world = World(setup_of({"c0": {"gpu": first}, "c1": {"gpu": total - first}}, teams))
        for _ in range(40):
            act(world, dice)
            world.admit()
        team = dice.choice(list(shares))
        world.queued = {key: task for key, task in world.queued.items() if task.ask.team != team}
        for holding in [each for each in world.holdings if each.ask.team == team or each.ask.gpu == 0.5]:
            world.release(holding)
        world.queued = {key: task for key, task in world.queued.items() if task.ask.gpu != 0.5}
        settle(world)
        for _ in range(shares[team]):
            world.submit(team)
        served += bool(world.admit().preemptions)
        settle(world)
        assert world.use(team) == shares[team], seed
    assert served > len(SEEDS) / 3, "too few cases had to reclaim anything"


def test_freed_room_goes_to_the_preemptor_whatever_arrives_meanwhile():
    cases = 0
    for seed in SEEDS:
        world, dice = played(seed)
        settle(world)
        team = dice.choice(list(world.rules.setup.teams))
        preemptor = world.submit(team, dice.choice([1, 2]), priority=3)
        if not any(each.for_task.task_id == preemptor for each in world.admit().preemptions):
            continue
        cases += 1
        while not world.holding(preemptor):
            world.submit(dice.choice(list(world.rules.setup.teams)), 0.5, priority=9)
            stopping = [each for each in world.holdings if each.stop_by is not None]
            assert stopping, seed
            world.release(stopping[0], requeue=True)
            plan = world.admit()
            assert all(each.for_task.task_id != preemptor for each in plan.preemptions), seed
    assert cases > len(SEEDS) / 3, "too few cases preempted anything"


def test_a_plan_that_serves_nobody_stands_while_the_snapshots_front_is_the_same():
    stood = 0
    for seed in range(40):
        dice = random.Random(seed)
        world = random_world(dice)
        for _ in range(100):
            front, plan, now = world.snapshot.front(), world.admit(), world.now
            act(world, dice)
            if world.queued and dice.random() < 0.5:
                twin = dice.choice(list(world.queued.values()))
                twin = twin._replace(since=twin.since + dice.random(), task_id=f"twin-{len(world.tasks)}")
                world.tasks[twin.task_id] = world.queued[twin.task_id] = twin
            if plan.serves_nobody and world.snapshot.front() == front:
                again, stood = decide(world.rules, world.snapshot, now), stood + 1
                assert plan.preemptions == plan.withdrawals == [], seed
                assert again.serves_nobody, seed
                assert again.promises == plan.promises, seed
                assert [*map(again.reason, world.queued.values())] == [
                    *map(plan.reason, world.queued.values())
                ]
    assert stood > 100
