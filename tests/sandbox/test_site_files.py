import pytest

from yarn_grass.hadoop.configuration import read_properties
from yarn_grass.sandbox.site_files import write_site_files


@pytest.mark.parametrize(
    ("name", "file"),
    [
        ("yarn.scheduler.capacity.root.queues", "capacity-scheduler.xml"),
        ("yarn.scheduler.minimum-allocation-mb", "yarn-site.xml"),
        ("yarn.app.mapreduce.am.resource.mb", "mapred-site.xml"),
        ("mapreduce.map.memory.mb", "mapred-site.xml"),
        ("dfs.replication", "hdfs-site.xml"),
        ("anything.else", "core-site.xml"),
    ],
)
def test_a_property_goes_as_text_to_the_file_that_its_daemon_reads(tmp_path, name, file):
    value = '</value> & "é"'
    write_site_files(tmp_path, {name: value})
    found = {path.name: read_properties(path).get(name) for path in tmp_path.glob("*.xml")}
    assert found == dict.fromkeys(found) | {file: value}
