"""Each command on a secure cluster. A job that the first test starts lives through them all, and the last ends it."""

import json
import os
import re
import signal
import ssl
import time
from dataclasses import dataclass
from pathlib import Path

import psutil
import pytest

import yarn_grass
from benchmarks.steered.paced_job import QUICK_JVMS, paced_job
from benchmarks.stock_jobs import HANGING_MAPPER, stock_job
from benchmarks.training.bundled_data import BundledData
from tests.past_jobs import explained
from tests.running import counts, events, grass, start_grass, true_counts, wait_for, write, write_job
from tests.sample_jobs import TEXT, gated_pids, gated_word_count
from tests.support.gateway import Gateway
from tests.watch.small_jobs import JOBCONF, SETTINGS
from yarn_grass.config.settings import Settings
from yarn_grass.frameworks.adapter import DeniedError
from yarn_grass.frameworks.mapreduce.history_server import HistoryServer
from yarn_grass.frameworks.mapreduce.live import JobMaster
from yarn_grass.frameworks.proxy import Proxy
from yarn_grass.hadoop.authentication import AuthenticationError
from yarn_grass.hadoop.cluster import Cluster
from yarn_grass.hadoop.rpc.tokens import parse_token_file, url_string

SMALL = ["--on", "yarn", "--workers", 1, "--worker-memory", "256MiB"]


@dataclass
class LongJob:
    application: str
    folder: Path
    output: str
    worker: int


@pytest.fixture(scope="module", autouse=True)
def long_job(sandbox, tmp_path_factory):
    folder, output = tmp_path_factory.mktemp("long"), "/tmp/long"
    arguments = [gated_word_count(folder), write(folder / "in", TEXT), "--split-size", 4000, "--policy", "none"]
    application = grass("run", *arguments, *SMALL, "-o", f"hdfs://sandbox{output}", "--detach").stdout.decode().strip()
    return LongJob(application, folder, output, gated_pids(folder)[0])


def read(cluster, path):
    return b"".join(cluster.hdfs.read(path, 0, cluster.hdfs.status(path).size))


def checks(*options, status=0):
    found = json.loads(grass("doctor", "--json", *options, status=status).stdout)["checks"]
    return {check["name"]: (check["status"], check["detail"]) for check in found}


def test_doctor_from_a_keytab(guest):
    found = checks("--probe", *guest)
    assert {name for name, (status, _) in found.items() if status != "ok"} == {"proxy"}
    assert "as guest" in found["authentication"][1]


def test_a_missing_or_expired_ticket_says_kinit_and_the_next_one_is_taken_up(kinit, sandbox):
    assert "kinit" in checks(status=1)["authentication"][1]
    yarn = Cluster(Settings(ca_file=os.environ["YARN_GRASS_CA_FILE"])).resource_manager
    kinit("3s")
    assert yarn.nodes()
    time.sleep(3.5)
    with pytest.raises(AuthenticationError, match="kinit"):
        yarn.nodes()
    assert "kinit" in grass("run", "wordcount", "-", "--on", "yarn", status=1).stderr
    kinit("1h")
    assert yarn.nodes()


def test_a_keytab_renews_its_ticket(guest, monkeypatch, tmp_path):
    brief = Path(os.environ["KRB5_CONFIG"]).read_text().replace("365d", "3s")
    monkeypatch.setenv("KRB5_CONFIG", str(write(tmp_path / "krb5.conf", brief)))
    monkeypatch.setenv("KRB5_TRACE", str(tmp_path / "trace"))
    yarn = Cluster(Settings(keytab=str(guest[1]), ca_file=os.environ["YARN_GRASS_CA_FILE"])).resource_manager
    assert yarn.nodes()
    time.sleep(3.5)
    assert yarn.nodes()
    assert (tmp_path / "trace").read_text().count("Getting initial credentials for guest") > 1


@pytest.mark.parametrize(
    ("variable", "value", "remedy"),
    [
        ("YARN_GRASS_CA_FILE", "", "--ca-file"),
        ("YARN_GRASS_CA_FILE", __file__, "PEM"),
        ("YARN_GRASS_KEYTAB", __file__, "klist -k"),
        ("YARN_GRASS_KEYTAB", "/absent", "Cannot read the keytab"),
    ],
)
def test_a_wrong_certificate_or_keytab_comes_with_its_remedy(monkeypatch, variable, value, remedy):
    monkeypatch.setenv(variable, value)
    assert remedy in grass("watch", "--once", status=1).stderr


