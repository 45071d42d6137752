"""Building where the compiled module cannot be built."""

import os
import subprocess
import sys
import zipfile

import pytest

from tests.building import copy_checkout
from tests.running import write
from yarn_grass import native


@pytest.fixture
def source(tmp_path, monkeypatch):
    monkeypatch.delenv(native.VARIABLE, raising=False)
    return copy_checkout(tmp_path / "source")


def build_wheel(source, tools, **variables):
    """As a user whose only Rust is whatever `tools` holds."""
    command = [sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", source / "dist", source]
    environment = os.environ | {"PATH": str(tools), "HOME": str(tools.parent), **variables}
    return subprocess.run(command, env=environment, capture_output=True, text=True)


def test_with_no_rust_the_wheel_is_pure_whatever_an_earlier_build_left(source, tmp_path):
    for folder in ("yarn_grass", "build/lib/yarn_grass"):
        write(source / folder / native.BINARY, "stale")
    done = build_wheel(source, tmp_path / "bin")
    assert done.returncode == 0, done.stderr
    (wheel,) = (source / "dist").glob("*-py3-none-any.whl")
    names = zipfile.ZipFile(wheel).namelist()
    assert "yarn_grass/native.py" in names and f"yarn_grass/{native.BINARY}" not in names


def test_an_old_rust_is_an_error_where_the_module_is_required(source, tmp_path):
    for tool in ("cargo", "rustc"):
        script = "#!/bin/sh\necho host: x86_64-unknown-linux-gnu\necho release: 1.63.0\n"
        write(tmp_path / "bin" / tool, script).chmod(0o755)
    done = build_wheel(source, tmp_path / "bin", YARN_GRASS_NATIVE="1")
    assert done.returncode and "it needs Rust 1." in done.stdout + done.stderr


def test_an_old_python_is_told_which_it_needs(source):
    as_3_9 = "import sys; sys.version_info = (3, 9, 18); import build_backend"
    done = subprocess.run([sys.executable, "-c", as_3_9], cwd=source / "native", capture_output=True, text=True)
    assert done.returncode and done.stderr.startswith("yarn-grass needs Python 3.10 or later")

    done = subprocess.run(["make", "demo", "PYTHON=false"], cwd=source, capture_output=True, text=True)
    assert done.returncode and "make PYTHON=" in done.stderr and not (source / ".venv").exists()


def test_a_compile_error_fails_make(built, source):
    write(source / "native" / "build.rs", "this is not Rust")
    done = subprocess.run([sys.executable, source / "native/toolchain.py"], capture_output=True, text=True)
    assert done.returncode and "could not compile" in done.stderr
    assert not (source / "yarn_grass" / native.BINARY).exists()
