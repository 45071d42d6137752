"""Spark on the stand-in server. tests/spark_and_tez has it on a real cluster."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest
import requests
from prometheus_client.parser import text_string_to_metric_families

from tests.browser import HOSTILE, opened
from tests.running import grass, write
from tests.support.stand_in_jobs import ScriptedSparkJob, ScriptedTask
from tests.watch.scripted import USUAL_S, finished, hung, job, slow
from yarn_grass.errors import UsageError
from yarn_grass.watch.display import serving_watcher

ALERTS = Path(__file__).parents[2] / "deploy" / "alerts.yml"
QUICK_HEARTBEAT = {"spark.executor.heartbeatInterval": "50ms"}


def spark(*tasks, number=1, peers=8, settings=None, **how):
    return ScriptedSparkJob(number, [*finished(peers), *tasks], settings=QUICK_HEARTBEAT | (settings or {}), **how)


def verdicts(snapshot):
    return [(each["verdict"], each["host"]) for each in snapshot.findings]


def test_a_straggler_is_named_and_never_touched(watch):
    watching = watch(spark(slow(), ScriptedTask(1, USUAL_S)), act=True, override_speculation=("*",))
    finding = watching.finding(verdict="straggler")
    assert (finding["host"], finding["action"], finding["stage"]) == ("node2", None, "stage 3 (count at Job.scala:7)")
    assert finding["log_url"] == "http://node2:8042/node/containerlogs/container_1/ana/stderr"
    assert watching.watcher.latest.analysed_share == 1
    assert watching.writes == []


def test_of_two_tasks_with_more_records_only_the_one_that_is_also_slow_is_a_straggler(watch):
    large = ScriptedTask(1000, 10 * USUAL_S, host="node3", records=10**7)
    large_and_slow = ScriptedTask(3000, 40 * USUAL_S, host="node2", records=10**7)
    assert verdicts(watch(spark(large, large_and_slow)).watcher.once()) == [("straggler", "node2"), ("skew", "node3")]


@pytest.mark.parametrize("peers", [0, 8])
def test_a_hang_is_named_even_in_a_stage_of_one_task(watch, peers):
    assert watch(spark(hung(), peers=peers)).finding(verdict="stalled")["host"] == "node2"


def test_frozen_counters_are_no_stall_in_pyspark(watch):
    python = {"spark.yarn.isPython": "true"}
    jobs = [
        spark(hung(), peers=0, settings=python),
        spark(ScriptedTask(250, 5, frozen_at=1), number=2, settings=python),
    ]
    watching = watch(*jobs, spark(hung(host="node3"), number=3, peers=0))
    assert verdicts(watching.watcher.once()) == [("stalled", "node3")]


def test_a_healthy_job_costs_one_request_a_poll(watch):
    watching = watch(spark(ScriptedTask(0.1, USUAL_S)), late_by=600)
    watching.until(lambda _: len(watching.requests("/api/")) > 3)
    assert {request.target.partition("?")[0].rpartition("/")[2] for request in watching.requests("/api/")} == {"stages"}


def test_a_host_is_judged_from_both_frameworks_and_a_stage_that_is_all_on_it_is_named(watch):
    small = spark(ScriptedTask(100, 10**4, host="node2"), ScriptedTask(100, 10**4, host="node2"), number=3, peers=0)
    watching = watch(job(slow()), spark(slow(), number=2), small)
    assert watching.finding(code="slow_host")["application"] == small.application_id
    assert [(each["host"], each["jobs"]) for each in watching.watcher.latest.slow_nodes] == [("node2", 2)]


def test_stragglers_that_ended_between_polls_are_evidence(watch):
    ended = [ScriptedTask(5000, 5 * USUAL_S, host="node2") for _ in range(2)]
    watching = watch(application := spark(*ended, ScriptedTask(1, USUAL_S)))
    assert not watching.until(lambda snapshot: snapshot.jobs).slow_nodes
    application.tasks[-1].age_s = USUAL_S
    assert watching.until(lambda snapshot: snapshot.slow_nodes).slow_nodes[0]["host"] == "node2"


def test_slow_hosts_are_listed_remembered_and_forgotten(watch, tmp_path):
    files = {"state_file": str(state := tmp_path / "state"), "slow_hosts_file": str(listed := tmp_path / "slow")}
    first = watch(spark(slow(), slow()), **files)
    first.until(lambda snapshot: snapshot.slow_nodes)
    first.watcher.close()
    assert listed.read_text() == "node2\n"
    assert json.loads(state.read_text())["version"] == 1
    assert [each["host"] for each in watch(**files).watcher.cycle().slow_nodes] == ["node2"]
    assert watch(**files, slow_node_window=1e-3).watcher.cycle().slow_nodes == []
    assert listed.read_text() == ""


@pytest.mark.parametrize("setting", ["state_file", "slow_hosts_file"])
def test_another_file_is_never_replaced(watch, tmp_path, setting):
    with pytest.raises(UsageError, match="notes"):
        watch(**{setting: str(write(tmp_path / "notes", "My own notes\n"))})


@pytest.mark.parametrize("content", ["", "node7\nnode9\n"])
def test_an_operators_list_of_hosts_is_never_replaced(watch, tmp_path, content):
    with pytest.raises(UsageError, match="left alone"):
        watch(slow_hosts_file=str(write(tmp_path / "yarn.exclude", content)))


def test_a_host_that_an_operator_adds_to_the_list_stays(watch, tmp_path, caplog):
    watching = watch(spark(slow(), slow()), slow_hosts_file=str(listed := tmp_path / "slow"))
    watching.until(lambda snapshot: snapshot.slow_nodes)
    write(listed, "node2\nnode7\n")
    watching.watcher.cycle(), watching.watcher.cycle()
    assert listed.read_text() == "node2\nnode7\n"
    assert caplog.text.count("left alone") == 1
    listed.unlink()
    watching.watcher.cycle()
    assert listed.read_text() == "node2\n"


@pytest.mark.parametrize("unwritable", ["slow", ".slow.last"])
def test_the_list_catches_up_after_a_failed_write(watch, tmp_path, unwritable):
    watch(slow_hosts_file=str(listed := tmp_path / "slow")).watcher.cycle()
    (in_the_way := tmp_path / f".{unwritable}.{os.getpid()}").mkdir()
    watching = watch(spark(slow(), slow()), slow_hosts_file=str(listed))
    watching.until(lambda snapshot: snapshot.slow_nodes)
    assert listed.read_text() == ""
    in_the_way.rmdir()
    watching.watcher.cycle()
    assert listed.read_text() == "node2\n"


def test_a_running_dag_is_listed_with_a_pointer(watch):
    watching = watch(dag := job(applicationType="TEZ"))
    (listed,) = watching.watcher.once().not_analysed
    assert listed["framework"] == "Tez" and f"yarn-grass explain {dag.application_id}" in listed["reason"]
    assert watching.requests("/proxy/") == []


def test_no_secret_reaches_the_json_or_the_record(serve, tmp_path):
    stand_in = serve(spark(slow(), label="CREATE TABLE t OPTIONS (url 'jdbc:x://u:hunter22@db', password 'hunter33')"))
    shown = grass(
        "watch", "--once", "--json", "--resource-manager", stand_in.url, "--record", tmp_path / "record"
    ).stdout
    assert b"CREATE TABLE t" in shown
    assert b"hunter" not in shown + (tmp_path / "record").read_bytes()


def test_the_page_links_and_the_metrics_have_labels(watch, browser):
    application = spark(slow(), slow(), label=HOSTILE, application_fields={"queue": "etl"})
    watching = watch(application, job(number=2, applicationType="TEZ", trackingUrl="javascript:alert(1)"))
    watching.until(lambda snapshot: snapshot.slow_nodes)
    with serving_watcher(watching.watcher, "0", 60) as url:
        with opened(browser, url, 360) as page:
            links = {each.inner_text(): each.get_attribute("href") for each in reversed(page.locator("a").all())}
            assert page.get_by_text("ApplicationMaster", exact=True).count() == 1
        assert requests.get(f"{url}/slow-hosts").text == "node2\n"
        metrics = requests.get(f"{url}/metrics").text
    assert links == {
        "its log": "http://node2:8042/node/containerlogs/container_1/ana/stderr",
        "application": f"{watching.stand_in.url}/cluster/app/{application.application_id}",
        "ApplicationMaster": f"{watching.stand_in.url}/proxy/{application.application_id}/",
    }
    samples = [each for family in text_string_to_metric_families(metrics) for each in family.samples]
    ours = {
        each.name: each.value
        for each in samples
        if (each.labels.get("queue"), each.labels.get("framework")) == ("etl", "Spark")
    }
    assert ours["yarn_grass_queue_findings"] == 2 and ours["yarn_grass_saved_seconds_total"] == 0
    assert ours["yarn_grass_lost_seconds_total"] >= 2 * (1000 - USUAL_S)
    assert {
        word.split("{")[0].split("[")[0]
        for word in ALERTS.read_text().replace("(", " ").split()
        if word.startswith("yarn_grass_")
    } <= {each.name for each in samples}


@pytest.mark.skipif(not shutil.which("promtool") and not os.environ.get("CI"), reason="there is no promtool")
def test_the_alert_rules_are_valid_and_a_slow_host_fires_one(tmp_path):
    subprocess.run(["promtool", "check", "rules", ALERTS], check=True)
    alert = {"exp_labels": {"host": "node2", "severity": "warning"}}
    alert["exp_annotations"] = {"summary": "node2 is slow. Check its load and disks, or drain it."}
    series = {"series": 'yarn_grass_slow_node_late_tasks{host="node2"}', "values": "0x10"}
    case = {
        "interval": "1m",
        "input_series": [series],
        "alert_rule_test": [{"eval_time": "6m", "alertname": "YarnSlowHost", "exp_alerts": [alert]}],
    }
    subprocess.run(
        [
            "promtool",
            "test",
            "rules",
            write(tmp_path / "test.yml", json.dumps({"rule_files": [str(ALERTS)], "tests": [case]})),
        ],
        check=True,
    )
