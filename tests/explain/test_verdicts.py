import dataclasses

import pytest

from tests.past_jobs import attempt, explained, history, public, trace, traced, usual
from tests.running import grass, write
from yarn_grass.diagnosis.findings import Finding
from yarn_grass.explain.what_if import Saving

STRAGGLING = traced([*usual(9), attempt(5, 365, host="slow")], [attempt(20, 375)], launched_s=3)


def verdicts(report):
    return [(each["verdict"], each["task"][-8:], each["host"]) for each in report["findings"]]


def test_a_replay_that_lost_time_is_not_given_as_a_negative_saving():
    assert Saving("auto", 1, 37, -2.5, 42).in_words == "saves up to 42 s, and at worst costs 2.5 s"
    assert Saving("auto", 1, 37, 30, 42).in_words == "saves 30 s to 42 s"


def test_a_straggler_its_cost_and_its_remedy(tmp_path):
    report = explained(trace(tmp_path, STRAGGLING))
    [job], [finding] = report["jobs"], report["findings"]
    assert verdicts(report) == [("straggler", "m_000009", "slow")]
    assert set(finding) == {"age_s", *(each.name for each in dataclasses.fields(Finding))}
    assert (finding["figures"]["age_s"], finding["figures"]["typical_s"]) == (360, 60)
    assert job["time"] == {"queue_s": 3, "launch_s": 2, "work_s": 70, "tail_s": 300, "commit_s": 1, "driver_s": 0}
    assert (job["lost_s"], job["advice"][0]["command"]) == (300, "yarn-grass steer -- YOUR COMMAND")
    assert [phase["typical_s"] for phase in job["phases"]] == [60, None]

    replay = job["what_if"]
    assert replay["replayed_s"] == pytest.approx(replay["took_s"], rel=0.01)
    savings = {each["policy"]: each for each in replay["savings"]}
    assert savings["none"]["low_s"] == savings["none"]["high_s"] == 0
    assert 150 < savings["auto"]["mean_s"] <= savings["auto"]["high_s"] <= 300


@pytest.mark.parametrize(
    ("maps", "reducers", "expected"),
    [
        (usual(2), [*usual(8, 70), attempt(70, 430, host="x"), attempt(70, 430, host="y")], ["straggler"] * 2),
        ([*usual(9), attempt(5, 605, records=10_000)], [], ["skew"]),
        ([*usual(9), attempt(5, 365, records=6000), attempt(5, 365, records=2000)], [], ["skew", "straggler"]),
        ([*usual(9, took_s=4), attempt(5, 17)], [], []),
        (usual(4, took_s=600), [attempt(10, 615), *usual(5, 606, took_s=10)], []),
        ([*usual(9), attempt(5, 365, records=-1)], [], ["unknown"]),
        ([*usual(9), [attempt(5, 300, "KILLED", records=-1), attempt(240, 300)]], [], ["straggler"]),
    ],
    ids=["two reducers", "skew", "one of two", "seconds late", "early reducer", "no counters", "beaten by a copy"],
)
def test_the_rules_are_those_of_watch(tmp_path, maps, reducers, expected):
    report = explained(trace(tmp_path, traced(maps, reducers)), "--no-replay")
    assert [each["verdict"] for each in report["findings"]] == expected


def test_a_late_task_is_not_passed_over_for_want_of_counters(tmp_path):
    report = explained(trace(tmp_path, traced([*usual(9), attempt(5, 365, records=-1)])), "--no-replay")
    assert report["verdict"] == "It took 6.1 min, and 1 late task, for no known cause, cost it about 5.0 min."


def test_reducers_are_not_blamed_for_a_map_that_never_ended(tmp_path):
    job = traced([*usual(9), attempt(5, 3600, "KILLED")], [attempt(20, 3600, "KILLED")], outcome="KILLED")
    report = explained(trace(tmp_path, job))
    assert verdicts(report) == [("straggler", "m_000009", "node-a")]
    assert [each["code"] for each in report["jobs"][0]["advice"]] == ["policy"]


def test_an_attempt_that_timed_out_stalled_though_its_retry_took_longer(tmp_path):
    def of(kind, name, **more):
        return f"MAP_ATTEMPT_{kind}", {"taskid": "task", "taskType": "MAP", "attemptId": name, **more}

    events = [
        ("JOB_SUBMITTED", {"jobid": "job_1_0001", "jobName": "", "userName": "", "submitTime": 1000}),
        of("STARTED", "hung", startTime=2000, trackerName="a"),
        of("FAILED", "hung", finishTime=612_000, error="AttemptID:hung Timed out after 600 secs"),
        of("STARTED", "retry", startTime=613_000, trackerName="b"),
        of("FINISHED", "retry", finishTime=1_513_000),
        ("JOB_FINISHED", {"finishTime": 1_514_000}),
    ]
    report = explained(write(tmp_path / "history", history(events, is_binary=True)), "--no-replay")
    assert [(each["verdict"], each["attempt"]) for each in report["findings"]] == [("stalled", "hung")]
    assert report["lost_s"] == 610


