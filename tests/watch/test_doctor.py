import json

import pytest

from tests.running import grass
from tests.support.stand_in import Reply
from yarn_grass.hadoop.configuration import scheduler_addresses


def checks(*options, status=0):
    found = json.loads(grass("doctor", "--json", *options, status=status).stdout)["checks"]
    return {check["name"]: (check["status"], check["detail"]) for check in found}


def test_the_sandbox_passes_with_a_probe_that_leaves_nothing(cluster):
    found = checks("--probe")
    assert {name for name, (status, _) in found.items() if status != "ok"} - {"frameworks"} == {"proxy"}
    assert "Ran a task with Python 3." in found["Python"][1]
    assert cluster.hdfs.list_folder(f"{cluster.hdfs.home()}/.yarn-grass") == []


def test_a_wrong_queue_and_wrong_ports_come_with_their_remedies(cluster):
    assert "Did you mean small?" in checks("--queue", "smal", status=1)["queue"][1]
    for address in (*scheduler_addresses(cluster.configuration), cluster.hdfs.url):
        status, detail = checks("--resource-manager", address, status=1)["ResourceManager"]
        assert status == "fail"
        assert "8088" in detail


def test_without_a_configuration_the_rest_is_skipped():
    found = checks(status=1)
    assert "HADOOP_CONF_DIR" in found.pop("configuration")[1]
    assert found.pop("compiled module")[0] == "ok"
    assert set(found.values()) == {("skip", "Fix the failed configuration check first.")}


@pytest.mark.parametrize(
    ("path", "reply", "check", "status", "detail"),
    [
        ("/ws/", Reply(b"", 401, {"WWW-Authenticate": "Bearer"}), "authentication", "fail", "(Bearer)"),
        ("/info", Reply.of({"clusterInfo": {"hadoopVersion": "2.7.3"}}), "release", "warn", "2.7.3 has not been tried"),
    ],
)
def test_a_cluster_that_we_may_not_suit(serve, path, reply, check, status, detail):
    stand_in = serve()
    stand_in.fault = lambda request: reply if path in request.target else None
    found = checks("--resource-manager", stand_in.url, status=1)[check]
    assert found[0] == status
    assert detail in found[1]
    assert {request.method for request in stand_in.requests} == {"GET"}


def test_unhealthy_nodes_show_their_report(serve):
    stand_in = serve()
    for node in stand_in.nodes:
        node.update(state="UNHEALTHY", healthReport="1/1 local-dirs usable space is below the limit")
    status, detail = checks("--resource-manager", stand_in.url, status=1)["nodes"]
    assert status == "fail"
    assert "local-dirs usable space" in detail
