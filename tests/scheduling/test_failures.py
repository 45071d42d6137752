from tests.scheduling.model import HANGS, started
from yarn_grass.scheduling import decisions as out
from yarn_grass.scheduling import events


def fail_whatever_runs(model):
    model.end(next(slot for slot, group in model.groups.items() if group), events.AttemptFailed)


def test_a_task_is_tried_four_times_on_different_nodes_while_there_are_any():
    model = started("grass", 1, "abc")
    while not model.over:
        fail_whatever_runs(model)
    nodes = [began.node for began in model.seen(out.AttemptBegan)]
    assert (len(nodes), nodes[:3]) == (4, ["a", "b", "c"])
    assert model.seen(out.JobFailed) == [out.JobFailed("t0", out.Reason("failed", 4, 4))]


def test_an_unrecoverable_failure_is_not_tried_again():
    model = started("grass", 2, "a")
    assert model.end("a", events.AttemptFailed, retry=False)[-1] == out.JobFailed("t0", out.Reason("unrecoverable"))


def test_a_failed_copy_does_not_end_a_job_whose_original_is_running():
    model = started("gs", 2, "ab", {"max_failures": 1})
    model.run(lambda attempt, node: 30 if node == "a" else 1, until_s=1.5)
    model.end("b", events.AttemptFailed)
    model.run(lambda *_: 5)
    assert model.seen(out.StageFinished)


def test_a_hung_attempt_fails_at_the_timeout_even_without_speculation():
    model = started("none", 1, "a", {"timeout_s": 10})
    assert 40 < model.run(lambda *_: HANGS) < 41
    assert model.seen(out.JobFailed) == [out.JobFailed("t0", out.Reason("timed_out", 4, 4))]


def test_a_long_attempt_that_shows_life_does_not_time_out():
    model = started("none", 1, "a", {"timeout_s": 10})
    for model.now in range(5, 100, 5):
        model.send(events.Progressed([("t0.0", 0.0)]))
        assert model.send(events.Tick()) == []


def test_a_lost_slots_tasks_run_again_and_use_up_no_tries():
    model = started("grass", 2, "a", {"max_failures": 1}, group_size=2)
    model.lose("a")
    model.join("b")
    model.run(lambda *_: 1)
    assert len(model.wins) == 2


def test_a_task_that_takes_down_every_slot_ends_the_job():
    model = started("grass", 1, "", max_losses=3)
    for slot in "abc":
        model.join(slot)
        model.lose(slot)
    assert model.seen(out.JobFailed) == [out.JobFailed("t0", out.Reason("lost", 3, 3))]


def test_idle_slots_are_given_back_but_for_a_spare_on_another_node():
    model = started("grass", 1, [("a", "one"), ("b", "two"), ("c", "one"), ("d", "one")], idle_release_s=5)
    model.run(lambda *_: 20)
    assert {release.slot for release in model.seen(out.ReleaseSlot)} == {"c", "d"}
