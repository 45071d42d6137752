"""What only MapReduce's own history can tell: kills, exceptions, the master's start and the job's settings."""

import json

import pytest

from tests.past_jobs import explained
from tests.running import site_file, write

JOB = "job_1_0001"


def task(number, start_s, end_s, ending="FINISHED", records=1000, order=0, error=""):
    names = {"taskid": f"task_1_0001_m_{number:06d}", "taskType": "MAP", "attemptId": f"attempt_{number}_{order}"}
    counters = {
        "groups": [{"name": "x.TaskCounter", "counts": [{"name": "MAP_INPUT_RECORDS", "value": records}]}],
        "name": "",
    }
    ended = {"finishTime": 1000 * (100 + end_s), "counters": counters, "error": error}
    started = {"startTime": 1000 * (100 + start_s), "trackerName": f"node{number}"}
    return [("MAP_ATTEMPT_STARTED", names | started), (f"MAP_ATTEMPT_{ending}", names | ended)]


def explain(folder, *tasks, ready_s=2, ending="FINISHED", diagnostics=""):
    events = [
        (
            "AM_STARTED",
            {"startTime": 101_000, "nodeManagerHost": "node9", "nodeManagerHttpPort": 8042, "containerId": "c_1"},
        ),
        ("JOB_SUBMITTED", {"jobid": JOB, "jobName": "", "userName": "etl", "submitTime": 100_000}),
        ("JOB_INITED", {"launchTime": 1000 * (100 + ready_s), "totalMaps": 0}),
        *(event for its in tasks for event in its),
    ]
    end_ms = max(fields.get("finishTime", 0) for _, fields in events)
    events.append((f"JOB_{ending}", {"finishTime": end_ms, "diagnostics": diagnostics}))
    lines = ["Avro-Json", "{}", *(json.dumps({"type": kind, "event": {"Kind": fields}}) for kind, fields in events)]
    return explained(write(folder / "job.jhist", "\n".join(lines) + "\n"), "--no-replay")["jobs"][0]


USUAL = [task(number, 5, 35) for number in range(4)]
KILLED = "Kill task attempt attempt_4_0 received from operator (auth:SIMPLE) at 10.0.0.1"


@pytest.mark.parametrize(
    ("error", "records", "again_s", "rescue", "lost_s"),
    [
        (KILLED, 100, 46, ("relaunch", 400, 329), 41),
        (KILLED, 0, 46, ("relaunch", None, None), 41),
        ("Speculation: attempt_4_1 succeeded first!", 100, 15, ("copy", 400, 360), 10),
        ("Container preempted by scheduler", 100, 46, None, 0),
    ],
)
def test_a_rescue_is_shown_with_what_it_saved(tmp_path, error, records, again_s, rescue, lost_s):
    job = explain(
        tmp_path, *USUAL, task(4, 5, 45, "KILLED", records, error=error), task(4, again_s, again_s + 30, order=1)
    )
    assert [(each["by"], each["heading_s"], each["saved_s"]) for each in job["rescues"]] == ([rescue] if rescue else [])
    assert (job["stragglers"], job["lost_s"]) == (bool(rescue), lost_s)


@pytest.mark.parametrize(("value", "flag"), [("false", True), ("true", False)])
def test_steer_is_advised_with_speculate_where_the_job_turned_speculation_off(tmp_path, value, flag):
    site_file(tmp_path / f"{JOB}_conf.xml", {"mapreduce.map.speculative": value})
    assert ("--speculate" in explain(tmp_path, *USUAL, task(4, 5, 300))["advice"][0]["command"]) == flag


def test_steer_is_not_advised_for_a_job_that_was_steered(tmp_path):
    site_file(tmp_path / f"{JOB}_conf.xml", {"yarn.app.mapreduce.am.job.speculator.class": "yarngrass.Plugin"})
    job = explain(tmp_path, *USUAL, task(4, 5, 300))
    assert (job["stragglers"], job["advice"]) == (1, [])


def test_a_failed_tasks_exception_is_given(tmp_path):
    failed = task(0, 5, 9, "FAILED", error="Error: java.lang.OutOfMemoryError: Java heap space\n\tat X")
    job = explain(tmp_path, failed, ending="FAILED", diagnostics="Task failed task_1_0001_m_000000\nJob failed")
    assert job["verdict"].endswith("Error: java.lang.OutOfMemoryError: Java heap space")


def test_a_password_in_a_tasks_exception_is_hidden(tmp_path):
    error = "Error: No suitable driver found for jdbc:mysql://db/shop?user=etl&password=hunter22"
    job = explain(tmp_path, task(0, 5, 9, "FAILED", error=error), ending="FAILED", diagnostics="Bad token=abc123xyz")
    assert "password=***" in job["verdict"]
    assert "hunter22" not in json.dumps(job) and "abc123xyz" not in json.dumps(job)


def test_a_master_that_is_slow_to_register_is_not_the_queues_fault(tmp_path):
    job = explain(tmp_path, task(0, 95, 100), ready_s=91)
    assert [(each["code"], each["at_stake_s"]) for each in job["advice"]] == [("master", 90)]
    assert "node9" in job["verdict"] and "http://node9:8042/node/containerlogs/c_1/" in job["advice"][0]["reason"]
