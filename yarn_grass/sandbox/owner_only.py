"""Keeps a native sandbox to its owner. Hadoop without Kerberos runs any command for whoever connects to it.

owner_only.c does the work, as a library that every daemon and container preloads.
"""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from yarn_grass.sandbox.errors import MissingToolError

_SOURCE = Path(__file__).with_suffix(".c")
_OTHER_WAYS = "or on a machine that has no other users, give --docker or --trust-local-users."
_TRIAL_LIMIT_S = 30
# The loader passes over a library that it cannot load, and a kernel may not tell whose a socket is.
_TRIAL = """
import socket
server = socket.create_server(("127.0.0.1", 0))
server.settimeout(5)
client = socket.create_connection(server.getsockname())
assert server.accept()[1][0] == "127.0.0.99", "it was not loaded"
"""


def find_compiler() -> str:
    if sys.platform != "linux":
        raise MissingToolError(f"Only on Linux can a native sandbox keep other users out. Use Linux, {_OTHER_WAYS}")
    if not (compiler := shutil.which(os.environ.get("CC") or "cc")):
        raise MissingToolError(
            "A native sandbox needs a C compiler for the library that keeps other users out, and there is no `cc` on "
            f"PATH. Install gcc, {_OTHER_WAYS}"
        )
    return compiler


def build(library: Path) -> None:
    """Raises unless it has been seen to work."""
    _run([find_compiler(), "-shared", "-fPIC", "-O2", "-o", str(library), str(_SOURCE), "-ldl"], {})
    _run([sys.executable, "-I", "-S", "-c", _TRIAL], {"LD_PRELOAD": str(library), "NM_HOST": "127.0.0.99"})


def container_properties(library: Path) -> dict[str, str]:
    return {"yarn.nodemanager.admin-env": f"MALLOC_ARENA_MAX=$MALLOC_ARENA_MAX,LD_PRELOAD={library}"}


def _run(command: list[str], variables: dict[str, str]) -> None:
    ended = subprocess.run(
        command, env=os.environ | variables, capture_output=True, text=True, errors="replace", timeout=_TRIAL_LIMIT_S
    )
    if ended.returncode:
        raise MissingToolError(
            f"The library that keeps other users out does not work here:\n{ended.stderr.strip()[-1000:]}\n"
            "It needs the C library's headers, and a folder in which programs may run (see YARN_GRASS_CACHE). "
            f"Mend that, {_OTHER_WAYS}"
        )
