"""A small project outside the checkout, with only our wheel and pytest installed."""

import os
import shutil
import signal
import subprocess
import sys

import pytest

from tests.guides import Guide
from tests.running import is_gone, wait_for, write
from tests.sandbox.samples import MRJOB, write_wheel
from yarn_grass.sandbox import Sandbox

THEIR_CONFTEST = """
import os, pathlib, pytest

@pytest.fixture(autouse=True)
def note(yarn_cluster):
    pathlib.Path(os.environ["PYTEST_XDIST_WORKER"]).write_text(yarn_cluster.hdfs.url)
"""
THEIR_TESTS = """
import os, subprocess, sys

def test_a_job(yarn_cluster):
    yarn_cluster.hdfs.write("/tmp/words", b"whale\\n")
    command = [sys.executable, *os.environ["RUN_JOB"].split(), "hdfs:///tmp/words"]
    assert subprocess.check_output(command, env=os.environ | yarn_cluster.env) == b'"harpoon whale"\\t5\\n'

def test_another_worker_has_the_cluster_to_itself(yarn_cluster):
    for node in (1, 2, 3):
        yarn_cluster.pause(node)
    assert "tmp" in yarn_cluster.hdfs.list("/")
"""


@pytest.fixture(scope="module")
def python(tmp_path_factory, pytestconfig):
    folder, root = tmp_path_factory.mktemp("outside"), pytestconfig.rootpath
    # A copy, so that the build leaves nothing in the checkout and picks up nothing stale.
    litter = shutil.ignore_patterns(".*", "build", "fetched", "target", "*.egg-info", "__pycache__")
    shutil.copytree(root, folder / "source", symlinks=True, ignore=litter)
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder / "venv"], check=True)
    pip = [sys.executable, "-m", "pip", "--quiet"]
    fetched = ["--no-index", *(f"--find-links={root / 'docker/fetched' / each}" for each in ("wheels", "for-tests"))]
    # With no network there are no tools to build the compiled module, which tests/installed covers.
    building = [*pip, "wheel", *fetched, "--no-deps", "--wheel-dir", folder, folder / "source"]
    subprocess.run(building, env=os.environ | {"YARN_GRASS_NATIVE": "0"}, check=True)
    shutil.rmtree(folder / "source")
    wanted = [*folder.glob("yarn_grass-*.whl"), "pytest-xdist"]
    subprocess.run([*pip, "--python", folder / "venv/bin/python", "install", *fetched, *wanted], check=True)
    return folder / "venv/bin/python"


@pytest.fixture
def project(tmp_path):
    folder = tmp_path / "project"
    write(folder / "pytest.ini", "[pytest]\nyarn_cluster_requirements = requirements.txt\n")
    write(folder / "requirements.txt", f"./vendor/{write_wheel(folder / 'vendor', 'harpoon').name}\n")
    write(folder / "job.py", MRJOB)
    write(folder / "conftest.py", THEIR_CONFTEST)
    write(folder / "test_job.py", THEIR_TESTS)
    return folder


def passes_on_one_cluster(python, project, **variables):
    subprocess.run([python, "-m", "pytest", "-n", "2"], cwd=project, env=os.environ | variables, check=True)
    assert (project / "gw0").read_text() == (project / "gw1").read_text()


def test_the_guides_command_in_docker_beside_another_sandbox(python, project, engine, yarn_cluster, tmp_path):
    def everything():
        return {each.id for kind in (engine.networks, engine.volumes) for each in kind.list()} | {
            each["Id"] for each in engine.api.containers(all=True)
        }

    before = everything()
    (tmp_path / "tmp").mkdir()
    variables = {"RUN_JOB": "-m yarn_grass run job.py --on yarn", "TMPDIR": str(tmp_path / "tmp")}
    variables |= {"PATH": f"{python.parent}{os.pathsep}{os.environ['PATH']}", "PYTEST_ADDOPTS": "-n 2"}
    guide = Guide("yarn-in-tests.md")  # Its tests join the project's, so that one cluster serves both.
    guide.follow([step for step in guide.steps if step.mark == "docker"], project, os.environ | variables)
    assert (project / "gw0").read_text() == (project / "gw1").read_text()
    assert everything() == before
    assert not list((tmp_path / "tmp").glob("yarn-grass-*"))
    assert yarn_cluster.hdfs.status("/tmp/words", strict=False) is None


def test_natively_with_stock_mrjob_in_a_named_sandbox(python, project, tmp_path):
    named = Sandbox(tmp_path / "a <named> & $one")
    try:
        variables = {"RUN_JOB": "job.py -r hadoop -D mapreduce.job.maps=1", "YARN_GRASS_SANDBOX": str(named.folder)}
        passes_on_one_cluster(python, project, **variables)
        assert (named.status().state, named.status().kind) == ("up", "native")
    finally:
        named.down()


def test_a_run_that_is_killed_leaves_no_cluster(python, project, tmp_path):
    (temporary := tmp_path / "tmp").mkdir()
    with subprocess.Popen([python, "-m", "pytest"], cwd=project, env=os.environ | {"TMPDIR": str(temporary)}) as run:
        (log,) = wait_for(lambda: list(temporary.glob("yarn-grass-*/pytest/logs/namenode-format.log")))
        (daemon,) = Sandbox(log.parents[1]).status().daemons[:1]
        run.send_signal(signal.SIGKILL)
    wait_for(lambda: not list(temporary.glob("yarn-grass-*")))
    assert is_gone(daemon.pid)
