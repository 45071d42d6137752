"""Finds or fetches what builds the crate. setup.py and the Makefile both go through here.

    toolchain.py             builds the module in place, if it is not up to date
    toolchain.py COMMAND     runs a command, such as cargo, in the crate's folder with the toolchain on PATH
    toolchain.py --env       prints the shell commands that put the toolchain on PATH, for a build elsewhere

With no toolchain the build is skipped and the Python twin serves. YARN_GRASS_NATIVE=1 makes that an error, and
YARN_GRASS_NATIVE=0 skips the build in any case. Only this script fetches a toolchain: pip never does.
"""

import os
import re
import shlex
import shutil
import subprocess
import sys
import sysconfig
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

CRATE = Path(__file__).resolve().parent
sys.path.insert(0, str(CRATE.parent))  # During a build the package is not installed yet.

from yarn_grass import native  # noqa: E402

OLDEST_GLIBC = "2.17"  # CentOS 7's, and the oldest that Rust supports
_LINKED_BY_ZIG = ("x86_64-unknown-linux-gnu", "aarch64-unknown-linux-gnu")
_ZIG = "ziglang>=0.17,<0.18"
_FETCHED = Path(sys.prefix) / "rust"  # In .venv, so that `make clean` removes it.


class Unavailable(Exception):
    """The crate cannot be built here, through no fault of its own."""


@dataclass(frozen=True)
class Toolchain:
    host: str  # Rust's name for this platform
    variables: dict[str, str]  # under which `cargo` and `rustc` are this toolchain's

    @property
    def links_with_zig(self) -> bool:
        return self.host in _LINKED_BY_ZIG

    def python_packages(self) -> dict[str, str]:
        """What the build needs from PyPI: each module's name, and the requirement that supplies it."""
        return {"setuptools_rust": "setuptools-rust>=1.14"} | ({"ziglang": _ZIG} if self.links_with_zig else {})

    def missing_packages(self) -> list[str]:
        return [wanted for module, wanted in self.python_packages().items() if not find_spec(module)]

    def linker_variables(self) -> dict[str, str]:
        if not self.links_with_zig:
            return {}
        spec = find_spec("ziglang")
        assert spec and spec.origin
        # Found through PATH, because cargo compiles every dependency again if the linker's path changes, and pip
        # builds in a new folder each time.
        return {
            "PATH": os.pathsep.join([str(CRATE), *os.get_exec_path(os.environ | self.variables)]),
            f"CARGO_TARGET_{self.host.upper().replace('-', '_')}_LINKER": "zig-cc.sh",
            f"CC_{self.host.replace('-', '_')}": "zig-cc.sh",
            f"AR_{self.host.replace('-', '_')}": "zig-ar.sh",
            "YARN_GRASS_ZIG": str(Path(spec.origin).with_name("zig")),
            "YARN_GRASS_ZIG_TARGET": f"{self.host.replace('-unknown', '')}.{OLDEST_GLIBC}",
        }


def is_required() -> bool:
    return os.environ.get(native.VARIABLE) == "1"


def go_on_without(reason: Unavailable) -> None:
    if is_required():
        sys.exit(f"The compiled module cannot be built: {reason}.")
    print(f"Going on without the compiled module, so jobs will be slower: {reason}.", file=sys.stderr)


def find(may_fetch: bool = False) -> Toolchain:
    """A toolchain that is new enough, and has downloaded the crate's dependencies."""
    if native.is_switched_off():
        raise Unavailable(f"{native.VARIABLE} is 0")
    if sys.implementation.name != "cpython" or "t" in sys.abiflags:
        raise Unavailable("it needs CPython with the GIL")
    toolchain = _installed()
    if not toolchain and may_fetch:
        toolchain = _fetch()
    if not toolchain:
        raise Unavailable(f"it needs Rust {_oldest_rust()} or later (https://rustup.rs)")
    download = ["cargo", "fetch", "--quiet", "--target", toolchain.host]
    ended = subprocess.run(download, cwd=CRATE, env=os.environ | toolchain.variables, capture_output=True, text=True)
    if ended.returncode:
        raise Unavailable(f"cargo could not fetch the crate's dependencies\n{ended.stderr.strip()}")
    return toolchain


def _oldest_rust() -> str:
    stated = re.search(r'^rust-version = "(.*)"', (CRATE / "Cargo.toml").read_text(), re.MULTILINE)
    assert stated
    return stated[1]