def test_an_estimating_run_is_not_replayed_and_its_trials_are_no_phases(tmp_path):
    text = write(tmp_path / "text", "some words here\n" * 40_000)
    grass("run", "wordcount", text, "--deadline", "30s", "--estimate", "--record", tmp_path / "record")
    [job] = explained(tmp_path / "record", "--html", tmp_path / "page.html")["jobs"]
    assert "pilot" in (tmp_path / "record").read_text()
    assert job["what_if"] is None
    assert "pilot" not in [phase["kind"] for phase in job["phases"]]


def test_which_copies_won_and_what_the_losers_cost(tmp_path):
    won, lost = [attempt(5, 300, "KILLED"), attempt(240, 300)], [attempt(5, 100), attempt(80, 100, "KILLED")]
    retried = [attempt(5, 9, "FAILED"), attempt(10, 70)]
    [job] = explained(trace(tmp_path, traced([*usual(5), won, lost, retried])), "--no-replay")["jobs"]
    assert [(each["won"], each["wasted_s"]) for each in job["copies"]] == [(True, 295), (False, 20)]


@pytest.mark.parametrize(
    ("job", "command"),
    [
        (traced([*usual(9), attempt(5, 605, records=10_000)]), "split.maxsize=10000000"),
        (traced([attempt(5 + 6 * n, 11 + 6 * n) for n in range(12)]), "--combine-splits 12"),
        (traced(usual(3, 200), launched_s=195, queue="it's mine"), "yarn queue -status 'it'\"'\"'s mine'"),
        (traced(usual(3), [attempt(66, 600)]), "-D mapreduce.job.reduces=4"),
        (traced([*usual(1), *usual(1, 66), *usual(1, 127)], usual(4, 20, 170)), "completedmaps=0.95"),
    ],
)
def test_advice_is_an_exact_setting_or_command(tmp_path, job, command):
    assert command in explained(trace(tmp_path, job), "--no-replay")["jobs"][0]["advice"][0]["command"]


def test_many_jobs_give_the_worst_and_the_slow_host_but_not_the_merely_busy_one(tmp_path):
    def job(number):
        busy = [attempt(5, 65, host="busy") for _ in range(40)]
        late = [attempt(5, 200 + 10 * number, host=host) for host in ("slow", "busy")]
        return traced([*usual(8), *busy, *late], number=number, user=f"user{number % 2}", queue="root.etl.daily")

    file = trace(tmp_path, *map(job, range(5)))
    report = explained(file)
    assert [each["job"][-1] for each in report["jobs"]] == list("43210")
    assert report["lost_s"] == 135 + 145 + 155 + 165 + 175
    assert [(each["host"], each["late_tasks"], each["jobs"]) for each in report["slow_nodes"]] == [("slow", 5, 5)]
    assert len(explained(file, file, "--owner", "user1", "--queue", "etl")["jobs"]) == 2
    assert len(explained(file, "--job", "application_1_0003", "--no-replay")["jobs"]) == 1
    assert "No job was found" in grass("explain", file, "--since", "24h", status=1).stderr


def test_names_stay_text_in_the_terminal(tmp_path):
    job = traced([*usual(9), attempt(5, 365, host="[red]h\x1b[1m")], jobName="[blink]x\x1b[2J\ud800é")
    stdout = grass("explain", trace(tmp_path, job), "--no-replay", env={"PYTHONIOENCODING": "ascii"}).stdout.decode()
    assert "[blink]x\\x1b[2J" in stdout
    assert "[red]h\\x1b[1m" in stdout
    assert "\x1b" not in stdout


def test_a_file_of_another_kind_gets_one_line_and_is_never_replaced(tmp_path):
    notes = write(tmp_path / "notes.html", "<p>Mine</p>")
    [line] = grass("explain", notes, status=1).stderr.splitlines()
    assert ".jhist" in line
    assert "not one of our pages" in grass("explain", trace(tmp_path, STRAGGLING), "--html", notes, status=2).stderr
    assert notes.read_text() == "<p>Mine</p>"


def test_the_real_straggler_in_19_jobs():
    report = explained(public("traces/19-jobs.trace.json.gz"))
    [finding] = [each for each in report["findings"] if each["attempt"] == "attempt_200904211745_0010_r_000103_0"]
    assert (len(report["jobs"]), finding["verdict"]) == (19, "straggler")
    assert finding["figures"]["age_s"] == pytest.approx(5997, abs=1)


def test_real_reducers_that_only_waited_and_a_healthy_workload():
    waited = explained(public("traces/trace_7m.json.gz"), "--job", "job_201102100449_0213", "--no-replay")
    assert not [each for each in waited["findings"] if "_r_" in each["task"]]
    assert len(explained(public("traces/trace_12m.json.gz"))["findings"]) <= 2


def test_real_histories():
    report = explained(public("jhist"))
    jobs = {job["status"]: job for job in report["jobs"]}
    assert set(jobs) == {"succeeded", "failed", "unfinished"}
    assert [phase["finished"] for phase in jobs["succeeded"]["phases"]] == [10, 2]
    assert jobs["failed"]["advice"][0]["command"] == "yarn logs -applicationId application_1400204860297_0001"
    assert ["cut-short.jhist is cut short" in each for each in report["warnings"]] == [True]
