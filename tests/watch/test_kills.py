"""What --act sends, and above all what it does not."""

import pytest

from tests.support.stand_in import Reply
from tests.support.stand_in_jobs import ScriptedJob, ScriptedTask
from tests.watch.scripted import USUAL_S, finished, hung, job, slow, waiting


def test_a_kill_is_read_before_and_after_and_recorded_with_its_reason_and_outcome(watch):
    watching = watch(scripted := job(slow()), act=True)
    watching.until(lambda snapshot: snapshot.kills.get("killed"))
    requests = [each for each in watching.stand_in.requests if "/proxy/" in each.target]
    at = requests.index(*watching.writes)
    assert [each.target.partition("?")[0].rpartition("/")[2] for each in requests[at - 1 : at + 2]] == [
        "attempts",
        "state",
        "state",
    ]
    assert [(line["result"], line["node"], line["reason"]["code"]) for line in watching.events("kill")] == [
        ("sending", "node2", "ends_sooner"),
        ("killed", "node2", "ends_sooner"),
    ]

    scripted.tasks[-1] = finished(1)[0]
    watching.until(lambda _: watching.events("kill_outcome"))
    (outcome,) = watching.events("kill_outcome")
    assert outcome["paid"]
    assert outcome["took_s"] < outcome["time_left_s"]
    assert len(watching.writes) == 1


def test_once_still_shows_what_it_killed(watch):
    findings = watch(job(hung()), act=True).watcher.once().findings
    assert [(finding["verdict"], finding["action"]) for finding in findings] == [("stalled", "killed")]


def test_the_same_late_task_is_spared_before_the_switching_point_and_killed_after_it(watch):
    """Its 5,000 s left are short of the margin, and longer than a relaunch."""
    watching = watch(scripted := job(slow(), *waiting(10)), act=True, kill_margin=1000)
    watching.finding(why="too_little_freed")
    assert watching.writes == []
    scripted.tasks[-10:] = finished(10)
    watching.until(lambda snapshot: snapshot.kills.get("killed"))
    assert [line["rule"] for line in watching.events("rule_switched")] == ["ras", "gs"]


