"""A site's own settings, and a job's settings for YARN, under the fair scheduler and as an ordinary user."""

import json
import os
import shutil
import subprocess
import time

import requests

from tests.hosts.jobs import ON_YARN, TEXT, check_each_line_once, stopping_job
from tests.running import counts, events, grass, pairs, start_grass, true_counts, wait_for, write, write_job
from tests.sandbox.strangers import NOBODY, answers, listening
from yarn_grass.pool.yarn.staging import RunManifest, make_staging
from yarn_grass.watch.service import state_of


def get(url, **how):
    with requests.Session() as session:
        session.trust_env = False
        return session.get(url, **how)


def test_doctor_finds_nothing_wrong(folder):
    found = json.loads(grass("doctor", "--json", "--probe").stdout)["checks"]
    assert {check["name"] for check in found if check["status"] not in ("ok", "skip")} == set()


def test_what_a_job_asks_of_yarn_and_who_may_see_its_page(sandbox, cluster, folder, tmp_path):
    write(tmp_path / "gate", "map")
    jobconf = {
        "mapreduce.job.tags": "nightly,etl",
        "mapreduce.map.cpu.vcores": 2,
        "mapreduce.job.running.map.limit": 1,
        "mapreduce.job.acl-view-job": "ana",
        "yarn.app.mapreduce.am.job.client.port-range": "19001-19009",
        "dfs.replication": 2,
    }
    places = [stopping_job(tmp_path), tmp_path / "in", "-o", f"hdfs://{folder}/out", "--record", tmp_path / "record"]
    settings = [f"-D{name}={value}" for name, value in jobconf.items()]
    with start_grass("run", *places, *ON_YARN, "--workers", 3, "--split-size", 20_000, "--", *settings) as client:
        try:
            wait_for(lambda: len(events(tmp_path / "record", "attempt_started")) >= 3)
            name = events(tmp_path / "record", "job_submitted")[0]["application"]
            report = get(f"{cluster.resource_manager.url}/ws/v1/cluster/apps/{name}").json()["app"]
            assert (sorted(report["applicationTags"].split(",")), report["allocatedVCores"]) == (["etl", "nightly"], 3)
            ours = [address for address in listening(sandbox) if 19001 <= address.port <= 19009]
            assert len(ours) == 2 and (os.geteuid() or not any(answers(address, NOBODY) for address in ours))
            users = (cluster.user, "ana", "bo")
            pages = [get(report["trackingUrl"], params={"user.name": user}).status_code for user in users]
            assert pages == [200, 200, 403]
        finally:
            (tmp_path / "gate").unlink()
        check_each_line_once(cluster, f"{folder}/out", client.stderr.read().decode())
    assert not any(line["copy"] for line in events(tmp_path / "record", "attempt_started") if "map" in line["task"])
    assert subprocess.check_output(["hadoop", "fs", "-stat", "%r", f"{folder}/out/part-00000"]) == b"2\n"


def test_nodes_keep_a_jobs_python_and_fetch_its_files_from_hdfs_themselves(sandbox, cluster, folder, tmp_path):
    write(tmp_path / "env" / "bin" / "python", '#!/bin/sh\nexec "$(command -v python3)" "$@"').chmod(0o755)
    archive = shutil.make_archive(tmp_path / "env", "gztar", tmp_path / "env")
    cluster.hdfs.write(f"{folder}/the table", b"whale")
    source = f"""
        class Job(MRJob):
            def files(self):
                return ["hdfs://{folder}/the table#it's"]

            def mapper(self, _, line):
                yield open("it's").read(), os.path.realpath("it's")
                yield "python", os.path.realpath("../../../environment")
    """
    runs = [grass("run", write_job(tmp_path, source), *ON_YARN, "--python-archive", archive, stdin=b"x") for _ in "12"]
    assert ["Uploading env.tar.gz" in each.stderr for each in runs] == [True, False]
    places = dict(pairs(runs[1].stdout))
    assert places.keys() == {"whale", "python"}
    assert all(f"/usercache/{cluster.user}/filecache/" in place for place in places.values())


def test_a_node_whose_configuration_cannot_be_read(folder, tmp_path):
    script = '#!/bin/sh\nHADOOP_CONF_DIR=/absent exec python3 "$@"'
    write(tmp_path / "python", script).chmod(0o755)
    done = grass("run", "wordcount", *ON_YARN, "--python", tmp_path / "python", stdin=TEXT.encode())
    assert counts(done.stdout) == true_counts(TEXT.encode())


def test_a_job_that_yarn_has_forgotten_is_followed_and_swept(cluster, folder):
    options = [*ON_YARN, "-o", f"hdfs://{folder}/out", "--detach"]
    name = grass("run", "wordcount", *options, stdin=b"x").stdout.decode().strip()
    wait_for(lambda: cluster.resource_manager.application(name).ended)
    staging, forgotten = f"{cluster.hdfs.home()}/.yarn-grass", "application_1_0001"
    cluster.hdfs.rename(f"{staging}/{name}", f"{staging}/{forgotten}")
    assert f"The result is in hdfs://{folder}/out" in grass("follow", forgotten).stderr

    failed = make_staging(cluster, forgotten, lambda made: None)
    RunManifest("run", 0, "auto", f"hdfs://{folder}/never", False, cluster.resource_manager.endpoints.urls).save(failed)
    (failed / "bundle.tar").write([b""])
    assert "YARN has forgotten" in grass("follow", forgotten, status=1).stderr
    cluster.hdfs.touch(failed.path, int(time.time() - 2 * 86_400) * 1000)
    make_staging(cluster, "application_1_0002", lambda made: None).delete()
    assert not failed.entry()


def test_steer_watch_and_explain(sandbox, cluster, folder, tmp_path):
    cluster.hdfs.write(f"{folder}/in", TEXT.encode())
    # The map waits at a gate, so that the job cannot end while it is watched.
    gate = write(tmp_path / "gate", "")
    mapper = write(tmp_path / "mapper", f"while [ -e {gate} ]; do sleep 0.1; done; cat")
    stock = ["hadoop", "jar", os.environ["HADOOP_STREAMING_JAR"], "-mapper", f"sh {mapper}", "-numReduceTasks", "0"]
    stock += ["-input", f"{folder}/in", "-output", f"{folder}/out"]
    with start_grass("steer", "--record", tmp_path / "record", "--", *stock) as steer:
        try:
            wait_for(lambda: events(tmp_path / "record", "attempt_started"))
            (application,) = cluster.resource_manager.applications("RUNNING")
            masters = set(listening(sandbox))
            watched = json.loads(
                grass("watch", "--once", "--json", env=os.environ | {"YARN_GRASS_STALL_AFTER": "5s"}).stdout
            )
        finally:
            gate.unlink()
        assert steer.wait() == 0, steer.stderr.read()
    assert all(host.startswith("127.") for host, _ in masters)
    assert watched["error"] is None and watched["not_analysed"] == []
    assert [job["job"] for job in watched["jobs"]] == [application.job_id]
    explained = wait_for(lambda: json.loads(grass("explain", "--json").stdout)["jobs"])
    assert [job["job"] for job in explained] == [application.job_id]


def test_watch_sees_when_hdfs_has_stalled(sandbox, cluster):
    assert not state_of(cluster.hdfs).is_stalled
    for node in (1, 2):
        sandbox.pause(node, datanode=True)
    wait_for(lambda: state_of(cluster.hdfs).is_stalled)
