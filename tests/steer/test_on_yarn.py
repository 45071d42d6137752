"""The plugin in real jobs. `make stress-steer` tries each command in far more states."""

import json
import os
import shlex
import signal
import subprocess
import time
from collections import Counter

import pytest

from benchmarks.steered.paced_job import QUICK_JVMS, paced_job
from tests.running import COMMAND, wait_for
from tests.support.records import record_lines
from yarn_grass.frameworks.mapreduce.live import JobMaster
from yarn_grass.frameworks.proxy import Proxy
from yarn_grass.storage import locate

pytestmark = pytest.mark.usefixtures("cluster")


def events(record, name):
    return [line for line in record_lines(record) if line["event"] == name] if record.exists() else []


def masters_log(sandbox, record):
    logs = sandbox.logs(events(record, "job_started")[0]["application"])
    return "".join(log.read_text() for log in logs if log.name == "syslog" and log.parent.name.endswith("_000001"))


def test_a_straggler_is_copied_elsewhere_and_the_job_outlives_the_python_side(sandbox, cluster, tmp_path):
    record = tmp_path / "record"
    with paced_job(sandbox, maps=3) as job:
        # The last map is slow wherever it runs, which leaves the plugin time to miss us.
        command = job.command("out", 3, {}, slow="m_000000_0", factor=100)
        command[-1] = f"sh -c 'case $mapreduce_task_id in *2) sleep 18;; esac; exec {command[-1]}'"
        steer = [*COMMAND, "steer", "--policy", "gs", "--record", record, "--", *command]
        environment = os.environ | {"TMPDIR": str(tmp_path)}
        with subprocess.Popen(steer, stderr=subprocess.PIPE, text=True, env=environment) as process:
            while not (
                copies := [each for each in events(record, "attempt_started") if "m_000000_1" in each["attempt"]]
            ):
                assert process.poll() is None, process.stderr.read()
                time.sleep(0.1)
            process.kill()
            application = cluster.resource_manager.application(events(record, "job_started")[0]["application"])
            master = JobMaster(Proxy(cluster.resource_manager), application, lambda: None)
            terms = master.kill_terms("map")
            assert terms.is_steered and terms.has_output_folder
            clients_log = process.stderr.read()
        assert "completed successfully" in clients_log and "Failed map tasks" not in clients_log
        assert (job.lines("out"), job.marks("out")) == (job.expected(), {"_SUCCESS": {}})
    original = next(each for each in events(record, "attempt_started") if "m_000000_0" in each["attempt"])
    assert copies[0]["copy"] and copies[0]["node"] != original["node"]
    assert masters_log(sandbox, record).count("leaves this job to Hadoop's own speculator") == 1


WITHOUT_OUTPUT = """
import org.apache.hadoop.mapreduce.Job;
import org.apache.hadoop.mapreduce.lib.input.FileInputFormat;
import org.apache.hadoop.mapreduce.lib.output.NullOutputFormat;

public class WithoutOutput {
  public static void main(String[] arguments) throws Exception {
    Job job = Job.getInstance();
    FileInputFormat.setInputPaths(job, arguments[0]);
    job.setOutputFormatClass(NullOutputFormat.class);
    job.submit();
    job.killJob();
  }
}
"""


def test_a_job_with_no_output_folder_is_left_to_hadoop(tmp_path):
    (source := tmp_path / "WithoutOutput.java").write_text(WITHOUT_OUTPUT)
    script = f'java -XX:TieredStopAtLevel=1 -cp "$(hadoop classpath)" {source} {source.as_uri()}'
    ended = subprocess.run([*COMMAND, "steer", "--", "sh", "-c", script], capture_output=True, text=True)
    assert ended.returncode == 0, ended.stderr
    assert "is not steered, and runs to its end. It has no output folder" in ended.stderr


@pytest.mark.long
def test_a_deadline_that_passes_while_steer_is_stopped_holds_once_it_returns(sandbox, tmp_path):
    record = tmp_path / "record"
    with paced_job(sandbox, maps=2) as job:
        command = job.command("out", 1, {"mapreduce.map.speculative": "false"}, slow="m_000000", factor=200)
        steer = [*COMMAND, "steer", "--deadline", "3s", "--record", record, "--", *command]
        with subprocess.Popen(steer, stderr=subprocess.PIPE, text=True) as process:
            wait_for(lambda: events(record, "job_started") and events(record, "stage_added"))
            process.send_signal(signal.SIGSTOP)
            try:
                wait_for(lambda: "leaves this job" in masters_log(sandbox, record))
            finally:
                process.send_signal(signal.SIGCONT)
            assert "PARTIAL: 1 of 2 maps were dropped" in process.stderr.read()
        assert list(job.marks("out")) == ["_PARTIAL"]


