"""The folder from which a run's workers start, here or on a node. It holds our code and what that imports, so that a
node needs nothing installed.

run.json, secret          the run
certificate               with its key, if the run uses TLS: see tls.py
files/                    what the job finds in its working folder
modules/                  the job's own modules
master.sh, worker.sh      link files/ into a folder, run the job's setup, and start boot.py
first/, dependencies/, last/    our code and what it imports, by place on the module path
_native.*                 on a node, the compiled module: see native.py
"""

import hashlib
import marshal
import re
import secrets
import shlex
import shutil
import sys
import sysconfig
import tarfile
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from importlib.machinery import PathFinder, SourceFileLoader
from importlib.util import MAGIC_NUMBER, find_spec
from io import BytesIO
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile, is_zipfile

from yarn_grass import native
from yarn_grass.config.settings import cache_folder
from yarn_grass.errors import YarnGrassError

# By their place on the module path: see boot.py.
LIBRARIES = {
    "first": ("yarn_grass", "mrjob"),
    "dependencies": (
        "certifi",
        "charset_normalizer",
        "cloudpickle",
        "idna",
        "pure_protobuf",
        "requests",
        "sortedcontainers",
        "tenacity",
        "typing_extensions",
        "urllib3",
        "yaml",
    ),
    "last": ("distutils", "pipes"),  # mrjob imports these, and new Pythons have dropped them
}
_CLIENTS_PACKAGES = ("bench", "cli", "diagnosis", "explain", "sandbox", "simulation", "steer", "ui", "watch")
_NEVER_ON_A_NODE = (*(f"yarn_grass/{package}/" for package in _CLIENTS_PACKAGES), "distutils/tests/")
_SUFFIXES = (".py", ".pem")
_UNCHECKED_PYC_HEADER = MAGIC_NUMBER + (1).to_bytes(4, "little") + bytes(8)  # PEP 552

ENVIRONMENT = "environment"  # where a container finds the packed Python
ARCHIVE_SUFFIXES = (".tar.gz", ".tgz", ".tar", ".zip")  # YARN unpacks by suffix
_SECRET_BYTES = 32
_OUR_LINE = re.compile(r"^yarn-grass: (.*)$", re.MULTILINE)


def link_libraries(bundle: Path) -> None:
    for place, names in LIBRARIES.items():
        (bundle / place).mkdir()
        for source in map(_installed, names):
            (bundle / place / source.name).symlink_to(source)


def zipped_libraries(links: Path) -> bytes:
    """Kept in the cache until one of them changes, since zipping takes a tenth of a small job's time."""
    files = dict(_files(links))
    stamps = [(name, status.st_mtime_ns, status.st_size) for name, file in files.items() for status in [file.stat()]]
    ours, now = (
        hashlib.sha256(ascii(each).encode()).hexdigest()[:16]
        for each in ((sys.prefix, links.name), (stamps, MAGIC_NUMBER))
    )
    kept = cache_folder() / "libraries" / f"{ours}-{now}.zip"
    with suppress(OSError):
        if is_zipfile(kept):
            return kept.read_bytes()
    content = _zipped(files)
    with suppress(OSError):  # A cache that cannot be written only costs time.
        kept.parent.mkdir(parents=True, exist_ok=True)
        for stale in kept.parent.glob(f"{ours}-*"):
            stale.unlink()
        (draft := kept.with_suffix(f".{secrets.token_hex(4)}")).write_bytes(content)
        draft.replace(kept)
    return content


def _files(links: Path) -> Iterator[tuple[str, Path]]:
    for link in sorted(links.iterdir()):
        # No compiled speed-ups: each of these libraries does without.
        for file in (each for each in (link.rglob("*") if link.is_dir() else [link]) if each.suffix in _SUFFIXES):
            if not (name := file.relative_to(links).as_posix()).startswith(_NEVER_ON_A_NODE):
                yield name, file


def _zipped(files: Mapping[str, Path]) -> bytes:
    """With bytecode, which a node of the client's Python version uses and any other passes over."""
    content = BytesIO()
    with (
        ZipFile(content, "w", ZIP_DEFLATED, compresslevel=1, strict_timestamps=False) as archive,
        warnings.catch_warnings(),
    ):
        warnings.simplefilter("ignore")
        for name, file in files.items():
            archive.write(file, name)
            if file.suffix == ".py":
                code = SourceFileLoader(file.stem, str(file.resolve())).get_code(file.stem)
                archive.writestr(f"{name}c", _UNCHECKED_PYC_HEADER + marshal.dumps(code))
    return content.getvalue()


def _installed(name: str) -> Path:
    if name in LIBRARIES["last"]:
        # The packages that supply these, and not this Python's own, which a newer one could not run.
        stdlib = sysconfig.get_path("stdlib")
        spec = PathFinder.find_spec(name, [folder for folder in sys.path if folder != stdlib])
    else:
        spec = find_spec(name)
    if not spec or not spec.origin:
        raise YarnGrassError(f"The module {name} is missing, and workers need it. Install yarn-grass again.")
    return Path(spec.origin).parent if spec.submodule_search_locations else Path(spec.origin)


