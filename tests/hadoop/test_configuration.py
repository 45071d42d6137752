"""Finding a cluster in the files that its administrators really write."""

import pytest

from tests.running import site_file, write
from yarn_grass.config.settings import Settings
from yarn_grass.errors import UsageError
from yarn_grass.hadoop import configuration
from yarn_grass.hadoop.cluster import Cluster
from yarn_grass.hadoop.configuration import Configuration
from yarn_grass.storage import locate

PAIRS = {
    "fs.defaultFS": "hdfs://Prod:8020",
    "dfs.nameservices": "Prod, archive",
    "dfs.ha.namenodes.Prod": "namenode71,\n  namenode9",
    "dfs.namenode.rpc-address.Prod.namenode71": "b.${domain}:8020",
    "dfs.namenode.http-address.Prod.namenode71": "0.0.0.0:9870",
    "dfs.namenode.http-address.Prod.namenode9": "a.${domain}:50070",
    "dfs.namenode.rpc-address.archive": "c.${domain}:8020",
    "yarn.resourcemanager.ha.enabled": "TRUE",
    "yarn.resourcemanager.ha.rm-ids": "rm63,rm12",
    "yarn.resourcemanager.hostname.rm63": "b.${domain}",
    "yarn.resourcemanager.hostname.rm12": "a.${domain}",
    "yarn.resourcemanager.webapp.address.rm12": "a.${domain}:23188",
    "domain": "example",
}


def site(*items):
    return f'<configuration xmlns:xi="http://www.w3.org/2001/XInclude">{"".join(items)}</configuration>'


def item(name, value, final=False):
    return f"<property><name>{name}</name><value>{value}</value>{'<final>true</final>' * final}</property>"


def test_standbys_are_found_whatever_their_ids():
    cluster = Cluster(Settings(), Configuration(PAIRS))
    assert cluster.resource_manager.endpoints.urls == ["http://b.example:8088", "http://a.example:23188"]
    assert cluster.hdfs.endpoints.urls == ["http://b.example:9870", "http://a.example:50070"]
    assert configuration.scheduler_addresses(cluster.configuration) == ["b.example:8030", "a.example:8030"]


def test_https_has_addresses_of_its_own():
    conf = Configuration(PAIRS | {"yarn.http.policy": "HTTPS_ONLY", "dfs.http.policy": "https_only"})
    assert configuration.resource_manager_urls(conf) == ["https://b.example:8090", "https://a.example:8090"]
    assert configuration.name_node_urls(conf, "archive") == ["https://c.example:9871", "https://c.example:50470"]


def test_a_path_keeps_its_name_service():
    cluster = Cluster(Settings(), Configuration(PAIRS))
    assert (str(locate("hdfs://Prod/a", cluster)), locate("hdfs:///a", cluster).uri) == ("hdfs:///a", "hdfs://Prod/a")
    other = locate("hdfs://archive/a", cluster) / "b"
    assert (str(other), other.uri) == ("hdfs://archive/a/b",) * 2
    assert cluster.on_name_service("archive").hdfs.url == "http://c.example:9870"


def test_includes_fallbacks_finals_and_the_environment(tmp_path, monkeypatch):
    monkeypatch.setenv("EMPTY", "")
    write(tmp_path / "more" / "a.xml", site(item("a", "included", final=True), '<xi:include href="b.xml"/>'))
    write(tmp_path / "more" / "b.xml", site(item("b", "${env.EMPTY:-one} ${env.EMPTY-two} ${env.UNSET_HERE-three}")))
    write(tmp_path / "c d.xml", site(item("d", "by URL")))
    fallback = f'<xi:include href="absent.xml"><xi:fallback>{item("c", "fallen back")}</xi:fallback></xi:include>'
    url = (tmp_path / "c d.xml").as_uri()
    unused = f'<xi:include href="{url}"><xi:fallback>{item("d", "no")}</xi:fallback></xi:include>'
    write(tmp_path / "core-site.xml", site('<xi:include href="more/a.xml"/>', fallback, unused))
    write(tmp_path / "yarn-site.xml", site(item("a", "too late")))
    assert list(map(Configuration.from_folder(tmp_path).get, "abcd")) == [
        "included",
        "one  three",
        "fallen back",
        "by URL",
    ]


@pytest.mark.parametrize(
    ("href", "message"),
    [
        ("core-site.xml", "includes itself"),
        ("absent.xml", "'absent.xml', which is not a file"),
        ("0.xml", "over 1,000"),
    ],
)
def test_a_wrong_include_is_named(tmp_path, href, message):
    for depth in range(40):
        write(tmp_path / f"{depth}.xml", site(*[f'<xi:include href="{depth + 1}.xml"/>'] * 2))
    write(tmp_path / "40.xml", site())
    write(tmp_path / "core-site.xml", site(f'<xi:include href="{href}"/>'))
    with pytest.raises(UsageError, match=message):
        Configuration.from_folder(tmp_path)


def test_a_resource_manager_that_is_named_only_by_its_rpc_address():
    conf = Configuration({"yarn.resourcemanager.address": "rm.example:8032"})
    assert configuration.resource_manager_urls(conf) == ["http://rm.example:8088"]
    assert configuration.scheduler_addresses(conf) == ["rm.example:8030"]


def test_the_packaged_folder_is_the_last_place_to_look(tmp_path, monkeypatch):
    site_file(tmp_path / "core-site.xml", {"fs.defaultFS": "hdfs://packaged"})
    monkeypatch.setattr("yarn_grass.hadoop.configuration.PACKAGED_FOLDER", tmp_path)
    assert Configuration.from_environment({}).get("fs.defaultFS") == "hdfs://packaged"


def test_a_view_that_goes_by_the_scheme_hdfs_is_refused_too():
    view = {
        "fs.defaultFS": "hdfs://all",
        "fs.hdfs.impl": "org.apache.hadoop.fs.viewfs.ViewFileSystemOverloadScheme",
        "fs.viewfs.mounttable.all.link./data": "hdfs://other/data",
    }
    with pytest.raises(UsageError, match="ViewFs"):
        locate("hdfs:///data", Cluster(Settings(), Configuration(view))).entry()


@pytest.mark.parametrize(
    ("properties", "protects"),
    [
        ({}, False),
        ({"hadoop.rpc.protection": "authentication", "dfs.encrypt.data.transfer": "false"}, False),
        ({"hadoop.rpc.protection": "authentication, Privacy"}, True),
        ({"dfs.data.transfer.protection": "integrity"}, True),
        ({"dfs.encrypt.data.transfer": "TRUE"}, True),
        ({"mapreduce.shuffle.ssl.enabled": "true"}, True),
        ({"dfs.http.policy": "HTTPS_ONLY"}, True),
        ({"yarn.http.policy": "HTTPS_ONLY"}, True),
    ],
)
def test_a_cluster_that_protects_any_of_its_traffic_is_known(properties, protects):
    assert Cluster(Settings(), Configuration(PAIRS | properties)).protects_traffic == protects
