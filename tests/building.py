"""What the tests of building and packaging share."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
_PART_OF_GLIBC = re.compile(r"(libc|libdl|libm|libpthread|librt|libutil)\.|ld-")


def skip_unless_in_ci(reason):
    """In CI it is a failure, so that no test stops running unnoticed."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def copy_checkout(folder):
    """With nothing that a build has left."""
    left = (".*", "build", "dist", "fetched", "target", "*.egg-info", "__pycache__", "_native.*.so", "_native.stamp")
    return shutil.copytree(ROOT, folder, symlinks=True, ignore=shutil.ignore_patterns(*left))


def assert_needs_only_an_old_glibc(binary):
    if not shutil.which("objdump"):
        skip_unless_in_ci("objdump, of binutils, is not installed")
    headers = subprocess.check_output(["objdump", "--private-headers", binary], text=True)
    assert max((int(major), int(minor)) for major, minor in re.findall(r"GLIBC_(\d+)\.(\d+)", headers)) <= (2, 17)
    assert [name for name in re.findall(r"NEEDED +(\S+)", headers) if not _PART_OF_GLIBC.match(name)] == []
    # The linker lets a function that 2.17 lacks pass, with no version, as it must Python's own.
    symbols = subprocess.check_output(["objdump", "--dynamic-syms", binary], text=True).splitlines()
    needed = [line for line in symbols if "*UND*" in line and " w " not in line]
    assert needed and [line for line in needed if not re.search(r"GLIBC_|\s_?Py", line)] == []
