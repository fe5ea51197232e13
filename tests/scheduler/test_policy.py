"""Who gets room, and who gives it up."""

import pytest

from crossdock_scheduler.policy.snapshot import ClusterState, History
from tests.scheduler.world import World, setup_of

NO_TERMS = {"red": {}, "blue": {}}


def world(gpus=4, teams=NO_TERMS, **queue):
    return World(setup_of({"hpc": {"gpu": gpus}}, teams, **queue))


def two_clusters(teams=NO_TERMS, **queue):
    return World(setup_of({"hpc": {"gpu": 2}, "k8s": {"gpu": 2}}, teams, **queue))


def test_targets_are_tried_in_order():
    here = two_clusters()
    tasks = [here.submit("red") for _ in range(5)]
    here.admit()
    assert [here.cluster_of(each) for each in tasks] == ["hpc", "hpc", "k8s", "k8s", None]
    assert here.reason(tasks[-1]).startswith(
        'cluster "hpc" has no room for 1 GPU within its capacity of 2 GPU; cluster "k8s"'
    )


def test_ten_tenths_make_one_gpu():
    here = world(1)
    for _ in range(11):
        here.submit("red", 0.1)
    assert len(here.admit().places) == 10


def test_a_limit_holds_over_all_clusters_and_a_users_limit_within_it():
    here = two_clusters({"red": {"limit": {"gpu": 3}, "user_limit": {"gpu": 2}}})
    adas, bobs = ([here.submit("red", user=user) for _ in range(3)] for user in ("ada", "bob"))
    here.admit()
    assert [bool(here.cluster_of(each)) for each in adas + bobs] == [True, True, False, True, False, False]
    assert here.reason(adas[2]) == "ada has no room for 1 GPU within each user's limit of 2 GPU"
    assert here.reason(bobs[1]) == 'team "red" has no room for 1 GPU within its limit of 3 GPU'


def test_a_limit_on_one_type_of_gpu_leaves_the_others_open():
    clusters = {"new": {"gpu_types": {"h100": 4}}, "old": {"gpu_types": {"v100": 4}}}
    here = World(setup_of(clusters, {"red": {"limit": {"gpu_types": {"h100": 1}}}}))
    assert [here.cluster_of(here.start("red")) for _ in range(3)] == ["new", "old", "old"]


def test_a_spent_budget_holds_back_only_tasks_with_gpus():
    here = world(teams={"red": {"budget": {"gpu_hours": 10, "period": "week"}}})
    here.history = History(gpu_hours={"red": 10})
    with_gpu = here.submit("red")
    here.start("red", 0)
    assert here.reason(with_gpu) == 'team "red" has spent its 10 GPU-hours for this week'


def test_spare_room_is_shared_by_weight():
    here = world(8, {"red": {"weight": 3}, "blue": {}})
    for team in ["blue"] * 8 + ["red"] * 8:
        here.submit(team)
    here.admit()
    assert (here.use("red"), here.use("blue")) == (6, 2)


def test_recent_use_counts_against_a_teams_share():
    here = world(8)
    here.history = History(recent={"red": {"gpu": 4}})
    for team in ["red"] * 8 + ["blue"] * 8:
        here.submit(team)
    here.admit()
    assert (here.use("red"), here.use("blue")) == (2, 6)


def test_idle_guarantee_is_lent_and_reclaimed_down_to_the_borrowers_own():
    here = world(teams={"red": {"guaranteed": {"gpu": 2}}, "blue": {"guaranteed": {"gpu": 2}}})
    for _ in range(4):
        here.start("red")
    blues = [here.submit("blue") for _ in range(3)]
    here.admit()
    assert len(here.stopping()) == 2
    assert "once the jobs that are stopping have gone" in here.reason(blues[0])
    assert not here.admit().preemptions
    assert not here.let_go().preemptions
    assert (here.use("red"), here.use("blue")) == (2, 2)


