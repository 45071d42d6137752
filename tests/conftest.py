"""Fixtures for every test: a clean environment, and one real Hadoop cluster for those that ask."""

import os
import time

import pytest

from yarn_grass.sandbox import Sandbox
from yarn_grass.sandbox.distribution import find_distribution
from yarn_grass.sandbox.errors import MissingToolError

# `small` tops out at about 1 GiB of the 6, so a 512 MiB master fits there and its 1 GiB worker does not.
QUEUES = {
    "yarn.scheduler.capacity.root.queues": "default,small",
    "yarn.scheduler.capacity.root.default.capacity": "83",
    "yarn.scheduler.capacity.root.small.capacity": "17",
    "yarn.scheduler.capacity.root.small.maximum-capacity": "17",
}
CLEAN_UP_TIMEOUT_S = 60


@pytest.fixture(scope="session", autouse=True)
def _without_the_users_settings(tmp_path_factory):
    empty = tmp_path_factory.mktemp("mrjob") / "mrjob.conf"
    empty.touch()
    with pytest.MonkeyPatch.context() as patch:
        # The cache stays, or every run would fetch Hadoop again.
        for name in os.environ.keys() - {"YARN_GRASS_CACHE"}:
            if name.startswith(("HADOOP_", "YARN_")):
                patch.delenv(name)
        patch.setenv("MRJOB_CONF", str(empty))
        yield


@pytest.fixture(scope="session")
def hadoop_distribution():
    """Java and Hadoop's jars. Without them a test skips, but fails in CI, where a skip would go unseen."""
    try:
        return find_distribution(progress=print)
    except MissingToolError as error:
        reason = str(error)
    if os.environ.get("CI"):
        pytest.fail(reason, pytrace=False)
    pytest.skip(reason)


@pytest.fixture(scope="session")
def sandbox(hadoop_distribution, tmp_path_factory):
    """One cluster of three nodes for the whole run, with the queues `default` and `small`."""
    shared = Sandbox(tmp_path_factory.mktemp("sandbox"))
    try:
        shared.up(properties=QUEUES)
        yield shared
    finally:
        shared.down()


@pytest.fixture
def cluster(sandbox, monkeypatch):
    """Clients for the sandbox, with its variables set. The next test finds it idle and at full speed."""
    for name, value in sandbox.env().items():
        monkeypatch.setenv(name, value)
    resource_manager = sandbox.cluster().resource_manager
    yield sandbox.cluster()

    for node in sandbox.status().nodes:
        sandbox.slow(node.number, 1)
    for application in resource_manager.applications():
        resource_manager.kill(application.id)
    deadline = time.monotonic() + CLEAN_UP_TIMEOUT_S
    while resource_manager.applications() or any(node.containers for node in resource_manager.nodes()):
        assert time.monotonic() < deadline, "The test's applications were killed but have not ended."
        time.sleep(0.1)
