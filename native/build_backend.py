"""setuptools' build backend, which also asks for the crate's build tools where there is a Rust to use them.

They are large, so a machine with no Rust does not download them.
"""

import sys
from typing import Any

# pip learns of python_requires only from this backend, whose imports would fail first.
if sys.version_info < (3, 10):  # noqa: UP036
    sys.exit(f"yarn-grass needs Python 3.10 or later, and this is {sys.version.split()[0]}. Use a newer Python's pip.")

import toolchain
from setuptools.build_meta import *  # noqa: F403


def get_requires_for_build_wheel(config_settings: dict[str, Any] | None = None) -> list[str]:
    try:
        return list(toolchain.find().python_packages().values())
    except toolchain.Unavailable:
        return []  # setup.py says why.


get_requires_for_build_editable = get_requires_for_build_wheel