def test_a_guarantee_is_met_from_free_room_elsewhere_before_anyone_is_preempted():
    here = two_clusters({"red": {}, "blue": {"guaranteed": {"gpu": 2}}})
    here.start("red", 2)
    assert (here.cluster_of(here.start("blue", 2)), here.stopping()) == ("k8s", [])


def test_a_victim_moves_to_the_cluster_that_has_room():
    here = two_clusters({"red": {}, "blue": {"guaranteed": {"gpu": 2}}})
    borrower, owner = here.start("red", 2), here.submit("blue", 2, "hpc")
    here.admit()
    here.let_go()
    assert (here.cluster_of(owner), here.cluster_of(borrower)) == ("hpc", "k8s")


def test_the_victims_are_those_that_lose_least_since_their_last_checkpoint():
    here = world(teams={"red": {}, "blue": {"guaranteed": {"gpu": 2}}})
    reds = [here.start("red") for _ in range(4)]
    here.now = 1000
    for task_id, saved_at in zip(reds, (900, 0, 990, 500), strict=True):
        here.holding(task_id).saved_at = saved_at
    here.submit("blue", 2)
    here.admit()
    assert here.stopping() == [reds[0], reds[2]]


def test_no_more_are_preempted_than_need_be():
    here = world(teams={"red": {}, "blue": {"guaranteed": {"gpu": 3}}})
    large = here.start("red", 3)
    here.now = 100
    here.start("red")
    here.submit("blue", 3)
    here.admit()
    assert here.stopping() == [large]


def test_priority_orders_and_preempts_within_a_team_only():
    here = world(2)
    other, low = here.start("blue", priority=-5), here.start("red", priority=1)
    same, high = here.submit("red", priority=1), here.submit("red", priority=2)
    here.admit()
    assert here.stopping() == [low]
    here.let_go()
    assert [bool(here.holding(each)) for each in (other, high, low, same)] == [True, True, False, False]
    here.finish(high)
    assert here.holding(low), "a task that is requeued keeps its place"


def test_what_cannot_be_preempted_runs_only_within_the_guarantee_and_stays():
    here = world(2, {"red": {"guaranteed": {"gpu": 1}}})
    firm, second = here.start("red", preemptible=False), here.submit("red", preemptible=False)
    here.submit("red", 2, priority=9)
    here.admit()
    assert here.holding(firm)
    assert not here.stopping()
    assert "within its guarantee of 1 GPU" in here.reason(second)


def test_a_task_of_several_nodes_is_admitted_whole_on_one_cluster():
    here = two_clusters()
    first, _ = here.start("red", queue="hpc"), here.start("red", queue="k8s")
    wide = here.submit("blue", 1, nodes=2)
    assert not here.admit().places
    here.finish(first)
    assert (here.cluster_of(wide), here.use("blue")) == ("hpc", 2)


def test_a_short_task_backfills_and_a_long_one_that_cannot_yield_does_not():
    here = world()
    here.start("red", 2, time_limit=1000)
    here.submit("red", 4)
    long, short = (here.submit("red", time_limit=limit, requeue=False) for limit in (2000, 500))
    here.admit()
    assert here.holding(short)
    assert here.reason(long) == 'a larger task is first in line for the room on cluster "hpc"'


@pytest.mark.parametrize("small_team", ["red", "blue"])
def test_a_stream_of_small_tasks_cannot_starve_a_large_one(small_team):
    here = world()
    running = [here.start(small_team) for _ in range(4)]
    large = here.submit("red", 4)
    for task_id in running:
        here.submit(small_team)
        here.finish(task_id)
    here.let_go()
    assert here.holding(large)


@pytest.mark.parametrize("time_limit", [600, None])
def test_a_large_task_gathers_room_where_it_can_start_though_its_first_target_never_empties(time_limit):
    here = two_clusters()
    here.start("blue", queue="hpc")
    running = [here.start("blue", queue="k8s", time_limit=time_limit) for _ in range(2)]
    large = here.submit("red", 2)
    for task_id in running:
        here.now += 100
        here.submit("blue", queue="k8s", time_limit=time_limit)
        here.finish(task_id)
    here.let_go()
    assert here.cluster_of(large) == "k8s"


