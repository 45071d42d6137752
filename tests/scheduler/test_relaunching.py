"""The scheduler under a driver that can only kill. Peers take 100 s, so a relaunch takes 105 s."""

from dataclasses import replace
from random import Random

import pytest

from yarn_grass.config.settings import WatchSettings
from yarn_grass.frameworks.mapreduce.adapter import ADAPTER
from yarn_grass.scheduler import decisions, events
from yarn_grass.scheduler.limits import Limits
from yarn_grass.scheduler.policies.grass import Grass
from yarn_grass.scheduler.scheduler import Scheduler
from yarn_grass.watch.polling import LastVisit, request_rate
from yarn_grass.watch.safeguards import KillRate, Target, objection

SLOTS = 10
SUSPECT = events.Suspect("late", 1, False, False, False, other_nodes=5, other_nodes_with_room=1)
EARLY, LATE = 50, 0  # tasks waiting


def advice(time_left_s, waiting, polls=2, limits=None, **suspect):
    scheduler = Scheduler(Grass(), limits or Limits(), Random(0), ADAPTER.watching.capabilities)
    scheduler.handle(events.StageAdded("map", [events.TaskSpec(f"t{n}", 1) for n in range(waiting + SLOTS + 1)]), 0)
    for number in range(SLOTS + 1):
        scheduler.handle(events.AttemptFound("map", f"t{number}", f"a{number}" if number else "late", "node", 0), 0)
    scheduler.handle(events.AttemptSucceeded("a1"), 100)
    for now in (290, 300):
        scheduler.handle(events.Progressed([("late", now / (300 + time_left_s))]), now)
    scheduler.handle(events.Tick(), 300)
    for _ in range(polls):
        scheduler.handle(events.SuspectsSeen("map", SLOTS, [SUSPECT._replace(**suspect)]), 300)
        decided = scheduler.handle(events.Tick(), 300)
    (relaunch,) = [each for each in decided if not isinstance(each, decisions.RuleSwitched)]
    return relaunch.pays, relaunch.reason.code


def test_the_same_late_task_is_spared_before_the_switching_point_and_killed_after_it():
    assert advice(160, waiting=11) == (False, "too_little_freed")
    assert advice(160, waiting=0) == (True, "ends_sooner")


def test_before_the_switching_point_the_margin_must_hold_on_two_polls():
    assert advice(220, EARLY, polls=1) == (False, "confirming")
    assert advice(220, EARLY) == (True, "frees_slot_time")
    assert advice(220, EARLY, limits=Limits(kill_margin=3)) == (False, "too_little_freed")


def test_the_lost_work_and_the_launch_are_counted():
    assert advice(103, LATE) == (False, "ends_later")
    assert advice(107, LATE, polls=1) == (True, "ends_sooner")


def test_the_wait_at_the_back_of_the_queue_is_counted():
    assert advice(160, waiting=8) == (False, "ends_later")
    assert advice(190, waiting=8) == (True, "ends_sooner")


def test_a_larger_task_takes_longer_to_run_again():
    assert advice(160, LATE, size=2) == (False, "ends_later")


@pytest.mark.parametrize("waiting", [EARLY, 5])
def test_a_slow_nodes_freed_slot_just_takes_another_task(waiting):
    assert advice(500, waiting)[0]
    assert advice(500, waiting, on_slow_node=True) == (False, "slow_slot_refills")


def test_with_nothing_waiting_the_replacement_may_land_on_the_slow_node_again():
    assert advice(200, LATE, on_slow_node=True) == (False, "ends_later")
    assert advice(200, LATE, on_slow_node=True, other_nodes_with_room=5) == (True, "ends_sooner")


@pytest.mark.parametrize(
    ("suspect", "code"),
    [
        ({"copied": True}, "copied"),
        ({"copied": True, "stalled": True}, "copied"),
        ({"other_nodes": 0, "other_nodes_with_room": 0}, "one_node"),
        ({"other_nodes_with_room": 0}, "no_room"),
    ],
)
def test_where_a_kill_is_unlikely_to_help(suspect, code):
    assert advice(5000, LATE, **suspect) == (False, code)


@pytest.mark.parametrize("waiting", [EARLY, LATE])
def test_a_stalled_attempt_is_worth_killing_however_little_it_had_left(waiting):
    assert advice(1, waiting, stalled=True, other_nodes_with_room=0)[0]


def test_an_attempt_that_started_unasked_is_never_cancelled_however_long_it_is_silent():
    scheduler = Scheduler(Grass(), Limits(), Random(0), ADAPTER.watching.capabilities)
    scheduler.handle(events.StageAdded("map", [events.TaskSpec(name, 1) for name in "ab"]), 0)
    for name in "ab":
        scheduler.handle(events.AttemptFound("map", name, name, "node", 0), 0)
    scheduler.handle(events.AttemptSucceeded("a"), 1)
    assert scheduler.handle(events.Tick(), 10**6) == []


TARGET = Target("map", "ana", "root.etl.daily", ("load [v2]", "job_1_0001"), True, False, task_kills=1, job_kills=9)


@pytest.mark.parametrize(
    ("target", "settings", "code"),
    [
        ({}, {}, None),
        ({"task_kills": 2}, {}, "task_cap"),
        ({"job_kills": 10}, {}, "job_cap"),
        ({"kind": "reduce"}, {}, "reducer"),
        ({"kind": "reduce"}, {"kill_reducers": True}, None),
        ({"uber": True}, {}, "uber"),
        ({"speculative": False}, {"allow_jobs": ("*",)}, "speculation_off"),
        ({"speculative": False}, {"override_speculation": ("load [v2]",)}, None),
        ({"has_output_folder": False}, {"allow_jobs": ("*",)}, "no_output_folder"),
        ({"has_output_folder": False}, {"override_speculation": ("load*",)}, None),
        ({}, {"deny_queues": ("etl",), "allow_owners": ("ana",)}, "denied"),
        ({}, {"deny_queues": ("et", "daily2")}, None),
        ({}, {"deny_jobs": ("load*",)}, "denied"),
        ({}, {"allow_owners": ("ana",), "allow_queues": ("adhoc",)}, "not_allowed"),
        ({}, {"allow_owners": ("bo", "an?"), "allow_queues": ("root.etl",)}, None),
    ],
)
def test_safeguards(target, settings, code):
    found = objection(replace(TARGET, **target), WatchSettings(**settings))
    assert (found and found.code) == code


def test_the_cap_for_a_minute():
    rate = KillRate(2)
    assert [rate.claim(now) is None for now in (0, 10, 59, 61, 62, 71)] == [True, True, False, True, False, True]
    assert KillRate(0).claim(0)


def test_suspects_go_first_but_starve_nobody():
    visits = [LastVisit(60), LastVisit(100, suspect=True), LastVisit(80)]
    assert sorted(visits, key=lambda visit: visit.rank(WatchSettings())) == visits


def test_failing_and_huge_jobs_are_asked_less_often():
    visits = [LastVisit(0), LastVisit(0, failures=2), LastVisit(0, failures=10**6), LastVisit(0, tasks=10_000)]
    assert [visit.due_at(WatchSettings()) for visit in visits] == [3, 12, 60, 12]


def test_the_budget_shrinks_when_the_resource_manager_is_slow():
    assert [request_rate(reply_s, WatchSettings()) for reply_s in (0, 1, 4, 100)] == [10, 10, 2.5, 1]