def test_a_jobs_error_reaches_the_user_and_no_token_reaches_anyone(sandbox, guest, cluster, folder, tmp_path):
    job = write_job(
        tmp_path,
        f"""
        import logging, shutil
        logging.basicConfig(level=logging.DEBUG)
        class Job(MRJob):
            def mapper(self, _, line):
                assert "KRB5CCNAME" not in os.environ
                shutil.copy(os.environ["HADOOP_TOKEN_FILE_LOCATION"], {str(tmp_path / "tokens")!r})
                raise ValueError(line)
        """,
    )
    cluster.hdfs.write(f"{folder}/in", b"harpoon\n")
    done = grass("run", job, f"hdfs://{folder}/in", *SMALL, *guest, "--record", tmp_path / "record", status=1)
    assert "ValueError: harpoon" in done.stderr and "delegation=..." in done.stderr
    (token,) = parse_token_file((tmp_path / "tokens").read_bytes()).values()
    assert (token.kind, token.service) == ("HDFS_DELEGATION_TOKEN", "ha-hdfs:sandbox")
    (submitted,) = events(tmp_path / "record", "job_submitted")
    logs = [log.read_text() for log in sandbox.logs(submitted["application"])]
    assert not any(url_string(token)[:60] in text for text in (done.stderr, (tmp_path / "record").read_text(), *logs))


def test_a_master_that_cannot_start_says_why_without_its_log():
    stderr = grass("run", "wordcount", "-", *SMALL, "--python", "python9", stdin=b"x", status=1).stderr
    assert "there is no python9" in stderr


def test_a_run_takes_one_token_for_all_its_reads_and_writes_and_gives_it_back(sandbox, guest, cluster, folder):
    def tokens(verb):
        return len(re.findall(rf"{verb}.*owner=guest", sandbox.logs("namenode")[0].read_text()))

    cluster.hdfs.write(f"{folder}/in", TEXT)
    before = tokens("Creating password"), tokens("Token cancel")
    grass("run", "wordcount", f"hdfs://{folder}/in", "-o", f"hdfs://{folder}/out", "--split-size", 3000, *guest)
    assert (tokens("Creating password"), tokens("Token cancel")) == (before[0] + 1, before[1] + 1)


def test_local_workers_read_hdfs_from_a_keytab(guest, cluster, folder):
    cluster.hdfs.write(f"{folder}/in", TEXT)
    done = grass("run", "wordcount", f"hdfs://sandbox{folder}/in", "--split-size", 9000, *guest)
    assert counts(done.stdout) == true_counts(TEXT)


def test_through_a_gateway_with_no_configuration(sandbox, cluster, folder, tmp_path):
    tls, keys = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), sandbox.folder / "security"
    tls.load_cert_chain(keys / "hosts.pem", keys / "hosts.key")
    cluster.hdfs.write(f"{folder}/in", TEXT)
    with Gateway(cluster, "ishmael:call mé").serving(tls) as gateway:
        flags = ["--resource-manager", f"{gateway.url}/resourcemanager/v1", "--webhdfs", f"{gateway.url}/webhdfs/v1"]
        flags += ["--user", "ishmael", "--ca-file", keys / "authority.pem"]
        assert "YARN_GRASS_PASSWORD" in grass("watch", "--once", *flags, env={}, status=1).stderr
        wrong = grass("watch", "--once", *flags, env={"YARN_GRASS_PASSWORD": "ahab"}, status=1).stderr
        assert "did not accept the password of ishmael" in wrong and "ahab" not in wrong
        password = {"YARN_GRASS_PASSWORD_FILE": write(tmp_path / "password", "\ufeffcall mé\r\n")}
        variables = password | {"YARN_GRASS_DEFAULT_FS": "hdfs://sandbox"}
        done = grass("run", "wordcount", f"hdfs://sandbox{folder}/in", *SMALL, *flags, env=variables)
    assert counts(done.stdout) == true_counts(TEXT)


def test_train(guest, cluster, folder, tmp_path):
    data = BundledData("diabetes")
    cluster.hdfs.write(f"{folder}/data.npz", Path(data.save(tmp_path / "data.npz")).read_bytes())
    where = ["--on", "yarn", "--workers", 2, *guest]
    where += ["--webhdfs", ",".join(cluster.hdfs.endpoints.urls)]  # The name service is then for them to tell.
    grass("train", f"hdfs://sandbox{folder}/data.npz", "--model", "linear", *where, "-o", tmp_path / "model.npz")
    assert data.excess(tmp_path / "model.npz") < 0.01


def test_a_worker_speaks_tls_to_its_master(long_job):
    peers = [each.raddr for each in psutil.Process(long_job.worker).net_connections("tcp") if each.raddr]
    assert any(b"yarn-grass " in ssl.PEM_cert_to_DER_cert(ssl.get_server_certificate(peer)) for peer in peers)


def test_an_executor():
    values = [bytes([power]) * 2**power for power in range(23)]  # The largest go through HDFS.
    with yarn_grass.Executor(workers=2, on="yarn", worker_memory="256MiB") as pool:
        assert list(pool.map(bytes.hex, values)) == [value.hex() for value in values]


