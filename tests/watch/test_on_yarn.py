"""Stock streaming jobs on the real cluster."""

import json

from tests.running import events, grass, start_grass, wait_for, write
from yarn_grass.bench.stock_jobs import HANGING_MAPPER, stock_job

# Small tasks, so small thresholds. Hadoop's own speculation is off, or it would race us to the hung task.
SETTINGS = "interval: 1s\nlate_by: 8s\nstall_after: 6s\n"
JOBCONF = {"mapreduce.map.speculative": "false", "mapreduce.task.progress-report.interval": 1000}
SKEWED_MAPPER = 'while read -r line; do sleep 0.1; echo "$line"; done'


def test_a_hung_attempt_is_named_and_killed_only_once_that_is_allowed(sandbox, cluster, tmp_path):
    files = [b"line %d\tx\n" % number for number in range(3)]
    with stock_job(sandbox, files, HANGING_MAPPER, JOBCONF) as job:
        master = job.master()
        wait_for(lambda: sum(task.state == "SUCCEEDED" for task in master.tasks()) == 2)
        assert "ok    proxy" in grass("doctor").stdout.decode()
        (hung,) = master.attempts(next(task.id for task in master.tasks() if task.state == "RUNNING"))

        def stalled():
            options = ["--once", "--json", "--act", "--config", write(tmp_path / "watch.yaml", SETTINGS)]
            return [
                each for each in json.loads(grass("watch", *options).stdout)["findings"] if each["verdict"] == "stalled"
            ]

        (finding,) = wait_for(stalled)
        assert (finding["attempt"], finding["host"], finding["why"]) == (hung.id, hung.host, "speculation_off")

        settings = write(tmp_path / "watch.yaml", f"{SETTINGS}override_speculation: [{job.name}]")
        with start_grass("watch", "--act", "--config", settings, "--record", tmp_path / "record") as service:
            try:
                assert sorted(job.output().splitlines(keepends=True)) == files
                (outcome,) = wait_for(lambda: events(tmp_path / "record", "kill_outcome"))
            finally:
                service.terminate()
    assert (outcome["attempt"], outcome["status"]) == (hung.id, "succeeded")


def test_healthy_tasks_and_a_skewed_one_get_no_kill(sandbox, cluster, tmp_path):
    files = [b"a\tb\n" * lines for lines in (20, 20, 20, 500)]
    settings = write(tmp_path / "watch.yaml", f"{SETTINGS}override_speculation: ['*']")
    with start_grass("watch", "--act", "--config", settings, "--record", tmp_path / "record") as service:
        try:
            with stock_job(sandbox, files, SKEWED_MAPPER, JOBCONF) as job:
                assert job.output().count(b"\n") == 560
        finally:
            service.terminate()
    skew = [line for line in events(tmp_path / "record", "finding") if line["verdict"] == "skew"]
    assert {(line["figures"]["records"], line["figures"]["typical_records"]) for line in skew} == {(500, 20)}
    assert events(tmp_path / "record", "kill") == []
