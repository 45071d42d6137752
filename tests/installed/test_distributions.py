"""Each way of installing, with Rust and without, on the oldest and the newest Python that setup.cfg names.

Every source meets both Pythons, and every source gives both the compiled module and the twin.
"""

import os
import re
import shutil
import subprocess
import sys
from functools import cache
from pathlib import Path

import pytest

from native.toolchain import install_from_conda_forge
from tests.building import ROOT, skip_unless_in_ci
from tests.running import counts, true_counts, write
from yarn_grass import native

OLDEST, *_, NEWEST = re.findall(r"Python :: (3\.\d+)", (ROOT / "setup.cfg").read_text())
TEXT = (ROOT / "README.md").read_bytes()
pytestmark = pytest.mark.timeout(900)

PROGRAM = """
import importlib, pkgutil
import yarn_grass

for module in pkgutil.walk_packages(yarn_grass.__path__, "yarn_grass."):
    if module.name not in ("yarn_grass.__main__", "yarn_grass.pytest_plugin", "yarn_grass.sandbox.testing"):
        importlib.import_module(module.name)

suffix = "!"
with yarn_grass.Executor(2) as pool:
    print(*pool.map(lambda word: word[1:] + suffix, ["call", "me"]))
"""


def output_of(*command, **how):
    done = subprocess.run(command, capture_output=True, **how)
    assert done.returncode == 0, (done.stdout + done.stderr).decode()
    return done.stdout


def installed_python(version):
    if not (program := shutil.which(f"python{version}")):
        return None
    # pyenv puts every version on PATH, but runs only the one that is chosen.
    probe = [program, "-c", "import ensurepip, ssl, sqlite3, sys; print(sys.executable)"]
    found = subprocess.run(probe, env=os.environ | {"PYENV_VERSION": version}, capture_output=True, text=True)
    return found.stdout.strip() if found.returncode == 0 else None


@pytest.fixture(scope="module")
def venv_of(tmp_path_factory):
    """One for each Python, so that the dependencies are installed once."""

    @cache
    def venv_of(version):
        folder = tmp_path_factory.mktemp(f"python{version}-")
        if not (python := installed_python(version)):
            if not install_from_conda_forge(f"python={version}", folder / "conda"):
                skip_unless_in_ci(f"put python{version} on PATH, or else micromamba, mamba or conda to fetch it")
            python = folder / "conda/bin/python"
        output_of(python, "-m", "venv", folder / "venv")
        return folder / "venv"

    return venv_of


@pytest.fixture(scope="module")
def without_rust(tmp_path_factory):
    """The environment of a user who has git, and neither Rust nor a C compiler."""
    home = tmp_path_factory.mktemp("no-rust")
    (home / "git").symlink_to(shutil.which("git"))
    write(home / ".gitconfig", "[safe]\ndirectory = *\n")  # The checkout may be another user's.
    return os.environ | {"PATH": str(home), "HOME": str(home)}


@pytest.fixture(scope="module")
def every_source(sources, without_rust, tmp_path_factory):
    folder = tmp_path_factory.mktemp("pure")
    output_of(sys.executable, "-m", "pip", "wheel", "--no-deps", "-w", folder, sources["sdist"], env=without_rust)
    return sources | {"pure wheel": next(folder.glob("*-py3-none-any.whl"))}


@pytest.mark.parametrize(
    ("version", "source", "has_rust", "is_compiled"),
    [
        (OLDEST, "wheel", False, True),
        (OLDEST, "sdist", True, True),
        (OLDEST, "git", False, False),
        (NEWEST, "wheel", False, True),
        (NEWEST, "pure wheel", False, False),
        (NEWEST, "sdist", False, False),
        (NEWEST, "git", True, True),
    ],
)
def test_it_installs_and_counts_words(
    built, venv_of, every_source, without_rust, tmp_path, version, source, has_rust, is_compiled
):
    programs = venv_of(version) / "bin"
    output_of(programs / "pip", "uninstall", "--yes", "yarn-grass")
    install = programs / "pip", "install", "--no-compile", every_source[source]
    output_of(*install, cwd=tmp_path, env=os.environ if has_rust else without_rust)

    as_user = {"cwd": tmp_path, "env": {"HOME": str(tmp_path), "PATH": os.defpath}}
    where = "from yarn_grass import native; print(native.__file__, bool(native.load()), sep='\\n')"
    file, loaded = output_of(programs / "python", "-c", where, **as_user).decode().splitlines()
    assert Path(file).is_relative_to(programs.parent) and loaded == str(is_compiled)
    assert Path(file).with_name(native.BINARY).exists() == is_compiled

    job = [programs / "yarn-grass", "run", "wordcount", write(tmp_path / "text", TEXT)]
    done = subprocess.run(job, capture_output=True, **as_user)
    assert done.returncode == 0, done.stderr.decode()
    assert counts(done.stdout) == true_counts(TEXT)
    assert (b"run in plain Python" in done.stderr) != is_compiled and b"Warning" not in done.stderr

    if source == "wheel":  # Once on each Python: every module imports, and a function travels with its constants.
        assert output_of(programs / "python", write(tmp_path / "program.py", PROGRAM), **as_user) == b"all! e!\n"