@dataclass(frozen=True)
class Launch:
    """How to start a worker's Python."""

    python: Sequence[str]
    master_python: Sequence[str]
    variables: Mapping[str, str] = field(default_factory=dict)
    setup: Sequence[str] = ()  # lines of shell, in which $JOB_HOME is the folder with the job's files
    shell: Sequence[str] = ("/bin/sh", "-e")
    links: Mapping[str, str] = field(default_factory=dict)  # the job's names for files that YARN puts in the container


def create(bundle: Path) -> None:
    (bundle / "files").mkdir(parents=True)
    (bundle / "modules").mkdir()
    (bundle / "secret").touch(mode=0o600)
    (bundle / "secret").write_bytes(secrets.token_bytes(_SECRET_BYTES))


def read_secret(bundle: Path) -> bytes:
    return (bundle / "secret").read_bytes()


def add_certificate(bundle: Path) -> None:
    from yarn_grass.pool import tls  # Slow to import, for a local run.

    tls.issue(bundle / "certificate")


def certificate(bundle: Path) -> Path | None:
    return file if (file := bundle / "certificate").exists() else None


def add_runtime(bundle: Path, launch: Launch) -> None:
    """What a Python that has nothing installed needs, to become a worker or a master."""
    link_libraries(bundle)
    shutil.copy(Path(__file__).with_name("boot.py"), bundle)
    add_scripts(bundle, launch)


def lend_runtime(own: Path, bundle: Path) -> None:
    """From a worker's own bundle, to one that came with only its scripts."""
    for name in (*LIBRARIES, "boot.py"):
        (bundle / name).symlink_to(own / name)
    for file in own.glob("_native.*"):
        (bundle / file.name).symlink_to(file)


def add_scripts(bundle: Path, launch: Launch) -> None:
    master = _script(launch.master_python, "yarn_grass.pool.yarn.master", launch.variables)
    links = [f'ln -s "${{JOB_HOME%/*}}/{theirs}" ./{shlex.quote(name)}' for name, theirs in launch.links.items()]
    worker = _script(launch.python, "yarn_grass.pool.worker", launch.variables, [*links, *_setup_lines(launch)])
    # Starts again in the job's own shell, whose name cannot safely go into YARN's command.
    worker = f'[ "$1" = - ] || exec {shlex.join(launch.shell)} "$0" - "$@"\nshift\n{worker}'
    (bundle / "master.sh").write_text(master, "utf-8", "surrogateescape")
    (bundle / "worker.sh").write_text(worker, "utf-8", "surrogateescape")


def pack(bundle: Path, archive: Path) -> None:
    """Each folder of libraries becomes a zip file of the same name, since YARN unpacks many files slowly."""
    with tarfile.open(archive, "w", format=tarfile.GNU_FORMAT) as tar:
        for name, content in native.for_bundle().items():
            (loose := archive.with_name(name)).write_bytes(content)
            tar.add(loose, name)
        for item in sorted(bundle.iterdir()):
            if item.name in LIBRARIES:
                (zipped := archive.with_name(f"{item.name}.zip")).write_bytes(zipped_libraries(item))
                tar.add(zipped, item.name)
            else:
                tar.add(item, item.name)


def distil(log: str) -> str:
    """Our own line, where a start-up script or boot.py gave one. Otherwise the whole log."""
    return ours[1] if (ours := _OUR_LINE.search(log)) else log


def _script(python: Sequence[str], module: str, variables: Mapping[str, str], setup: Sequence[str] = ()) -> str:
    missing = f"yarn-grass: there is no {python[0]} on "
    remedy = ". Name a Python 3.10 or later with --python, or send one with --python-archive."
    lines = [
        'bundle=$(cd "$(dirname "$0")" && pwd)',
        "mkdir home && cd home && JOB_HOME=$PWD",
        'for file in "$bundle"/files/* "$bundle"/files/.[!.]*; do [ ! -e "$file" ] || ln -s "$file" .; done',
        f'[ ! -e ../{ENVIRONMENT} ] || export PATH="${{JOB_HOME%/*}}/{ENVIRONMENT}/bin:$PATH"',
        *(_export(name, value) for name, value in variables.items() if name.isidentifier()),
        *setup,
        f"command -v {shlex.quote(python[0])} >/dev/null ||",
        f'  {{ echo {shlex.quote(missing)}"${{NM_HOST:-this machine}}"{shlex.quote(remedy)} >&2; exit 1; }}',
        f'exec {shlex.join(python)} "$bundle/boot.py" {module} "$@"',
    ]
    return "\n".join(lines) + "\n"


def _export(name: str, value: str) -> str:
    # As in mrjob, a variable named ...PATH is put in front of what is there.
    rest = f'"${{{name}:+:${name}}}"' if name.endswith("PATH") else ""
    return f"export {name}={shlex.quote(value)}{rest}"


def _setup_lines(launch: Launch) -> list[str]:
    if not launch.setup:
        return []
    # One at a time on a machine, as in mrjob, since setup often builds in a folder that workers share.
    # The lock is on the secret because that file is shared just as far, and goes when the run does.
    take_lock = shlex.join([*launch.master_python, "-c", "import fcntl; fcntl.flock(9, fcntl.LOCK_EX)"])
    return [
        'exec 9<"$bundle/secret"',
        f"{take_lock} || true",
        "{",
        *launch.setup,
        "} </dev/null >&2 9<&-",
        "exec 9<&-",
        'cd "$JOB_HOME"',
    ]
