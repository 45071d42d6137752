"""From replies to findings, against the stand-in server."""

import time

import pytest

from tests.support.stand_in_jobs import ScriptedJob, ScriptedTask
from tests.watch.scripted import USUAL_S, finished, hung, job, slow, waiting
from yarn_grass.diagnosis.findings import Finding
from yarn_grass.frameworks.mapreduce.conventions import counts_of
from yarn_grass.watch.display import headline, phase_line
from yarn_grass.watch.job_watch import SteadyDecisions
from yarn_grass.watch.snapshot import Scope


def verdicts(snapshot):
    return sorted((finding["verdict"], finding["host"]) for finding in snapshot.findings)


def test_once_tells_a_stall_from_a_straggler_from_skew_and_sends_no_write(watch):
    skewed = ScriptedTask(1000, 10 * USUAL_S, host="node3", records=10_000_000)
    watching = watch(job(hung(host="node1"), slow(), skewed, ScriptedTask(10, USUAL_S)))
    snapshot = watching.watcher.once()
    assert verdicts(snapshot) == [("skew", "node3"), ("stalled", "node1"), ("straggler", "node2")]
    stalled, straggler, skew = snapshot.findings
    assert stalled["attempt"] == "attempt_1700000000000_0001_m_000008_0"
    assert [each["action"] for each in snapshot.findings] == ["would_kill", "would_kill", None]
    assert (skew["figures"]["records"], skew["figures"]["typical_records"]) == (pytest.approx(1e7, rel=0.01), 1e6)
    assert straggler["figures"]["rate_ratio"] < 0.5
    assert watching.writes == []


def test_two_reducers_at_six_times_the_time_of_eight_are_both_named(watch):
    late = [ScriptedTask(6 * USUAL_S, 7 * USUAL_S, "reduce", host) for host in ("node2", "node3")]
    maps = [ScriptedTask(9000, 10)]
    snapshot = watch(ScriptedJob(1, [*maps, *finished(kind="reduce"), *late]), act=True).watcher.once()
    assert verdicts(snapshot) == [("straggler", "node2"), ("straggler", "node3")]


def test_a_reducer_that_started_early_is_timed_from_the_last_maps_end(watch):
    maps = [ScriptedTask(5000, 4900)]
    reducers = [*(ScriptedTask(100, 90, "reduce") for _ in range(5)), ScriptedTask(4900, 4950, "reduce")]
    assert watch(ScriptedJob(1, [*maps, *reducers])).watcher.once().findings == []


@pytest.mark.parametrize(("last_map_age_s", "code"), [(-(10**6), "maps_need_capacity"), (1, "for_maps")])
def test_a_reducer_in_its_shuffle_is_waiting_and_is_never_killed(watch, last_map_age_s, code):
    watching = watch(job(ScriptedTask(last_map_age_s, USUAL_S), hung(kind="reduce")), act=True, kill_reducers=True)
    assert watching.finding(code=code)["host"] == "node2"
    assert {finding["verdict"] for finding in watching.watcher.once().findings} == {"waiting"}
    assert watching.writes == []


def test_a_job_with_no_container_is_waiting_for_capacity(watch):
    assert watch(job(*waiting(5)), late_by=0.2).finding(code="for_capacity")["figures"]["tasks"] == 5


def test_a_reducer_has_not_been_waiting_while_the_maps_ran(watch):
    reducer = ScriptedTask(-(10**6), USUAL_S, "reduce", made_at=time.time() - 5000)
    assert watch(ScriptedJob(1, [ScriptedTask(4000, 4000), reducer]), late_by=600).watcher.once().findings == []


def test_a_single_task_that_works_is_no_finding_and_its_phase_has_no_peers(watch):
    snapshot = watch(ScriptedJob(1, [slow()])).watcher.once()
    assert snapshot.findings == []
    assert phase_line(snapshot.jobs[0]["phases"][0]).endswith("no peers to compare")


def test_a_master_that_has_its_container_is_not_the_queues_fault(watch):
    waiting_for = "AM container is launched, waiting for AM container to Register with RM"
    log = "http://node3:8042/node/containerlogs/container_1_0001_01_000001/ana"
    times = {"elapsedTime": 90_000, "startedTime": 1_000_000, "launchTime": 1_020_000}
    stuck = job(state="ACCEPTED", diagnostics=waiting_for, amHostHttpAddress="node3:8042", amContainerLogs=log, **times)
    (finding,) = watch(stuck).watcher.once().findings
    assert (finding["code"], finding["host"], finding["log_url"]) == ("master_starting", "node3", log)
    assert finding["figures"] == {"age_s": 70}
    stuck.application_fields["launchTime"] = 1_085_000
    assert (snapshot := watch(stuck).watcher.once()).findings == []
    assert headline(snapshot).startswith("0 jobs, 0 findings, 1 application yet to start")


def test_a_decision_near_its_threshold_stands_for_a_while():
    def shown(action, why, now):
        finding = Finding("job", None, "straggler", "slow", "", "", attempt="a", action=action, why=why)
        return decisions.steadied(finding, now).why

    decisions = SteadyDecisions()
    whys = ["ends_later", "confirming", "no_room", "ends_later", "confirming"]
    assert [shown("spared", why, 3 * poll) for poll, why in enumerate(whys)] == ["ends_later"] * 5
    assert shown("spared", "no_room", 31) == "no_room"
    assert shown("killed", "ends_sooner", 32) == "ends_sooner"