def _installed() -> Toolchain | None:
    rustup_homes = {"RUSTUP_HOME": str(_FETCHED / "rustup"), "CARGO_HOME": str(_FETCHED / "cargo")}
    candidates = [
        {},
        _first_on_path(Path.home() / ".cargo" / "bin"),
        _first_on_path(_FETCHED / "cargo" / "bin") | rustup_homes,
        _first_on_path(_FETCHED / "conda" / "bin"),
    ]
    return next(filter(None, map(_examine, candidates)), None)


def _first_on_path(folder: Path) -> dict[str, str]:
    return {"PATH": os.pathsep.join([str(folder), *os.get_exec_path()])}


def _examine(variables: dict[str, str]) -> Toolchain | None:
    environment = os.environ | variables
    if not all(shutil.which(tool, path=environment.get("PATH")) for tool in ("cargo", "rustc")):
        return None
    said = subprocess.run(["rustc", "-vV"], env=environment, capture_output=True, text=True).stdout
    facts = dict(re.findall(r"^(host|release): (.*)$", said, re.MULTILINE))
    if len(facts) < 2 or _numbers(facts["release"]) < _numbers(_oldest_rust()):
        return None
    return Toolchain(facts["host"], variables)


def _numbers(version: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", version)[:3]]


def _fetch() -> Toolchain | None:
    """From Rust's own site, or else from conda-forge. Neither changes anything outside this environment."""
    print(f"Fetching Rust into {_FETCHED}, since there is no {_oldest_rust()} or later here.", file=sys.stderr)
    with_rustup = [sys.executable, "-c", "import puccinialin, sys; puccinialin.setup_rust(sys.argv[1])", str(_FETCHED)]
    if _pip_install(["puccinialin"]) and _succeeds("rustup", with_rustup) and (toolchain := _installed()):
        return toolchain
    return _installed() if install_from_conda_forge(f"rust>={_oldest_rust()}", _FETCHED / "conda") else None


def install_from_conda_forge(package: str, prefix: Path) -> bool:
    """Into a new environment. False if that fails, or if there is no micromamba, mamba or conda to do it."""
    conda = next(filter(shutil.which, ("micromamba", "mamba", "conda")), None)
    wanted = ["--override-channels", "--channel", "conda-forge", package]
    return conda is not None and _succeeds(conda, [conda, "create", "--yes", "--prefix", str(prefix), *wanted])


def _pip_install(requirements: list[str]) -> bool:
    return _succeeds("pip", [sys.executable, "-m", "pip", "install", "--quiet", *requirements])


def _succeeds(name: str, command: list[str]) -> bool:
    ended = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace")
    if ended.returncode:
        print(f"{name} failed:", *ended.stderr.splitlines()[-2:], sep="\n  ", file=sys.stderr)
    return ended.returncode == 0


def _build_in_place() -> int:
    if native.is_switched_off() or not native.check(native.folder()):
        return 0
    try:
        toolchain = find(may_fetch=True)
        if (missing := toolchain.missing_packages()) and not _pip_install(missing):
            raise Unavailable(f"pip could not install {' and '.join(missing)}")
    except Unavailable as reason:
        go_on_without(reason)
        return 0
    # The tools are all here, so a failure from now on is the crate's own, and must not pass.
    command = [sys.executable, "setup.py", "--quiet", "build_rust", "--inplace"]
    return subprocess.call(command, cwd=CRATE.parent, env=os.environ | {native.VARIABLE: "1"}, stdout=sys.stderr)


def _run_on_crate(command: list[str]) -> int:
    try:
        toolchain = find(may_fetch=True)
    except Unavailable as reason:
        sys.exit(f"Cannot run {command[0]}: {reason}.")
    # The crate's tests are programs, which link to this Python's library.
    libraries = [sysconfig.get_config_var("LIBDIR"), os.environ.get("LD_LIBRARY_PATH")]
    python = {"PYO3_PYTHON": sys.executable, "LD_LIBRARY_PATH": os.pathsep.join(filter(None, libraries))}
    return subprocess.call(command, cwd=CRATE, env=os.environ | toolchain.variables | python)


def _print_variables() -> int:
    """A build in pip's own environment cannot see a toolchain that was fetched into this one."""
    if toolchain := _installed():
        for name, value in toolchain.variables.items():
            print(f"export {name}={shlex.quote(value)}")
    return 0


if __name__ == "__main__":
    if sys.argv[1:] == ["--env"]:
        sys.exit(_print_variables())
    sys.exit(_run_on_crate(sys.argv[1:]) if sys.argv[1:] else _build_in_place())
