"""The free room that users are shown."""

import random
from contextlib import suppress

import pytest

from crossdock_chassis.problems import Invalid
from crossdock_scheduler.policy.room import Survey
from crossdock_scheduler.policy.snapshot import ClusterState, History
from tests.harness.waiting import wait_until
from tests.scheduler.test_policy_properties import act, random_world
from tests.scheduler.world import World, setup_of

TWO = {"hpc": {"gpu": 4, "cpu": 16}, "k8s": {"gpu": 2, "cpu": 8}}


def room(world, team="red", queue="any", user="ada"):
    return Survey(world.rules, world.snapshot, world.now).of_queue(team, user, queue)


def test_clusters_share_the_teams_limit_and_each_user_has_their_own():
    terms = {"limit": {"gpu": 5}, "user_limit": {"gpu": 4}}
    world = World(setup_of(TWO, {"red": terms}, resources={"gpu": 1}))
    world.start("red")
    world.start("red", gpu=0.5)
    ada, bob = room(world), room(world, user="bob")
    assert (ada.tasks, ada.gpu, ada.cpu, ada.memory, ada.reason) == (2, 2.5, 22, None, None)
    assert (bob.tasks, bob.gpu) == (3, 3.5)
    assert {name: each.tasks for name, each in bob.by_cluster.items()} == {"hpc": 2, "k8s": 2}


def test_a_queue_with_no_room_says_why():
    world = World(setup_of(TWO, {"red": {"budget": {"gpu_hours": 1}}}, resources={"gpu": 2}))
    world.start("red", gpu=3)
    world.clusters["k8s"] = ClusterState("is silent")
    assert (room(world).tasks, room(world).gpu) == (0, 1)
    assert room(world).reason == (
        'cluster "hpc" has no room for 2 GPU within its capacity of 4 GPU; cluster "k8s" is silent'
    )
    world.history = History(gpu_hours={"red": 1})
    assert (room(world).gpu, "has spent its 1 GPU-hours" in room(world).reason) == (0, True)


def test_a_guarantee_that_others_borrow_is_told_apart_from_no_room():
    teams = {"red": {"guaranteed": {"gpu": 2}}, "blue": {}}
    world = World(setup_of(TWO, teams, resources={"gpu": 2}))
    for _ in range(3):
        world.start("blue", gpu=2)
    assert [(room(world, team).tasks, room(world, team).preempts) for team in teams] == [
        (0, True),
        (0, False),
    ]


def test_what_no_bound_speaks_of_is_not_counted():
    free = room(World(setup_of({"hpc": {"gpu": 2}}, {"red": {}})))
    assert (free.tasks, free.gpu, free.cpu) == (None, 2, None)


def test_the_count_is_what_admission_then_starts():
    counts = set()
    for seed in range(100):
        dice = random.Random(seed)
        world = random_world(dice)
        setup = world.rules.setup.model_dump()
        for queue in setup["queues"].values():
            queue["resources"] = {"gpu": dice.choice([0, 0.3, 1, 2]), "cpu": dice.choice([1, 3])}
        world.apply(setup)
        for _ in range(20):
            act(world, dice)
            world.admit()
        world.queued.clear()
        world.stalled.clear()
        for holding in world.holdings:
            holding.node_at = world.now
        queue = dice.choice(list(setup["queues"]))
        counts.add(told := room(world, "t0", queue).tasks)
        with suppress(Invalid):
            for _ in range(told + 2):
                world.submit("t0", None, queue, priority=-1)
        assert len(world.admit().places) == told, seed
    assert {0, 1, 2, 3} <= counts


@pytest.mark.slow
def test_the_api_counts_for_the_caller(stage):
    teams = {"red": {"limit": {"gpu": 2}}, "blue": {}}
    _, red, blue = stage.set({"hpc": {"gpu": 4}}, teams, resources={"gpu": 1})
    stage.submit(red)

    def counts():
        return [next(iter(api.pages("/queues")))["room"]["tasks"] for api in (red, blue)]

    wait_until(lambda: counts() == [1, 3])
