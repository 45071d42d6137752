"""The package as users get it, outside the checkout and with an empty home folder. For `make test-installed`."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.building import copy_checkout
from yarn_grass.sandbox import Sandbox
from yarn_grass.sandbox.docker_engine import wheels_folder
from yarn_grass.sandbox.maven import jars_folder


@pytest.fixture(scope="session")
def sources(tmp_path_factory):
    """From a copy, so that the build leaves nothing in the checkout and picks up nothing stale."""
    folder = tmp_path_factory.mktemp("sources")
    copy_checkout(folder / "source")
    git = ["git", "-C", copy_checkout(folder / "clone"), "-c", "user.name=test", "-c", "user.email=test@localhost"]
    for command in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "--message", "The checkout"]):
        subprocess.run([*git, *command], check=True, capture_output=True)
    subprocess.run(
        [sys.executable, "-m", "build", "--outdir", folder, folder / "source"], check=True, capture_output=True
    )
    shutil.rmtree(folder / "source")
    url = f"git+{(folder / 'clone').as_uri()}"
    return {"wheel": next(folder.glob("*.whl")), "sdist": next(folder.glob("*.tar.gz")), "git": url}


@pytest.fixture(scope="session")
def shell(sources, hadoop_distribution, tmp_path_factory):
    """Runs a script as a new user of the wheel, whose cache has only what they would download."""
    home = tmp_path_factory.mktemp("home")
    subprocess.run([sys.executable, "-m", "venv", home / "venv"], check=True)
    subprocess.run([home / "venv/bin/pip", "install", "--quiet", "--no-compile", sources["wheel"]], check=True)
    (cache := home / ".cache" / "yarn-grass").mkdir(parents=True)
    for downloads in (jars_folder().parent, wheels_folder()):
        (cache / downloads.name).symlink_to(downloads.resolve())
    others = [folder for folder in os.get_exec_path() if not Path(folder, "yarn-grass").exists()]
    variables = {"HOME": str(home), "PATH": os.pathsep.join([str(home / "venv/bin"), *others])}

    def shell(script):
        done = subprocess.run(["sh", "-ec", script], cwd=home, env=variables, capture_output=True)
        assert done.returncode == 0, done.stderr.decode()
        return done.stdout

    shell.home, shell.variables = home, variables
    yield shell
    Sandbox(cache / "sandboxes" / "default").down()


@pytest.fixture(scope="session")
def users_sandbox(shell):
    """That user's default sandbox, which the tests share."""
    shell("yarn-grass sandbox up")
    yield
    assert shell("yarn-grass sandbox down --delete-data") == b"The sandbox is down.\n"
