"""What the wheel and the source distribution hold, and the checkout's demo."""

import re
import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path

import pytest

from tests.building import ROOT, assert_needs_only_an_old_glibc
from yarn_grass import native

pytestmark = pytest.mark.timeout(900)


def test_the_compiled_module_is_installed_and_the_sdist_has_only_its_sources(built, sources, shell):
    assert re.search(r"-cp310-abi3-(manylinux_2_17|macosx)_", sources["wheel"].name)
    with tarfile.open(sources["sdist"]) as sdist:
        names = [name.partition("/")[2] for name in sdist.getnames()]
    assert "native/Cargo.lock" in names and not [name for name in names if "/target/" in name or "/_native." in name]
    binary = shell("python -c 'from yarn_grass import native; print(native.load().__file__)'").decode().strip()
    assert Path(binary).is_relative_to(shell.home.resolve()) and binary.endswith(native.BINARY)
    if sys.platform == "linux":
        assert_needs_only_an_old_glibc(binary)


def test_the_plugin_builds_from_the_wheels_sources(shell):
    shell("yarn-grass plugin build -o plugin.jar")
    assert "yarngrass/Plugin.class" in zipfile.ZipFile(shell.home / "plugin.jar").namelist()


def test_the_demo():
    shown = subprocess.run(["make", "demo", "INPUT=README.md"], cwd=ROOT, capture_output=True, check=True)
    assert b"The counts agree" in shown.stdout