def test_guaranteed_cpus_are_reclaimed_from_a_task_that_is_guaranteed_only_its_gpu():
    teams = {"red": {"guaranteed": {"gpu": 1}}, "blue": {"guaranteed": {"gpu": 3, "cpu": 48}}}
    here = World(setup_of({"hpc": {"gpu": 4, "cpu": 64}}, teams))
    greedy, owner = here.start("red", cpu=64), here.submit("blue", cpu=4)
    here.admit()
    assert here.stopping() == [greedy]
    assert not here.let_go().preemptions
    assert here.holding(owner)


def test_a_task_that_would_fail_is_the_last_victim():
    here = world(2, {"red": {}, "blue": {"guaranteed": {"gpu": 1}}})
    older = here.start("red")
    here.now = 10
    here.start("red", requeue=False)
    here.submit("blue")
    here.admit()
    assert here.stopping() == [older]


def test_many_tasks_that_follow_a_stopping_job_hold_up_no_other_cluster():
    here = World(
        setup_of({"big": {"cpu": 300}, "idle": {}}, {"red": {"guaranteed": {"cpu": 300}}, "blue": {}})
    )
    here.holding(here.start("red", 0, "big", cpu=300)).stop_by = 120
    for _ in range(300):
        here.submit("red", 0, "big")
    assert here.start("blue", 0, "idle")


def test_a_share_counts_as_what_its_cluster_hands_out():
    setup = setup_of({"k8s": {"gpu": 4}}, {"red": {"limit": {"gpu": 1}}})
    setup["clusters"]["k8s"] |= {"kind": "kubernetes", "gpu": {"per_gpu": 2}}
    here = World(setup)
    for _ in range(3):
        here.submit("red", 0.01)
    assert (len(here.admit().places), here.use("red")) == (2, 1)


def test_a_task_left_pending_moves_to_a_later_target_and_never_back():
    here = two_clusters(spill_after=60)
    here.stalled = {"hpc", "k8s"}
    task_id = here.start("red")
    here.now = 59
    assert not here.admit().withdrawals
    here.now = 60
    assert here.admit().withdrawals
    here.let_go()
    assert here.cluster_of(task_id) == "k8s"
    here.now = 1000
    assert not here.admit().withdrawals


def test_a_pending_task_keeps_its_place_in_the_cluster_while_no_later_target_has_room():
    here = two_clusters(spill_after=60)
    here.start("blue", 2, "k8s")
    here.stalled = {"hpc"}
    here.start("red")
    here.now = 1000
    assert not here.admit().withdrawals


def test_a_drained_or_silent_cluster_gets_no_work():
    setup = setup_of({name: {"gpu": 1} for name in ("a", "b", "c", "d")}, NO_TERMS)
    setup["clusters"]["a"]["drained"] = True
    here = World(setup)
    here.clusters["b"] = ClusterState("is silent")
    del here.clusters["c"]
    first, second = here.start("red"), here.submit("red")
    here.admit()
    assert here.cluster_of(first) == "d"
    assert here.reason(second).endswith(
        '"a" is drained; cluster "b" is silent; cluster "c" has no launcher that has reported yet'
    )


def test_a_lowered_capacity_stops_nothing_and_a_lost_grant_is_explained():
    here = world()
    here.start("red", 4)
    waiting = here.submit("blue")
    here.apply(setup_of({"hpc": {"gpu": 1}}, {"red": {}, "blue": {"queues": []}}))
    here.start("red", 0)
    assert not here.stopping()
    assert here.reason(waiting) == 'since the set-up changed, queue "any" is not granted to team "blue"'


def test_the_start_is_estimated_from_time_limits_or_is_unknown():
    here = world(1)
    here.start("red", time_limit=100)
    tasks = [here.submit("red", time_limit=limit) for limit in (50, None, 10)]
    assert [here.estimate(each) for each in tasks] == [100, 150, None]