def test_a_first_wave_is_judged_against_its_running_peers(watch):
    tasks = [*(ScriptedTask(100, 1000) for _ in range(6)), ScriptedTask(100, 50_000, host="node2")]
    watching = watch(ScriptedJob(1, tasks))
    assert watching.finding(verdict="straggler")["host"] == "node2"


def test_a_node_that_is_slow_across_jobs_is_named_and_its_slots_are_not_churned(watch):
    watching = watch(*(job(slow(), ScriptedTask(1, USUAL_S), *waiting(20), number=number) for number in (1, 2)))
    (node,) = watching.until(lambda snapshot: snapshot.slow_nodes).slow_nodes
    assert (node["host"], node["late_tasks"], node["jobs"]) == ("node2", 2, 2)
    assert watching.finding(why="slow_slot_refills")["action"] == "spared"


def test_the_switching_point_is_shown(watch):
    running = [ScriptedTask(1, USUAL_S) for _ in range(4)]
    snapshot = watch(job(*running, *waiting(8)), job(*running, *waiting(4), number=2)).watcher.once()
    phases = [each["phases"][0] for each in snapshot.jobs]
    assert [(each["waves_left"], each["switch_at_tasks_left"], each["rule"]) for each in phases] == [
        (3, 8, "ras"),
        (2, 8, "gs"),
    ]


@pytest.mark.parametrize(
    ("mapper", "remedy"), [("python3+job.py+--step-num%3D0", "yarn-grass run"), ("cat", "CombineText")]
)
def test_launch_overhead_comes_with_a_group_size_and_the_way_to_it(watch, mapper, remedy):
    tasks = [*(ScriptedTask(100, 10) for _ in range(10)), ScriptedTask(1, 10**4), *waiting(100)]
    (found,) = watch(ScriptedJob(1, tasks, settings={"stream.map.streamprocessor": mapper})).watcher.once().jobs
    assert (found["launches"]["share"], found["launches"]["group_size"]) == (0.5, 9)
    assert remedy in found["launches"]["advice"]


def test_other_applications_are_listed_and_the_share_analysed_is_given(watch):
    stuck = job(number=3, applicationType="TEZ", state="ACCEPTED", elapsedTime=90_000, allocatedMB=-1)
    stuck.application_fields["diagnostics"] = "[Fri Jan 02] Queue's AM resource limit exceeded."
    jobs = [job(allocatedMB=1024), job(number=2, applicationType="Apache Flink", allocatedMB=3072), stuck]
    snapshot = watch(*jobs).watcher.once()
    assert snapshot.analysed_share == 0.25
    assert [each["type"] for each in snapshot.not_analysed] == ["Apache Flink"]
    (finding,) = snapshot.findings
    assert (finding["job"], finding["verdict"]) == (stuck.application_id, "waiting")
    assert finding["reason"].endswith("YARN says: Queue's AM resource limit exceeded.")


@pytest.mark.parametrize("scope", [Scope(queue="etl"), Scope(owner="ana"), Scope(application="job_1700000000000_0002")])
def test_nothing_outside_the_scope_is_touched(watch, scope):
    watching = watch(job(hung()), job(number=2, queue="root.etl.daily", user="ana"), scope=scope, act=True)
    assert [each["job"] for each in watching.watcher.once().jobs] == ["job_1700000000000_0002"]
    assert watching.requests("_0001") == []


def test_of_ten_thousand_tasks_only_suspects_and_a_few_peers_are_fetched(watch):
    watching = watch(job(*finished(5000), *(ScriptedTask(1, USUAL_S) for _ in range(999)), slow(), *waiting(3992)))
    watching.finding(verdict="straggler")
    assert len({request.target.split("/tasks/")[1].partition("/")[0] for request in watching.requests("/tasks/")}) == 4


def test_a_finished_map_that_runs_again_is_taken_in(watch):
    watching = watch(scripted := job(ScriptedTask(1, USUAL_S)))
    watching.watcher.once()
    scripted.tasks[0] = slow()
    assert watching.finding(verdict="straggler")["task"].endswith("_m_000000")


@pytest.mark.parametrize(("done", "fetched"), [(1 / 30, 100), (0.5, 1000)])
def test_a_reducers_input_is_projected_from_its_shuffle(done, fetched):
    assert counts_of({("TaskCounter", "REDUCE_SHUFFLE_BYTES"): fetched}, "reduce", done).bytes == pytest.approx(1000)


def test_a_map_that_ran_again_does_not_make_finished_reducers_look_instant(watch):
    maps = [ScriptedTask(9000, 10), ScriptedTask(60, 10)]
    snapshot = watch(
        ScriptedJob(1, [*maps, *finished(kind="reduce"), ScriptedTask(60, USUAL_S, "reduce")])
    ).watcher.once()
    assert snapshot.jobs[0]["phases"][1]["typical_s"] == pytest.approx(USUAL_S)
    assert snapshot.findings == []


def test_an_application_whose_master_restarts_has_not_been_stuck_since_it_was_submitted(watch):
    watching = watch(scripted := job(elapsedTime=10**8), accepted_for=10**4)
    watching.watcher.once()
    scripted.application_fields["state"] = "ACCEPTED"
    assert watching.watcher.once().findings == []


def test_a_password_in_a_jobs_name_is_neither_shown_nor_recorded(watch):
    watching = watch(job(hung(), name="import jdbc:mysql://db/shop?password=hunter22"))
    snapshot = watching.until(lambda snapshot: snapshot.findings)
    assert [each["name"] for each in (*snapshot.jobs, *watching.events("job_started"))] == 2 * [
        "import jdbc:mysql://db/shop?password=***"
    ]