def test_steer_and_then_explain(sandbox, cluster, tmp_path):
    with paced_job(sandbox, maps=3) as job:
        command = job.command("out", 2, {}, slow="m_000000_0", factor=200)
        grass("steer", "--policy", "gs", "--record", tmp_path / "record", "--", *command)
        assert job.lines("out") == job.expected()
    assert events(tmp_path / "record", "copy_asked")
    name = events(tmp_path / "record", "job_started")[0]["name"]
    wait_for(lambda: name in [each["id"] for each in HistoryServer(cluster).jobs(0)])
    assert [each["job"] for each in explained(name, "--no-replay")["jobs"]] == [name]
    keytab = sandbox.folder / "security" / "guest.keytab"
    assert "acl-view-job" in grass("explain", name, "--keytab", keytab, status=1).stderr


def test_watch_kills_another_users_hung_attempt_where_the_acl_allows(sandbox, cluster, tmp_path):
    keytab = sandbox.folder / "security" / "guest.keytab"
    settings = write(tmp_path / "watch.yaml", f"{SETTINGS}override_speculation: ['*']\nkeytab: {keytab}")
    acls = {"mapreduce.job.acl-view-job": "guest", "mapreduce.job.acl-modify-job": "guest"}
    with start_grass("watch", "--act", "--config", settings, "--record", tmp_path / "record") as service:
        try:
            with stock_job(sandbox, [b"a\tb\n"] * 3, HANGING_MAPPER, JOBCONF | QUICK_JVMS | acls) as job:
                assert job.output() == b"a\tb\n" * 3
        finally:
            service.terminate()
    assert events(tmp_path / "record", "kill")[-1]["result"] == "killed"


def test_an_acl_that_denies_us_is_named(sandbox):
    keytab = sandbox.folder / "security" / "guest.keytab"
    stranger = Cluster(Settings(keytab=str(keytab), ca_file=os.environ["YARN_GRASS_CA_FILE"])).resource_manager
    with stock_job(sandbox, [b"a\n"], "sleep 600", QUICK_JVMS) as job:
        owners = job.master()
        (task,) = wait_for(lambda: owners.stages()[0].tasks.values())
        (attempt,) = wait_for(lambda: owners.attempts(task.id))
        master = JobMaster(Proxy(stranger), stranger.application(job.running().id), lambda: None)
        with pytest.raises(DeniedError, match=r"guest may not read.*acl-view-job"):
            master.stages()
        with pytest.raises(DeniedError, match=r"guest may not kill.*acl-modify-job"):
            master.kill(task.id, attempt.id)
        sandbox.cluster().resource_manager.kill(job.running().id)


def test_a_job_outlives_its_first_tokens_a_failover_and_its_master(sandbox, cluster, long_job, tmp_path):
    def tokens_are_new():
        log = sandbox.logs("resourcemanager")[0].read_text().partition(long_job.application)[2]
        ends = re.findall(rf"Renewed delegation-token.*exp=(\d+); apps=\[{long_job.application}", log)
        is_safe_now = len(ends) > 1 and int(ends[-1]) / 1000 - time.time() > 45  # YARN renews only just in time.
        is_rolled = "Activating next master key" in log.partition("Rolling master-key for amrm-tokens")[2]
        return is_safe_now and is_rolled and int(ends[0]) / 1000 < time.time()

    wait_for(tokens_are_new)
    with start_grass("follow", long_job.application, "--record", tmp_path / "record") as follower:
        try:
            wait_for(lambda: events(tmp_path / "record", "slot_joined"))
            cluster.hdfs.status("/"), cluster.resource_manager.nodes()
            before = cluster.hdfs.url, cluster.resource_manager.url
            sandbox.fail_over()
            # Only a master that has registered again, with its new token, can replace this.
            (long_job.folder / "reached").unlink()
            write(long_job.folder / "gate", "m_000004_0")
            os.kill(long_job.worker, signal.SIGKILL)
            gated_pids(long_job.folder)
            wait_for(lambda: len(events(tmp_path / "record", "attempt_started")) == 6)
            processes = (process for node in (1, 2, 3) for process in sandbox.container_processes(node))
            (master,) = (process for process in processes if "yarn_grass.pool.yarn.master" in process.cmdline())
            master.kill()
            stderr = follower.communicate()[1].decode()
        finally:
            follower.terminate()
    assert follower.returncode == 0, stderr
    assert "keeps 4 finished tasks" in stderr
    assert counts(read(cluster, f"{long_job.output}/part-00000")) == true_counts(TEXT)
    assert cluster.resource_manager.application(long_job.application).final_status == "SUCCEEDED"
    assert cluster.hdfs.url != before[0] and cluster.resource_manager.url != before[1]
    assert not cluster.hdfs.status(f"{cluster.hdfs.home()}/.yarn-grass/{long_job.application}")