@pytest.mark.long
def test_a_bound_marks_the_first_jobs_output_and_the_next_ones(sandbox, tmp_path):
    with paced_job(sandbox, maps=6) as job:
        limits = {"mapreduce.job.running.map.limit": 1, "mapreduce.job.reduces": 2}
        uncopied = {"mapreduce.map.speculative": "false", "mapreduce.reduce.speculative": "false"}
        first = job.command("out", 0, limits | uncopied)
        quick = shlex.join(f"-D{name}={value}" for name, value in QUICK_JVMS.items())
        script = f'"$@" && hadoop jar "$HADOOP_EXAMPLES_JAR" wordcount {quick} {job.folder}/out {job.folder}/next'
        steer = [*COMMAND, "steer", "--coverage", "30%", "--combine-splits", "2", "--", "sh", "-c", script, "sh"]
        ended = subprocess.run([*steer, *first], capture_output=True, text=True)
        assert ended.returncode == 0, ended.stderr
        (name, mark), (next_name, next_mark) = (*job.marks("out").items(), *job.marks("next").items())
        assert name == next_name == "_PARTIAL"
        assert mark["bound"] == next_mark["bound"] == {"coverage": 0.3, "reached": "coverage"}
        assert (mark["maps_dropped"], len(mark["splits_left_out"])) == (2, 4)
        assert mark["coverage"] == pytest.approx(1 / 3) == next_mark["coverage"]
        assert job.lines("out") == job.expected(mark["splits_left_out"])
        counts = Counter(b" ".join(job.lines("out")).split())
        assert job.lines("next") == sorted(b"%s\t%d" % each for each in counts.items())
    assert "PARTIAL: 2 of 3 maps were dropped" in ended.stderr


@pytest.mark.long
def test_run_on_mapreduce_takes_a_job_that_the_pool_refuses_and_passes_on_its_inputs_mark(cluster, tmp_path):
    (tmp_path / "job.py").write_text(
        "from mrjob.job import MRJob\n"
        "class Job(MRJob):\n"
        "    JOBCONF = {'mapreduce.job.max.map': 10}\n"
        "    def mapper(self, _, line): yield from ((word, 1) for word in line.split())\n"
        "    def reducer(self, word, counts): yield word, sum(counts)\n"
        "if __name__ == '__main__': Job.run()\n"
    )
    (source := locate(f"hdfs:///tmp/{tmp_path.name}-{os.getpid()}", cluster)).make_folder()
    (source / "part-00000").write([b"a b\na\n"])
    (source / "_PARTIAL").write([b'{"format": "yarn-grass-partial", "version": 1, "coverage": 0.5}'])
    run = [*COMMAND, "run", "job.py", str(source), "-o", "my out", "--split-size", "whole", "--record", "record"]
    (tmp_path / "mrjob.conf").write_text(json.dumps({"runners": {"hadoop": {"jobconf": QUICK_JVMS}}}))
    refused = subprocess.run(run, cwd=tmp_path, capture_output=True, text=True)
    assert refused.returncode == 2 and "--on mapreduce" in refused.stderr
    kept = ["--cleanup", "NONE", "--local-tmp-dir", tmp_path / "local", "--hadoop-tmp-dir", f"{source}-tmp"]
    ended = subprocess.run(
        [*run, "--on", "mapreduce", "--", "-c", "mrjob.conf", *kept], cwd=tmp_path, capture_output=True, text=True
    )
    assert ended.returncode == 0, ended.stderr
    assert [folder.stat().st_mode & 0o777 for folder in (tmp_path / "local").iterdir()] == [0o700]
    assert "drwx------" in subprocess.check_output(["hadoop", "fs", "-ls", f"{source}-tmp"], text=True)
    lines = (tmp_path / "my out/part-00000").read_text().splitlines()
    assert {json.loads(word): int(count) for word, count in (line.split("\t") for line in lines)} == {"a": 2, "b": 1}
    # On a busy machine, a task may be given a copy.
    outcomes = [line["outcome"] for line in events(tmp_path / "record", "attempt_ended")]
    assert [outcome for outcome in outcomes if outcome != "cancelled"] == ["won", "won"]
    assert json.loads((tmp_path / "my out/_PARTIAL").read_text())["coverage"] == 0.5
    assert not (tmp_path / "my out/_SUCCESS").exists()
