"""What a running sandbox offers."""

import json
import os
import subprocess
import sys
from urllib.parse import urlsplit

import psutil
import pytest

from tests.running import wait_for
from tests.sandbox.strangers import NOBODY, answers, listening
from yarn_grass.errors import ClusterError, UsageError
from yarn_grass.hadoop.authentication import Access
from yarn_grass.hadoop.webhdfs import WebHdfs


def test_status_shows_every_daemon_and_node(cluster, cli):
    status = json.loads(cli("status", "--json").stdout)
    assert status["state"] == "up"
    assert len([daemon for daemon in status["daemons"] if daemon["pid"]]) == 9
    assert [(node["host"], node["state"]) for node in status["nodes"]] == [
        (f"127.0.0.1{number}", "RUNNING") for number in (1, 2, 3)
    ]
    table = cli("status")
    assert table.returncode == 0
    assert "nodemanager-3" in table.stdout


def test_up_again_changes_nothing(sandbox, cluster, cli):
    before = [daemon.pid for daemon in sandbox.status().daemons]
    assert "already up" in cli("up").stdout
    assert cli("up", "--nodes", 2).returncode == 2
    assert cli("up", "--set", "dfs.blocksize=1m").returncode == 2
    assert [daemon.pid for daemon in sandbox.status().daemons] == before


def test_nothing_listens_beyond_loopback(sandbox):
    assert all(host.startswith("127.") for host, _ in listening(sandbox))


@pytest.mark.skipif(os.geteuid(), reason="only root can act as a second user")
def test_every_port_turns_another_user_of_the_machine_away(sandbox, cluster):
    addresses = listening(sandbox)
    assert len(addresses) > 25
    assert [address for address in addresses if answers(address, NOBODY)] == []
    web = urlsplit(cluster.resource_manager.url)
    assert answers((web.hostname, web.port), os.geteuid())
    assert sandbox.status().state == "up"


def test_we_are_not_the_superuser_and_files_are_on_every_node_of_two_racks(cluster):
    assert cluster.hdfs.status(f"/user/{cluster.user}").is_folder
    with pytest.raises(ClusterError, match="Permission denied"):
        cluster.hdfs.make_folder("/ours")
    guest = WebHdfs(cluster.hdfs.url, Access("guest"))
    for path in ("/user/guest/file", "/tmp/guest", "/tmp/hadoop-yarn/staging/guest/file"):
        guest.write(path, b"text")
        wait_for(lambda: len(guest.blocks(path)[0].hosts) == 3)  # noqa: B023
    racks = {node.host: node.rack for node in cluster.resource_manager.nodes()}
    assert racks == {"127.0.0.11": "/rack-1", "127.0.0.12": "/rack-2", "127.0.0.13": "/rack-1"}


def test_a_container_has_our_python_and_configuration_and_its_log_outlives_it(cluster, launch, cli):
    script = "python3 -c 'import sys, mrjob.job; print(sys.prefix)'; echo $HADOOP_CONF_DIR"
    application, _ = launch(cluster, script, queue="small")
    cluster.resource_manager.kill(application)
    wait_for(lambda: cluster.resource_manager.application(application).ended)
    assert f"{sys.prefix}\n{os.environ['HADOOP_CONF_DIR']}\n" in cli("logs", application).stdout


def test_logs_suggests_the_nearest_daemon(cluster, cli):
    assert cli("logs", "namenode", "-n", 1).stdout.count("==>") == 1
    assert "Did you mean namenode?" in cli("logs", "namenod").stderr


def test_slow_holds_later_containers_until_the_node_is_restored(sandbox, cluster, launch, cli, tmp_path):
    for number in (1, 2, 3):
        sandbox.slow(number, 4)
    _, host = launch(cluster, f"(sleep 600 & echo $! > '{tmp_path}/pid')")
    orphan = psutil.Process(int((tmp_path / "pid").read_text()))
    assert orphan in sandbox.container_processes(host)
    wait_for(lambda: orphan.status() == psutil.STATUS_STOPPED)

    assert cli("slow", host, 1).returncode == 0
    assert orphan.status() != psutil.STATUS_STOPPED
    assert {node.host: node.slowdown for node in sandbox.status().nodes} == {
        "127.0.0.11": 4,
        "127.0.0.12": 4,
        "127.0.0.13": 4,
        host: 1,
    }


@pytest.mark.parametrize(("node", "factor"), [(0, 2), (4, 2), ("node", 2), (1, 0.5), (1, float("nan"))])
def test_slow_refuses_what_it_cannot_do(sandbox, node, factor):
    with pytest.raises(UsageError):
        sandbox.slow(node, factor)


def test_the_hadoop_command_runs_the_examples_jar(cluster):
    command = ["hadoop", "jar", os.environ["HADOOP_EXAMPLES_JAR"]]
    assert "wordcount" in subprocess.run(command, capture_output=True, text=True).stdout


def test_no_other_user_can_read_its_files(sandbox):
    assert sandbox.folder.stat().st_mode & 0o777 == 0o700