@pytest.mark.parametrize(
    ("scripted", "settings", "why"),
    [
        (job(hung(other_attempts=["STARTING"])), {}, "copied"),
        (job(hung(other_attempts=["KILLED", "KILLED"])), {}, "task_cap"),
        (job(hung(), *finished(1, other_attempts=["KILLED"] * 10)), {}, "job_cap"),
        (job(hung()), {"kills_per_minute": 0}, "minute_cap"),
        (job(hung(), settings={"mapreduce.map.speculative": "false"}), {}, "speculation_off"),
        (job(hung(), settings={"mapreduce.output.fileoutputformat.outputdir": ""}), {}, "no_output_folder"),
        (job(hung(), user="ana"), {"deny_owners": ("ana",)}, "denied"),
        (ScriptedJob(1, [ScriptedTask(9000, 1), *finished(kind="reduce"), hung(kind="reduce")]), {}, "reducer"),
        (job(slow()), {"nodes": 1}, "no_room"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_holds_a_kill_back_is_said(watch, scripted, settings, why):
    watching = watch(scripted, act=True, **settings)
    for node in watching.stand_in.nodes if "nodes" in settings else ():
        node["availMemoryMB"] = 0
    assert watching.finding(why=why)["action"] in ("held", "spared")
    assert watching.writes == []


@pytest.mark.parametrize(
    ("named", "wanted"), [((), {"action": "held", "why": "settings_unreadable"}), (("*",), {"action": "killed"})]
)
def test_a_master_that_cannot_read_its_jobs_settings_has_not_ended(watch, named, wanted):
    refusal = Reply.of({"RemoteException": {"exception": "NotFoundException", "message": "unable to load"}}, 404)
    watching = watch(job(hung()), act=True, override_speculation=named)
    watching.stand_in.fault = lambda request: refusal if "/conf" in request.target else None
    assert watching.finding(**wanted)["verdict"] == "stalled"
    assert (len(watching.writes), len(watching.requests("/conf"))) == (len(named), 1)


def test_the_cap_for_a_minute_spans_jobs(watch):
    watching = watch(*(job(hung(), number=number) for number in range(1, 6)), act=True, kills_per_minute=2)
    watching.until(lambda snapshot: sum(finding["why"] == "minute_cap" for finding in snapshot.findings) == 3)
    watching.until(lambda snapshot: snapshot.kills.get("killed") == 2)
    assert len(watching.writes) == 2


def test_an_attempt_that_has_just_succeeded_is_not_killed(watch):
    watching = watch(scripted := job(hung(), ScriptedTask(1, USUAL_S)), act=True)

    def finish_once_the_kill_is_being_checked(request):
        if "/conf" in request.target:
            scripted.tasks[-2].frozen_at = None

    watching.stand_in.fault = finish_once_the_kill_is_being_checked
    watching.until(lambda snapshot: snapshot.jobs and snapshot.jobs[0]["phases"][0]["finished"] == 9)
    assert watching.writes == []


def test_a_kill_that_is_not_read_back_does_not_count_and_is_not_repeated(watch, monkeypatch):
    monkeypatch.setattr("yarn_grass.watch.kills._READ_BACK_WAITS_S", (0, 0))
    watching = watch(job(hung()), act=True)
    watching.stand_in.fault = lambda request: Reply.of({"state": "KILLED"}) if request.method == "PUT" else None
    watching.finding(action="unconfirmed")
    assert watching.watcher.once().kills == {"unconfirmed": 1}
    assert len(watching.writes) == 1


def test_a_kill_that_the_acl_refuses_names_the_setting_and_is_not_repeated(watch):
    refusal = Reply.of({"RemoteException": {"exception": "AccessControlException", "message": "no"}}, 404)
    watching = watch(job(hung(), hung()), act=True)
    watching.stand_in.fault = lambda request: refusal if request.method == "PUT" else None
    assert "mapreduce.job.acl-modify-job" in watching.finding(why="acl")["advice"]
    assert (watching.watcher.once().not_analysed, len(watching.writes)) == ([], 1)


def test_a_standalone_proxys_warning_page_is_approved(watch, serve):
    watching = watch(scripted := job(hung()), act=True)
    proxy = serve(scripted)
    watching.stand_in.proxy_url = proxy.url
    watching.stand_in.fault = lambda request: Reply(b"<html>", 404) if "/proxy/" in request.target else None
    cookie = f"checked_{scripted.application_id}=false"
    page = Reply(b"<html>WARNING", 200, {"Content-Type": "text/html", "Set-Cookie": cookie})
    proxy.fault = lambda request: None if request.cookie == cookie and "proxyapproved=true" in request.target else page
    watching.until(lambda snapshot: snapshot.kills.get("killed"))
    assert scripted.tasks[-1].killed


def test_a_skewed_task_that_has_barely_begun_is_not_killed(watch):
    watching = watch(job(ScriptedTask(200, 100 * USUAL_S, records=100_000_000)), act=True)
    assert watching.finding()["verdict"] == "skew"
    assert watching.writes == []


def test_a_relaunch_is_not_timed_by_the_one_tiny_task_that_has_finished(watch):
    """It has 1,000 s left, and its peers take 100,000 s."""
    peers = [ScriptedTask(99_000, 100_000) for _ in range(5)]
    tiny, late = ScriptedTask(10**6, 2, records=1), ScriptedTask(299_000, 300_000, host="node2")
    watching = watch(ScriptedJob(1, [tiny, *peers, late]), act=True)
    assert watching.finding(why="ends_later")["host"] == "node2"
    watching.watcher.once()
    assert watching.writes == []


def test_hours_of_work_are_not_thrown_away_for_a_short_pause(watch):
    paused = ScriptedTask(9100, 10_000, frozen_at=0.9)
    watching = watch(ScriptedJob(1, [paused, *(ScriptedTask(9000, 10_000) for _ in range(3))]), act=True)
    assert watching.finding(why="may_resume")["verdict"] == "stalled"
    assert watching.writes == []


def test_an_attempt_that_is_committing_is_spared_and_uses_up_no_kill(watch):
    watching = watch(scripted := job(hung()), act=True, kills_per_minute=1)
    reply = scripted.reply(["tasks", "task_1700000000000_0001_m_000008", "attempts"])
    reply["taskAttempts"]["taskAttempt"][0]["state"] = "COMMIT_PENDING"
    watching.stand_in.fault = lambda request: Reply.of(reply) if "_m_000008/attempts?" in request.target else None
    assert watching.finding(why="not_running")["action"] == "spared"
    scripted.tasks.append(hung())
    assert watching.finding(action="killed")["task"].endswith("_m_000009")


def test_a_kill_is_read_back_through_a_passing_error(watch):
    watching = watch(job(hung()), act=True)
    errors = [Reply(b"", 500)]
    watching.stand_in.fault = lambda request: (
        errors.pop() if errors and request.method == "GET" and "/state?" in request.target else None
    )
    assert watching.until(lambda snapshot: snapshot.kills).kills == {"killed": 1}


def test_a_job_that_turned_off_its_maps_speculation_keeps_its_reducers_too(watch):
    tasks = [ScriptedTask(9000, 1), *finished(kind="reduce"), hung(kind="reduce")]
    watching = watch(ScriptedJob(1, tasks, {}, {"mapreduce.map.speculative": "false"}), act=True, kill_reducers=True)
    assert watching.finding(why="speculation_off")["action"] == "held"
    assert watching.writes == []


def test_nothing_is_killed_while_every_host_is_stalled(watch):
    watching = watch(job(hung(host="node1"), hung(host="node2")), job(hung(host="node3"), number=2), act=True)
    assert watching.finding(why="cluster_stalled")["action"] == "held"
    assert watching.writes == []


def test_nothing_is_killed_until_hdfs_has_left_safe_mode(watch, serve):
    name_node, info = serve(), {"Safemode": "Safe mode is ON."}
    name_node.fault = lambda request: Reply.of({"beans": [info]})
    watching = watch(job(hung()), act=True, webhdfs=name_node.url, stall_after=1)
    assert watching.finding(why="hdfs_stalled")["action"] == "held"
    assert watching.writes == []
    info.clear()
    watching.until(lambda snapshot: snapshot.kills.get("killed"))
